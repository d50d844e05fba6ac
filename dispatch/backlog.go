package dispatch

import (
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/dispatch/internal/fairqueue"
	"github.com/stagecoach/stagecoach/internal/transport"
)

// workQueue is the jobs that wait for one set of handlers: those of a pool's lane,
// a service actor, or one key's actor. The dispatcher owns all but key.
type workQueue struct {
	key      string
	lanes    [lanes]*fairqueue.Queue[*job] // each nil until it is used
	throttle *throttle                     // of a pool only
	jobs     int
	bypassed time.Duration // when a job last started without waiting here
	returned uint64        // jobs that its handlers have returned from
	idle     []*handler    // the latest on top, so that the others can retire
	filling  *handler      // it is busy from now on, but its batch may grow until the burst ends
	handlers int           // from their start to the end of their clean-up
	starting bool          // one of them has yet to come up
	lastLane Lane          // the one served last
	changed  bool          // it is in backlog.changed
	listed   bool          // it is in backlog.waiting

	// For a key only.
	inLine       bool  // it waits for a place under Spec.Handlers
	joblessLives uint8 // in a row, that ended before they took a job
}

func (q *workQueue) lane(lane Lane) *fairqueue.Queue[*job] {
	if q.lanes[lane] == nil {
		q.lanes[lane] = new(fairqueue.Queue[*job])
	}
	return q.lanes[lane]
}

// calls returns how many jobs wait in a lane, sends aside.
func (q *workQueue) calls(lane Lane) int {
	if q.lanes[lane] == nil {
		return 0
	}
	return q.lanes[lane].Evictable()
}

// shrink frees the memory of an empty queue.
func (q *workQueue) shrink() {
	if q.jobs == 0 {
		clear(q.lanes[:])
	}
}

// backlog is all the jobs that wait in a service's queues.
type backlog struct {
	dispatcher *dispatcher

	jobs  int
	calls [lanes]int // the jobs less the sends
	stats [lanes]LaneStats

	changed []*workQueue // where something may start now
	waiting []*workQueue // all that have jobs, and some that lately had
	// unwritable has the sessions whose jobs may not start, and the queues where some wait.
	unwritable map[*transport.Session]map[*workQueue]struct{}
}

func (b *backlog) push(q *workQueue, j *job) {
	q.lane(j.lane).Push(j.caller(), j, !j.oneWay())
	b.entered(q, j)
}

// pushFront puts back a job that was not started.
func (b *backlog) pushFront(q *workQueue, j *job) {
	q.lane(j.lane).PushFront(j.caller(), j, !j.oneWay())
	b.entered(q, j)
}

func (b *backlog) entered(q *workQueue, j *job) {
	j.stage = queued
	b.count(q, j, 1)
	b.markChanged(q)
	if !q.listed {
		q.listed = true
		b.waiting = append(b.waiting, q)
	}
}

func (b *backlog) count(q *workQueue, j *job, n int) {
	q.jobs += n
	b.jobs += n
	b.stats[j.lane].Queued += n
	if j.remote != nil {
		b.stats[j.lane].Bytes += n * j.remote.Cost
	}
	if !j.oneWay() {
		b.calls[j.lane] += n
	}
}

// peek returns the next job of a lane that may start, or nil.
func (b *backlog) peek(q *workQueue, lane Lane) *job {
	jobs := q.lanes[lane]
	if jobs == nil {
		return nil
	}
	for {
		if q.throttle != nil {
			q.throttle.resume(jobs)
		}
		j, _ := jobs.Peek()
		if j == nil {
			return nil
		}
		if holding := b.holding(j); holding != nil {
			holding[q] = struct{}{}
			jobs.Hold()
			continue
		}
		if q.throttle.admits(j) {
			return j
		}
		jobs.Postpone()
	}
}

// holding returns nil unless j's session is unwritable.
func (b *backlog) holding(j *job) map[*workQueue]struct{} {
	if j.remote == nil || len(b.unwritable) == 0 {
		return nil
	}
	return b.unwritable[j.remote.Session]
}

// pop takes the job that peek would return.
func (b *backlog) pop(q *workQueue, lane Lane) *job {
	j := b.peek(q, lane)
	if j != nil {
		j.flow = q.lanes[lane].Pop()
		b.count(q, j, -1)
	}
	return j
}

// evict takes a call from q to make room for newcomer, or returns nil.
func (b *backlog) evict(q *workQueue, newcomer *job) *job {
	victim, ok := q.lane(newcomer.lane).Evict(newcomer.caller())
	if ok {
		b.count(q, victim, -1)
		b.markChanged(q)
	}
	return victim
}

// remove takes q's jobs that match, and appends them to removed.
func (b *backlog) remove(removed []*job, q *workQueue, match func(*job) bool) []*job {
	before := len(removed)
	for _, jobs := range q.lanes {
		if jobs != nil && jobs.Len() > 0 {
			removed = jobs.Remove(removed, match)
		}
	}
	for _, j := range removed[before:] {
		b.count(q, j, -1)
		b.markChanged(q)
	}
	return removed
}

// removeAll takes the jobs that match from all queues.
func (b *backlog) removeAll(match func(*job) bool) (removed []*job) {
	for _, q := range b.waiting {
		removed = b.remove(removed, q, match)
		q.listed = q.jobs > 0
	}
	b.waiting = slices.DeleteFunc(b.waiting, func(q *workQueue) bool { return !q.listed })
	if len(b.waiting) == 0 {
		b.waiting = nil
	}
	return removed
}

func everyJob(*job) bool { return true }

func (b *backlog) markChanged(q *workQueue) {
	if !q.changed {
		q.changed = true
		b.changed = append(b.changed, q)
	}
}

// takeChanged yields the queues where something has changed, until none has.
func (b *backlog) takeChanged(yield func(*workQueue) bool) {
	for i := 0; i < len(b.changed); i++ {
		q := b.changed[i]
		b.changed[i], q.changed = nil, false
		yield(q)
	}
	b.changed = b.changed[:0]
}

// setWritable holds back the jobs of a session whose socket cannot take their replies, or lets them go.
func (b *backlog) setWritable(session *transport.Session, writable bool) {
	holding, held := b.unwritable[session]
	if !writable && !held {
		if b.unwritable == nil {
			b.unwritable = make(map[*transport.Session]map[*workQueue]struct{})
		}
		b.unwritable[session] = make(map[*workQueue]struct{})
	}
	if !writable {
		return
	}
	delete(b.unwritable, session)
	for q := range holding {
		for _, jobs := range q.lanes {
			if jobs != nil {
				jobs.Release()
			}
		}
		b.markChanged(q)
	}
}
