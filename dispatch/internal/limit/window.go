package limit

import "time"

// window sums up the calls that have finished since it began.
type window struct {
	began    time.Duration
	calls    int
	took     time.Duration
	base     time.Duration // what they would have taken had none waited
	late     int
	lateTook time.Duration
	squares  float64 // of each call's time
	allowed  float64 // the time that each had from its start to its deadline
}

func (w *window) add(took, left, base time.Duration) {
	if base == 0 {
		base = took
	}
	w.calls++
	w.took += took
	w.base += base
	w.squares += float64(took) * float64(took)
	w.allowed += float64(took) + float64(left)
	if left <= 0 {
		w.late++
		w.lateTook += took
	}
}

func (w *window) mean() time.Duration { return max(w.took/time.Duration(w.calls), 1) }

// typical is the mean with each call weighted by its time, so quick calls count for little.
func (w *window) typical() time.Duration { return time.Duration(w.squares / float64(max(w.took, 1))) }

// slowdown is the latency over the base latency.
func (w *window) slowdown() float64 { return float64(max(w.took, 1)) / float64(max(w.base, 1)) }

// mostlyLate reports whether over half the time went to calls that missed their deadlines.
func (w *window) mostlyLate() bool { return 2*w.lateTook > w.took }

// full reports whether the mean can be trusted: within a tenth, or as nearly as a
// reasonable wait allows.
func (w *window) full(now time.Duration) bool {
	elapsed, typical := now-w.began, w.typical()
	if w.calls < 3 || elapsed < max(minWindow, 2*typical) {
		return false
	}
	relativeVariance := float64(typical)/float64(w.mean()) - 1
	return float64(w.calls) >= 100*relativeVariance || elapsed >= 8*typical
}

// useful is how many calls would run at once, if none waited, for as many answers
// in time. That is Little's law.
func (w *window) useful(now time.Duration) float64 {
	inTime := float64(w.calls-w.late) / float64(w.calls)
	return inTime * float64(w.base) / float64(now-w.began)
}

// gain is the latency to keep, over the base. It leaves a margin before the deadlines.
func (w *window) gain(base time.Duration) float64 {
	room := 0.8 * w.allowed / float64(w.calls) / float64(max(base, 1))
	return min(max(room, minGain), gain)
}
