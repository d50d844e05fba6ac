package actor

import "time"

const (
	defaultMaxRestarts = 10
	defaultWindow      = 10 * time.Second
	defaultBackoff     = 10 * time.Millisecond
	maxBackoffFactor   = 100
	doublings          = 8 // enough to reach maxBackoffFactor
)

// restartHistory holds the times of one child's recent restarts, oldest first.
type restartHistory []time.Time

// record adds a restart. It returns the pause that comes first, or false if the
// policy allows no more.
func (h *restartHistory) record(p Policy, now time.Time, failedStart bool) (time.Duration, bool) {
	recent := *h
	for len(recent) > 0 && (now.Sub(recent[0]) >= p.Window || p.MaxRestarts < 0 && len(recent) > doublings) {
		recent = recent[1:]
	}
	if p.MaxRestarts >= 0 && len(recent) >= p.MaxRestarts {
		return 0, false
	}
	*h = append(recent, now)

	base := p.Backoff
	if base < 0 && failedStart {
		base = defaultBackoff
	}
	if base < 0 || len(recent) == 0 {
		return 0, true
	}
	return min(base<<min(len(recent)-1, doublings), base*maxBackoffFactor), true
}

// atLongestPause reports whether the back-off has stopped growing.
func (h *restartHistory) atLongestPause() bool { return len(*h) > doublings }
