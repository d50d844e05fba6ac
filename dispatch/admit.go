package dispatch

import (
	"context"
	"time"
)

// This file follows a job through the dispatcher: in, out, and the ways between.

// sweepEvery is how often waiting jobs are checked for callers who have given up.
const sweepEvery = 100 * time.Millisecond

func (d *dispatcher) admit(j *Job) {
	j.queued = d.now
	if d.draining && !j.oneWay() {
		d.refuse(j, d.service.unavailable(NotRun))
		return
	}
	if j.endpoint.manner == watches {
		j.pipe.open()
		d.keep(j)
		return
	}
	if remembered(j) {
		if run, answer := d.memo.admit(j); !run {
			d.replay(j, answer)
			return
		}
	}

	st := d.stationOf(j)
	q := &st.queues[j.lane]
	if f := d.fullest[j.lane]; f == nil || f != q && q.calls >= f.calls {
		d.fullest[j.lane] = q
	}
	if !j.oneWay() && d.calls[j.lane] >= d.service.spec.Queue+d.spare(st) {
		victim := d.fullest[j.lane].evict(j.origin)
		if victim == nil {
			d.refuse(j, d.overloaded(j, "its queue is full"))
			d.touch(st)
			return
		}
		d.left(victim)
		d.refuse(victim, d.overloaded(victim, "its queue is full"))
	}
	q.push(j)
	d.entered(j, st)
}

// entered and left keep the counts that span all stations.
func (d *dispatcher) entered(j *Job, st *station) {
	j.stage = queued
	d.tally(j, 1)
	d.touch(st)
}

func (d *dispatcher) left(j *Job) { d.tally(j, -1) }

func (d *dispatcher) tally(j *Job, n int) {
	d.staff.waiting += n
	d.stats.Lanes[j.lane].Queued += n
	d.stats.Lanes[j.lane].Bytes += n * j.Cost
	if !j.oneWay() {
		d.calls[j.lane] += n
	}
}

// next takes st's next job that should still run from a lane.
func (d *dispatcher) next(q *queue) *Job {
	for {
		j := q.pop()
		if j == nil {
			return nil
		}
		d.left(j)
		switch {
		case j.oneWay():
			return j
		case j.expired():
			q.refund(j)
			d.refuse(j, ContextError(j.ctx, NotRun))
		case d.service.style == pooled && j.flow.codel.sheds(d.now, d.now-j.queued, j.timeout):
			q.refund(j)
			d.refuse(j, d.overloaded(j, "calls wait too long in its queue"))
		default:
			return j
		}
	}
}

// overloaded hints at the time that the lane needs to clear.
func (d *dispatcher) overloaded(j *Job, why string) *Error {
	m := &d.stats.Methods[j.endpoint.index]
	work := m.RunTime / time.Duration(max(m.Calls, 1)) * time.Duration(d.calls[j.lane])
	return &Error{
		Code: Overloaded, Outcome: NotRun, Message: j.endpoint.sig.String() + " is overloaded: " + why,
		RetryAfter: min(max(work/time.Duration(max(d.stats.Busy, 1)), 5*time.Millisecond), time.Second),
	}
}

// sweep frees the places of calls that nobody waits for any more.
func (d *dispatcher) sweep() {
	d.evacuate(d.staff.all, (*Job).expired, func(j *Job) *Error { return ContextError(j.ctx, NotRun) })
}

// evacuate refuses the waiting jobs that match.
func (d *dispatcher) evacuate(stations func(func(*station) bool), match func(*Job) bool, why func(*Job) *Error) {
	var out Jobs
	for st := range stations {
		for lane := range st.queues {
			if q := &st.queues[lane]; q.jobs > 0 {
				q.remove(match, &out)
				d.touch(st)
			}
		}
	}
	var letters []any
	var cause error
	for j := out.Pop(); j != nil; j = out.Pop() {
		err := why(j)
		if j.oneWay() {
			letters, cause = append(letters, j.letter()), err
		}
		d.left(j)
		d.refuse(j, err)
	}
	d.c.DeadLetters(cause, letters...)
}

// refuse completes a job that no handler has.
func (d *dispatcher) refuse(j *Job, err *Error) {
	j.body = nil
	d.complete(j, &result{err: err})
}

// complete is the one way out for a job. Only its first use counts.
func (d *dispatcher) complete(j *Job, r *result) {
	switch j.stage {
	case completed:
		return
	case kept:
		d.unkeep(j)
	}
	j.stage = completed
	if r.err != nil {
		d.failed(j, r.err)
	}
	if remembered(j) {
		d.remember(j, r)
	}
	d.out.add(j, r)
}

func (d *dispatcher) failed(j *Job, err *Error) {
	if m := &d.stats.Methods[j.endpoint.index]; err.Outcome == NotRun {
		m.Refused++
	} else {
		m.Failed++
	}
}

func (d *dispatcher) remember(j *Job, r *result) {
	e := d.memo.record(j, r.body, r.err, d.now)
	if e == nil {
		return
	}
	for repeat := e.waiting.Pop(); repeat != nil; repeat = e.waiting.Pop() {
		d.replay(repeat, e)
	}
	d.alarm(&d.alarms.forget, memoLife/4, (*dispatcher).forget)
}

func (d *dispatcher) forget() {
	if d.memo.expire(d.now); d.memo.bytes > 0 {
		d.alarm(&d.alarms.forget, memoLife/4, (*dispatcher).forget)
	}
}

// replay answers a repeated call from the retry cache, if that has the answer yet.
func (d *dispatcher) replay(j *Job, e *memoEntry) {
	if j.body = nil; e != nil {
		d.complete(j, &result{body: append(j.origin.link.Buffer(len(e.body)), e.body...), err: e.err})
	}
}

// keep holds a job whose answer comes later, for as long as its caller waits.
func (d *dispatcher) keep(j *Job) {
	s := d.service
	j.stage = kept
	d.kept[j] = context.AfterFunc(j.ctx, func() { s.tell(event{kind: abandoned, job: j}) })
	if w := j.worker; w != nil && s.style != pooled {
		if w.kept == nil {
			w.kept = make(map[*Job]struct{})
		}
		w.kept[j] = struct{}{}
	}
}

func (d *dispatcher) unkeep(j *Job) {
	d.kept[j]()
	delete(d.kept, j)
	if w := j.worker; w != nil && w.kept != nil {
		if delete(w.kept, j); len(w.kept) == 0 {
			d.review(w)
		}
	}
}

// abandon deals with a job whose caller has given up. One that still waits will
// never start, since its context has ended.
func (d *dispatcher) abandon(j *Job, outcome chan<- Outcome) {
	verdict := Unknown
	switch j.stage {
	case queued:
		verdict = NotRun
	case kept:
		d.complete(j, &result{err: ContextError(j.ctx, Unknown)})
	}
	if outcome != nil {
		outcome <- verdict
	}
}

// collect takes a worker's results up to count.
func (d *dispatcher) collect(w *worker, count int) {
	for ; w.settled < count; w.settled++ {
		j, r := w.batch[w.settled], &w.results[w.settled]
		m := &d.stats.Methods[j.endpoint.index]
		m.Calls++
		m.RunTime += r.took
		j.flow.account.charge(r.took)
		d.learn(j, r.took)
		switch {
		case j.stage == completed:
		case r.err == nil && !j.oneWay() && w.routes[j.endpoint.index].manner != answers:
			d.keep(j)
		case r.err == nil:
			d.complete(j, r)
		default:
			d.reject(j, r)
		}
		*r = result{}
	}
}

// reject completes a job with its handler's error.
func (d *dispatcher) reject(j *Job, r *result) {
	switch {
	case j.oneWay() && r.err.Outcome == NotRun:
		d.c.DeadLetters(r.err, j.letter())
	case j.oneWay():
		d.log.Warn().Stringer("method", j.endpoint.sig).Err(r.err).Msg("a one-way call failed")
	case d.stopping && r.err.Code == Canceled && r.err.Outcome == NotRun:
		r.err = d.service.unavailable(NotRun)
	case d.stopping && r.err.Code == Canceled:
		r.err = d.service.unavailable(Unknown)
	}
	d.complete(j, r)
}
