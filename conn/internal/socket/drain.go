package socket

import "time"

// At Shutdown, on either side, a stream ends once it has been quiet for StreamQuiet
// and no call is left, and after StreamGrace in any case.
const (
	StreamQuiet = 2 * time.Second
	StreamGrace = 10 * time.Second
)

// StreamActivity is when a stream last carried anything.
type StreamActivity struct {
	Last  time.Time
	Watch bool // it is a monitor's, which only waits for its service to end and so never moves
}

// QuietIn returns how long the stream still counts as moving.
func (a StreamActivity) QuietIn(now time.Time) time.Duration {
	if a.Watch {
		return 0
	}
	return StreamQuiet - now.Sub(a.Last)
}
