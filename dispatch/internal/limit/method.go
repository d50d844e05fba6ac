package limit

import "time"

const (
	slowdown      = 2                     // of the base latency, from which calls count as slow
	minDelay      = time.Millisecond      // a shorter wait is not worth a limit
	minInTurn     = 16                    // calls in a row, too many for chance
	crowdInterval = 10 * time.Millisecond // between looks at the processors
	// A trial holds up new calls until the running ones have drained. Calls that expire
	// after longer than this, with no other sign, are more likely to be long polls.
	maxDrain = 5 * time.Second
)

// method is what a Limit knows of one method.
type method struct {
	limited bool
	helped  bool          // the limit has once made its calls quicker
	trial   *trial        // nil once a probe has shown that the limit helps it
	base    time.Duration // the latency of a call that waits for no other; 0 if unknown
	window  window

	started   uint64 // calls so far
	running   group
	counted   group  // those that count against the limit
	uncounted uint64 // calls up to this one do not

	signs
}

// group is some running calls.
type group struct {
	calls  int
	starts time.Duration // their sum
}

func (g *group) add(started time.Duration)    { g.calls, g.starts = g.calls+1, g.starts+started }
func (g *group) remove(started time.Duration) { g.calls, g.starts = g.calls-1, g.starts-started }

// ages returns the sum of the calls' ages. It is right even if its terms overflow.
func (g *group) ages(now time.Duration) time.Duration { return now*time.Duration(g.calls) - g.starts }

// trial is the time from a method's first sign of congestion to the end of a probe.
type trial struct {
	began   time.Duration
	latency time.Duration // at that time; 0 if the sign was a wait for processors
}

// signs is the evidence of congestion in a method that is not limited.
//
// Calls that queue for something finish in turn, each later than the last, and no
// faster for being more. Independent calls overtake one another, or else all take
// the same time.
type signs struct {
	quietUntil time.Duration
	inTurn     int // calls in a row that overtook few others

	// As of the last window.
	latency time.Duration
	drain   time.Duration // how long the running calls should take to finish
	scale   time.Duration // the typical latency, had no call waited
	useful  float64       // the most lately

	rises     int  // how often latency and running calls have both passed their last mark
	mark      mark // at the last rise
	firstMark mark

	finishedAt time.Duration // of the latest call
	lookedAt   time.Duration // at the processors
	crowds     int           // looks in a row that found a crowd
}

type mark struct {
	latency, drain time.Duration
	running        int
}

func (m *method) start(now time.Duration) Call {
	if m.running.calls == 0 && m.window.calls == 0 {
		m.window.began = now
	}
	m.started++
	m.running.add(now)
	m.counted.add(now)
	return Call{method: m, serial: m.started, started: now}
}

// finish reports whether the call was counted.
func (m *method) finish(now time.Duration, call Call, left time.Duration) bool {
	meanAge := m.running.ages(now) / time.Duration(m.running.calls)
	switch took := now - call.started; {
	case took < minDelay: // such as a hit in a cache, which needs nothing scarce
	case took >= meanAge || left < took/4:
		m.inTurn++
	default:
		m.inTurn = 0
	}
	m.running.remove(call.started)
	m.finishedAt = now
	if call.serial <= m.uncounted {
		return false
	}
	m.counted.remove(call.started)
	return true
}

// congested judges the window, if that is long enough.
func (m *method) congested(now time.Duration) bool {
	w := m.window
	if w.calls < 4 || now-w.began < max(minWindow, m.base) {
		return false
	}
	m.window = window{began: now}
	m.latency = w.mean()
	m.drain = (now - w.began) * time.Duration(m.running.calls) / time.Duration(w.calls)
	m.scale = time.Duration(float64(w.typical()) / max(w.slowdown(), 1))
	m.useful = max(w.useful(now), m.useful*7/8)
	m.countRises(mark{m.latency, m.drain, m.running.calls})
	m.learnBase(w)

	switch {
	case m.base == 0 || now < m.quietUntil || m.inTurn < minInTurn:
		return false
	case w.mostlyLate():
		return m.helped || w.lateTook/time.Duration(w.late) <= maxDrain
	}
	return m.slow() && m.rises >= 3 && m.drain > m.firstMark.drain*3/2
}

func (m *method) countRises(now mark) {
	switch {
	case m.mark.latency == 0 || now.latency < m.mark.latency*4/5:
		m.rises, m.mark, m.firstMark = 0, now, now
	case now.latency > m.mark.latency*9/8 && now.running > m.mark.running:
		m.rises++
		m.mark = now
	}
}

// learnBase lets the base rise only while calls overtake one another, so are not in a queue.
func (m *method) learnBase(w window) {
	switch {
	case w.late == w.calls:
	case m.base == 0 || m.latency < m.base/2:
		m.base = m.latency
	case m.latency < m.base || m.inTurn < minInTurn/2 && !w.mostlyLate():
		m.base += (m.latency - m.base) / 8
	}
}

func (m *method) slow() bool { return m.base > 0 && m.latency >= slowdown*m.base+minDelay }

// suspect reports whether the method may be waiting for the same thing as a congested one.
func (m *method) suspect(now time.Duration) bool {
	return m.slow() && m.running.calls > 0 && m.inTurn >= minInTurn/4 && m.latency <= maxDrain && now >= m.quietUntil
}

// crowded reports whether calls pile up waiting for a processor. They share the
// processors, so they do not finish in turn, and none may finish until all are late.
// It also returns how many calls are not waiting.
func (m *method) crowded(now time.Duration, p Processors) (others int, crowded bool) {
	if now-m.lookedAt < crowdInterval {
		return 0, false
	}
	m.lookedAt = now
	running := m.running.calls
	if running <= 4 || running <= 2*p.Count() {
		m.crowds = 0
		return 0, false
	}
	waiting := p.Waiting()
	if waiting < max(running/2, p.Count()+1) {
		m.crowds = 0
		return 0, false
	}
	m.crowds++
	if finishing := m.base > 0 && now-m.finishedAt < crowdInterval; finishing {
		return running - waiting, m.crowds >= 10 // a limit is less urgent, and may cost more
	}
	return 0, m.crowds >= 2
}

func (m *method) beginTrial(now, latency time.Duration) {
	m.limited, m.trial = true, &trial{began: now, latency: latency}
}

// endProbe takes the base latency from the probe's window, and releases a method
// whose trial has failed.
func (m *method) endProbe(now time.Duration) {
	w := m.window
	if w.calls == 0 {
		return
	}
	if inTime := time.Duration(w.calls - w.late); inTime > 0 && !w.mostlyLate() { // a deadline cuts a call short
		m.base = max((w.took-w.lateTook)/inTime, 1)
	}
	if m.trial != nil && m.trial.latency > 0 && w.mean() > m.trial.latency*3/4 {
		m.release(now)
		return
	}
	m.helped = m.helped || m.trial != nil && m.trial.latency > 0
	m.trial = nil
}

// release takes the method from under the limit. After a failed trial the next one
// waits, so that trials hold up calls for a small share of the time.
func (m *method) release(now time.Duration) {
	m.signs = signs{}
	if m.trial != nil && !m.helped {
		m.quietUntil = now + 8*(now-m.trial.began)
	}
	m.limited, m.trial, m.window = false, nil, window{began: now}
	m.counted, m.uncounted = m.running, 0
}
