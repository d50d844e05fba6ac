// Package limit finds how many calls a pool should run at once, so that the excess
// waits in a queue, where it is ordered and shed, and not inside handlers.
//
// A method has no limit until it shows congestion: more and more of its calls are
// running and each takes longer, or they miss their deadlines, or they wait for a
// processor. It then comes under the pool's limit, with any other that has slowed
// down, and the pool probes: it lets so few calls run that none waits for another,
// which gives each method's base latency. One that is no quicker for that is slow by
// nature, and is let go. For the rest the limit follows TCP Vegas: it keeps latency
// at one and a half times the base, which is enough to keep the scarce thing busy.
// It probes again now and then, as BBR does, and is lifted once no call has had to
// wait for a while.
//
// It has no clock and no goroutine. Times are durations since any fixed moment.
package limit

import (
	"math"
	"time"
)

const (
	minWindow   = 20 * time.Millisecond
	gain        = 1.5                    // the latency to keep, over the base
	minGain     = 1.1                    // the same, when deadlines leave no room for more
	probeShare  = 0.8                    // of the useful concurrency, which a probe lets run
	probeEvery  = 24                     // windows
	longestWait = 500 * time.Millisecond // for slow calls, when the others are quick
	liftAfter   = time.Second
	// crowdedStall is how long calls that wait for a processor may take to show progress.
	crowdedStall = time.Second
	// stalledCeiling is how far stalls may raise the limit before it is lifted.
	stalledCeiling = 1 << 12
	never          = time.Duration(math.MaxInt64)
)

// Processors tells a Limit about the machine.
type Processors interface {
	Count() int
	// Waiting returns how many goroutines are ready to run and have no processor.
	Waiting() int
}

type phase uint8

const (
	lifted   phase = iota // no method is limited
	draining              // waiting until no more run than a probe allows
	probing               // measuring the base latencies
	steady                // following the latency
)

// Limit is the concurrency limit of one pool. One goroutine owns it.
type Limit struct {
	processors Processors
	methods    []method

	phase      phase
	limit      float64
	window     window        // of the limited methods together
	scale      time.Duration // how long their calls take when none waits
	latency    time.Duration // how long they took in the last window
	progressAt time.Duration // when a counted call last finished
	refusedAt  time.Duration

	drainBy    time.Duration // when to stop waiting for a backlog
	drainedAt  time.Duration
	widened    bool    // a stall has raised the limit since the probe began
	untilProbe int     // windows
	probeBelow float64 // a limit that has fallen so far may rest on stale base latencies
}

// Call is a running call, as its Limit knows it.
type Call struct {
	method  *method
	serial  uint64
	started time.Duration
}

// New returns a limit for methods that are numbered from 0. At first none is limited.
func New(methods int, processors Processors) *Limit {
	return &Limit{processors: processors, methods: make([]method, methods)}
}

// Current returns the limit in force, or 0 if there is none.
func (l *Limit) Current() int {
	if l.phase == lifted {
		return 0
	}
	return int(math.Ceil(l.limit))
}

// Limits reports whether the method is under the limit.
func (l *Limit) Limits(method int) bool { return l.methods[method].limited }

// Admits reports whether a call of the method may start. If not, ask again after the
// next Finish, or at RetryAt.
func (l *Limit) Admits(now time.Duration, method int) bool {
	m := &l.methods[method]
	if !m.limited || l.hasRoom() {
		return true
	}
	l.refusedAt = now
	l.checkStall(now)
	return !m.limited || l.hasRoom()
}

// RetryAt returns when Admits may change its answer although no call has finished.
func (l *Limit) RetryAt(now time.Duration) time.Duration {
	return max(l.progressAt+l.stallTime(), now+minWindow)
}

// Start records that a call has started, whether it was admitted or not.
func (l *Limit) Start(now time.Duration, method int) Call {
	m := &l.methods[method]
	if m.limited && l.counted() == 0 {
		l.progressAt = now
	}
	call := m.start(now)
	if m.limited {
		return call
	}
	if others, crowded := m.crowded(now, l.processors); crowded {
		size := float64(max(others, l.processors.Count())) + l.limit*probeShare/gain
		m.beginTrial(now, 0)
		l.probe(now, size, never)
	}
	return call
}

// Finish records the end of a call. left is the time to its deadline, which is not
// positive if it has missed that.
func (l *Limit) Finish(now time.Duration, call Call, left time.Duration) {
	m, took := call.method, now-call.started
	counted := m.finish(now, call, left)
	if !m.limited {
		m.window.add(took, left, m.base)
		l.watch(now, m)
		return
	}
	if !counted {
		return
	}
	l.progressAt = now
	switch {
	case l.phase == draining:
		l.checkDrained(now)
	case l.phase == steady:
		l.window.add(took, left, m.base)
		l.follow(now)
	case call.started >= l.drainedAt && now >= l.window.began:
		m.window.add(took, left, m.base)
		l.window.add(took, left, m.base)
		l.endProbe(now)
	}
}

// limited yields the methods that are under the limit.
func (l *Limit) limited(yield func(*method) bool) {
	for i := range l.methods {
		if l.methods[i].limited && !yield(&l.methods[i]) {
			return
		}
	}
}

// counted returns how many running calls count against the limit.
func (l *Limit) counted() (calls int) {
	for m := range l.limited {
		calls += m.counted.calls
	}
	return calls
}

func (l *Limit) hasRoom() bool { return float64(l.counted()) < l.limit }

// watch brings a congested method under the limit, with those that may share its cause.
func (l *Limit) watch(now time.Duration, m *method) {
	if congested := m.congested(now); !congested {
		return
	}
	useful := l.limit / gain
	for i := range l.methods {
		other := &l.methods[i]
		if other == m || !other.limited && other.suspect(now) {
			useful += other.useful
			l.scale = max(l.scale, other.scale)
			other.beginTrial(now, max(other.latency, other.drain))
		}
	}
	l.probe(now, probeShare*useful, now+m.drain*3/2+m.latency)
}

func (l *Limit) probe(now time.Duration, size float64, drainBy time.Duration) {
	const roundUpFrom = 0.25 // or a probe would leave one of two processors idle
	l.phase, l.limit, l.drainBy = draining, max(math.Ceil(size-roundUpFrom), 1), drainBy
	l.progressAt, l.refusedAt, l.widened = now, now, false
	l.checkDrained(now)
}

func (l *Limit) checkDrained(now time.Duration) {
	if now >= l.drainBy {
		l.stopCounting()
	}
	if float64(l.counted()) > l.limit {
		return
	}
	// The window begins later, or it would see the quick calls and not the slow ones.
	l.phase, l.drainedAt, l.window = probing, now, window{began: now + l.scale}
	for m := range l.limited {
		m.window = l.window
	}
}

// windowEnds reports whether the window is full, and long enough to have seen the
// slow calls as well as the quick. Calls that outlast any window no longer count.
func (l *Limit) windowEnds(now time.Duration) bool {
	if !l.window.full(now) {
		return false
	}
	elapsed, calls, ages := now-l.window.began, 0, time.Duration(0)
	for m := range l.limited {
		calls += m.counted.calls
		ages += m.counted.ages(now)
	}
	if calls == 0 || elapsed >= 2*ages/time.Duration(calls) {
		return true
	}
	if elapsed < max(longestWait, 16*l.scale) {
		return false
	}
	l.stopCounting()
	return true
}

// endProbe takes the base latencies from a full window.
func (l *Limit) endProbe(now time.Duration) {
	if !l.windowEnds(now) {
		return
	}
	w := l.window
	l.untilProbe = probeEvery
	if w.slowdown() < 7.0/8 {
		l.untilProbe = 1 // calls may have waited for each other even in this probe
	}
	remaining := 0
	for m := range l.limited {
		if m.trial != nil {
			l.untilProbe = min(l.untilProbe, 4)
		}
		m.endProbe(now)
		if m.limited {
			remaining++
		}
	}
	if remaining == 0 {
		l.lift(now)
		return
	}
	l.scale, l.latency = w.typical(), w.typical()
	if l.widened && !w.mostlyLate() { // so calls may have waited for each other
		l.probe(now, probeShare*w.useful(now), now+8*l.latency)
		return
	}
	l.phase, l.window = steady, window{began: now}
	l.limit = max(l.limit/probeShare*w.gain(w.mean()), l.limit+1)
	l.probeBelow = 0
}

// follow moves the limit at the end of each window.
func (l *Limit) follow(now time.Duration) {
	if !l.windowEnds(now) {
		return
	}
	w := l.window
	l.window, l.latency = window{began: now}, w.typical()
	if now-l.refusedAt > max(liftAfter, 8*l.latency) {
		l.lift(now)
		return
	}
	l.probeBelow = max(l.probeBelow, l.limit*0.6)
	unqueued := math.Ceil(l.limit) / max(w.slowdown(), 1)
	wanted := max(unqueued*w.gain(w.base/time.Duration(w.calls)), 1)
	binding := l.refusedAt >= w.began
	if wanted < l.limit {
		l.limit = (l.limit + wanted) / 2
	} else if binding {
		l.limit = wanted
	}
	if binding {
		l.untilProbe--
	}
	quicker := binding && w.slowdown() < 2.0/3
	if l.untilProbe <= 0 || l.limit < l.probeBelow || quicker || w.mostlyLate() {
		l.probe(now, probeShare*min(w.useful(now), unqueued), now+8*l.latency)
	}
}

func (l *Limit) stallTime() time.Duration {
	if l.phase == steady {
		return max(minWindow, 4*l.latency)
	}
	return max(minWindow, 4*l.scale)
}

// checkStall makes room when no call has finished for a long time. The running ones
// may be long polls, or may be waiting for calls that are behind them in the queue.
func (l *Limit) checkStall(now time.Duration) {
	stalled := now - l.progressAt
	if stalled < l.stallTime() {
		return
	}
	// Enough goroutines wait for a processor that the running calls could be among them.
	crowded := l.processors.Waiting() >= max((l.counted()-l.processors.Count())/2, 1)
	if crowded && stalled < crowdedStall {
		return
	}
	l.progressAt = now
	remaining := 0
	for m := range l.limited {
		if !crowded && m.trial != nil && m.trial.latency == 0 {
			m.release(now) // it was something else that kept the processors busy
			continue
		}
		remaining++
	}
	switch {
	case remaining == 0 || l.limit > stalledCeiling:
		l.lift(now)
	case l.phase == draining:
		l.stopCounting()
		l.checkDrained(now)
	default:
		l.limit *= 2
		l.widened = true
	}
}

// stopCounting leaves the calls that are now running out of the limit.
func (l *Limit) stopCounting() {
	for m := range l.limited {
		m.counted, m.uncounted = group{}, m.started
	}
}

func (l *Limit) lift(now time.Duration) {
	for m := range l.limited {
		m.release(now)
	}
	*l = Limit{processors: l.processors, methods: l.methods}
}
