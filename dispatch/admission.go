package dispatch

import (
	"time"

	"github.com/stagecoach/stagecoach/actor"
)

// admission decides which jobs may wait in the backlog, and for how long.
type admission struct {
	dispatcher *dispatcher
	fullest    [lanes]*workQueue // where to make room in a full lane
	refilled   time.Duration     // when it last issued permits
}

func (a *admission) admit(j *job) {
	d := a.dispatcher
	j.admitted = d.now
	if err := a.rejectReason(j); err != nil {
		d.completions.refuse(j, err)
		return
	}
	if j.endpoint.Builtin() {
		j.stream().Open()
		d.completions.keep(j)
		return
	}
	if !d.completions.isFirstAttempt(j) {
		return
	}
	q, err := d.scheduler.queueFor(j)
	if err != nil {
		d.completions.refuse(j, err)
		return
	}
	if started := d.batches.startAtOnce(q, j); started {
		return
	}
	if j.oneWay() { // a send is never refused for want of room
		d.backlog.push(q, j)
		return
	}
	if fits := a.makeRoom(j, q); !fits {
		d.completions.refuse(j, a.overloaded(j, "its queue is full"))
		d.backlog.markChanged(q) // it may have been made for this job
		return
	}
	d.backlog.push(q, j)
}

// rejectReason is why a job is refused however much room there is. A send that has
// come this far was accepted before any Shutdown, or has been let in since.
func (a *admission) rejectReason(j *job) *Error {
	d := a.dispatcher
	switch {
	case j.oneWay():
	case j.waitsForItself() && j.local.call.sharesCancellation:
		return selfCall(j)
	case d.shutdown.phase >= draining && !j.passedOn():
		return d.service.unavailable(NotRun)
	}
	return nil
}

// passedOn reports whether the job is a call that one of the service's own handlers
// needs in order to finish.
func (j *job) passedOn() bool {
	return j.local != nil && j.local.call.from != nil && j.local.call.from.unfinished()
}

// waitsForItself reports whether the job is a call from a turn of the very actor that it needs.
func (j *job) waitsForItself() bool {
	if j.oneWay() || j.local == nil || j.local.call.from == nil {
		return false
	}
	from := j.local.call.from
	return from.owner().dispatcher.scheduler.onlyHandlerOf(j, from.owner()) && from.exclusive() && from.running()
}

func selfCall(j *job) *Error { return Errorf(Invalid, NotRun, "%v: %w", j.endpoint.sig, actor.ErrSelf) }

// makeRoom reports whether a call may join q. In a full lane, it takes the place
// of a greedier caller's oldest call, if there is one.
func (a *admission) makeRoom(j *job, q *workQueue) bool {
	d := a.dispatcher
	fullest := a.fullest[j.lane]
	if fullest == nil || q.calls(j.lane) >= fullest.calls(j.lane) {
		fullest = q
		a.fullest[j.lane] = q
	}
	if d.backlog.calls[j.lane] < d.service.spec.Queue+d.scheduler.spare(q) {
		return true
	}
	victim := d.backlog.evict(fullest, j)
	if victim == nil {
		return false
	}
	d.completions.refuse(victim, a.overloaded(victim, "its queue is full"))
	return true
}

// next takes the next job of a lane that should still run, or returns nil.
func (a *admission) next(q *workQueue, lane Lane) *job {
	d := a.dispatcher
	for {
		j := d.backlog.pop(q, lane)
		if j == nil || j.oneWay() {
			return j
		}
		var err *Error
		switch {
		case j.abandoned(d.now):
			err = contextError(j.life.Context(), NotRun)
		case !d.service.stateful && a.sheds(q, j):
			err = a.overloaded(j, "calls wait too long in its queue")
		default:
			return j
		}
		q.lanes[lane].Refund(j.flow)
		d.completions.refuse(j, err)
	}
}

func (a *admission) sheds(q *workQueue, j *job) bool {
	now := a.dispatcher.now
	timeout, _ := j.timeLeft(j.admitted)
	return j.flow.Sheds(now, q.bypassed, now-j.admitted, timeout)
}

// sweep frees the places of calls that nobody waits for any more, and of those that
// would wait for ever. A call with a context that is detached from its handler's is
// probably not holding that handler up, so it is given a sweep's time to show that.
func (a *admission) sweep() {
	d := a.dispatcher
	hopeless := func(j *job) bool {
		return j.abandoned(d.now) || j.waitsForItself() && d.now-j.admitted >= sweepEvery
	}
	for _, j := range d.backlog.removeAll(hopeless) {
		if j.abandoned(d.now) {
			d.completions.refuse(j, contextError(j.life.Context(), NotRun))
		} else {
			d.completions.refuse(j, selfCall(j))
		}
	}
}

// overloaded hints at the time that the lane needs to clear.
func (a *admission) overloaded(j *job, why string) *Error {
	d := a.dispatcher
	m := &d.completions.methods[j.endpoint.index]
	work := m.RunTime / time.Duration(max(m.Calls, 1)) * time.Duration(d.backlog.calls[j.lane])
	return &Error{
		Code: Overloaded, Outcome: NotRun, Message: j.endpoint.sig.String() + " is overloaded: " + why,
		RetryAfter: min(max(work/time.Duration(max(len(d.batches.busy), 1)), 5*time.Millisecond), time.Second),
	}
}
