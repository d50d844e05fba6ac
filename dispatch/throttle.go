package dispatch

import (
	"runtime"
	"runtime/metrics"
	"time"

	"github.com/stagecoach/stagecoach/dispatch/internal/fairqueue"
	"github.com/stagecoach/stagecoach/dispatch/internal/limit"
	"github.com/stagecoach/stagecoach/internal/loop"
)

// throttle applies a concurrency limit to one lane of a pool. It sees the jobs that
// get a handler to themselves; those quick enough for a batch hold nothing for long.
// The dispatcher owns it.
type throttle struct {
	dispatcher *dispatcher
	limit      *limit.Limit
	retry      *loop.Alarm
}

func newThrottle(d *dispatcher, q *workQueue, p *processors) *throttle {
	return &throttle{
		dispatcher: d,
		limit:      limit.New(len(d.service.endpoints), p),
		retry:      d.newAlarm(func() { d.backlog.markChanged(q) }),
	}
}

// limits reports whether the job's method is under the limit. A nil throttle limits none.
func (t *throttle) limits(j *job) bool { return t != nil && t.limit.Limits(j.endpoint.index) }

// admits reports whether j may start. A call that a running handler waits for always may.
func (t *throttle) admits(j *job) bool {
	if !t.limits(j) || j.passedOn() {
		return true
	}
	now := t.dispatcher.now
	if t.limit.Admits(now, j.endpoint.index) {
		return true
	}
	t.retry.Set(t.limit.RetryAt(now) - now)
	return false
}

// resume gives the first postponed caller its place back, if its next job may now start.
func (t *throttle) resume(jobs *fairqueue.Queue[*job]) {
	if j, ok := jobs.PeekPostponed(); ok && t.admits(j) {
		jobs.Resume()
	}
}

func (t *throttle) begin(b *batch) {
	if t != nil && b.size == 1 {
		b.limited = t.limit.Start(t.dispatcher.now, b.jobs[0].endpoint.index)
	}
}

func (t *throttle) end(b *batch) {
	if b.limited == (limit.Call{}) {
		return
	}
	now := t.dispatcher.now
	left, hasDeadline := b.jobs[0].timeLeft(now)
	if !hasDeadline {
		left = time.Hour
	}
	t.limit.Finish(now, b.limited, left)
}

// processors implements limit.Processors. The dispatcher owns it.
type processors struct {
	dispatcher *dispatcher
	sample     [1]metrics.Sample
	timer      *loop.Alarm
	due        time.Duration // of the timer; 0 while it is not set
	lateUntil  time.Duration // a timer has lately been late
}

func newProcessors(d *dispatcher) *processors {
	p := &processors{dispatcher: d}
	p.sample[0].Name = "/sched/goroutines/runnable:goroutines"
	p.timer = d.newAlarm(p.rang)
	return p
}

func (p *processors) Count() int { return runtime.GOMAXPROCS(0) }

// Waiting counts goroutines only while timers are late, which shows that some keep
// their processors for long. A crowd of quick ones is gone in a moment.
func (p *processors) Waiting() int {
	const after = 5 * time.Millisecond
	now := p.dispatcher.now
	metrics.Read(p.sample[:])
	waiting := int(p.sample[0].Value.Uint64())
	if waiting > 0 && p.due == 0 {
		p.due = now + after
		p.timer.Set(after)
	}
	if now >= p.lateUntil {
		return 0
	}
	return waiting
}

func (p *processors) rang() {
	const late, remembered = time.Millisecond, 500 * time.Millisecond
	if now := p.dispatcher.now; now-p.due >= late {
		p.lateUntil = now + remembered
	}
	p.due = 0
}
