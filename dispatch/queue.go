package dispatch

import (
	"container/heap"
	"maps"
	"time"
)

// queue is one lane's waiting jobs, shared fairly among callers by start-time
// fair queueing. Each caller's clock advances by what its recent calls cost, and
// the caller with the earliest clock goes next, so a quiet caller waits for one
// call and a heavy one is never starved. It has no goroutine and reads no clock.
type queue struct {
	flows    map[flowKey]*flow
	accounts map[string]*account // by identity
	last     *flow               // spares a look-up
	ready    flowHeap
	held     []*flow       // their links are congested
	clock    time.Duration // the start of the job last taken
	turns    uint64        // counts the starts given out
	forgetAt int           // the number of flows at which to drop the empty ones
	calls    int           // waiting, sends aside
	callers  int           // the flows that those are in
	jobs     int
}

type flowKey struct{ identity, client string }

// flow is one client's jobs, in order.
type flow struct {
	key     flowKey
	account *account
	jobs    Jobs
	calls   int
	start   time.Duration // of its first job, on the queue's clock
	turn    uint64        // settles a tie: first come, first served
	listed  bool          // in ready or held
	index   int           // in ready
	codel   codel
}

// account is the caller who pays: an identity, or else one client.
type account struct {
	finish time.Duration // on the queue's clock
	cost   time.Duration // a moving average of its calls' run times
}

func (a *account) charge(took time.Duration) { a.cost += (took - a.cost) / 4 }

func (q *queue) flowOf(o *Origin) *flow {
	key := flowKey{o.peer.Identity, o.client}
	if q.last != nil && q.last.key == key {
		return q.last
	}
	f := q.flows[key]
	if f == nil {
		q.forget()
		f = &flow{key: key, account: q.accounts[key.identity]}
		if f.account == nil {
			f.account = &account{cost: batchWork}
		}
		q.remember(f)
	}
	q.last = f
	return f
}

func (q *queue) remember(f *flow) {
	if q.flows == nil {
		q.flows = make(map[flowKey]*flow)
	}
	if q.flows[f.key] = f; f.key.identity == "" {
		return
	}
	if q.accounts == nil {
		q.accounts = make(map[string]*account)
	}
	q.accounts[f.key.identity] = f.account
}

// forget bounds the flows of callers who have gone.
func (q *queue) forget() {
	if len(q.flows) < max(q.forgetAt, 1024) {
		return
	}
	old := maps.Values(q.flows)
	q.flows, q.accounts = nil, nil
	for f := range old {
		if f.listed {
			q.remember(f)
		}
	}
	q.forgetAt = 2 * len(q.flows)
}

func (q *queue) push(j *Job) {
	f := q.flowOf(j.origin)
	f.jobs.Push(j)
	q.entered(f, j)
}

// unpop puts a job that was not started back at the front of its flow.
func (q *queue) unpop(j *Job) {
	f := q.flowOf(j.origin)
	f.jobs.pushFront(j)
	q.entered(f, j)
}

func (q *queue) entered(f *flow, j *Job) {
	j.flow = f
	q.count(j, 1)
	if !f.listed {
		f.listed = true
		q.schedule(f)
		heap.Push(&q.ready, f)
	}
}

func (q *queue) count(j *Job, n int) {
	if q.jobs += n; !j.oneWay() {
		f := j.flow
		q.callers += min(f.calls+n, 1) - min(f.calls, 1)
		q.calls += n
		f.calls += n
	}
}

func (q *queue) schedule(f *flow) {
	q.turns++
	f.start, f.turn = max(f.account.finish, q.clock), q.turns
	f.account.finish = f.start + max(f.account.cost, 1)
}

// pop takes the next job, or returns nil if none can start now.
func (q *queue) pop() *Job {
	for len(q.ready) > 0 {
		f := q.ready[0]
		j := f.jobs.head
		if j != nil && j.origin.link != nil && j.origin.link.Congested() {
			q.held = append(q.held, heap.Pop(&q.ready).(*flow))
			continue
		}
		if f.jobs.Pop(); f.jobs.Empty() {
			f.listed = false
			heap.Pop(&q.ready)
		}
		if j == nil { // remove emptied it
			continue
		}
		q.clock = max(q.clock, f.start)
		q.count(j, -1)
		if f.listed {
			if q.schedule(f); len(q.ready) > 1 {
				heap.Fix(&q.ready, 0)
			}
		}
		return j
	}
	return nil
}

// refund gives back the turn of the job just taken, which will not run after all.
// Else a caller whose oldest calls are always too old would get nothing done.
func (q *queue) refund(j *Job) {
	f := j.flow
	cost := max(f.account.cost, 1)
	if f.account.finish -= cost; f.listed {
		f.start, f.turn = q.clock, 0
		heap.Fix(&q.ready, f.index)
	}
}

// release lets the held flows try again.
func (q *queue) release() {
	for _, f := range q.held {
		heap.Push(&q.ready, f)
	}
	q.held = nil
}

// remove takes out the jobs that match, and adds them to out.
func (q *queue) remove(match func(*Job) bool, out *Jobs) {
	for _, flows := range [][]*flow{q.ready, q.held} {
		for _, f := range flows {
			var rest Jobs
			for j := f.jobs.Pop(); j != nil; j = f.jobs.Pop() {
				if match(j) {
					q.count(j, -1)
					out.Push(j)
				} else {
					rest.Push(j)
				}
			}
			f.jobs = rest
		}
	}
}

// evict makes room in a full queue for a call from o, by taking the oldest call
// of the client with the most. It returns nil if o has about as many itself.
func (q *queue) evict(o *Origin) *Job {
	own := q.flowOf(o)
	if own.calls*q.callers >= q.calls { // spares a flood the search
		return nil
	}
	longest := own
	for _, flows := range [][]*flow{q.ready, q.held} {
		for _, f := range flows {
			if f.calls > longest.calls {
				longest = f
			}
		}
	}
	if longest.calls <= own.calls+1 {
		return nil
	}
	var before *Job
	j := longest.jobs.head
	for j.oneWay() {
		before, j = j, j.next
	}
	longest.jobs.unlink(before, j)
	q.count(j, -1)
	return j
}

type flowHeap []*flow

func (h flowHeap) Len() int { return len(h) }

func (h flowHeap) Less(i, j int) bool {
	return h[i].start < h[j].start || h[i].start == h[j].start && h[i].turn < h[j].turn
}

func (h flowHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *flowHeap) Push(f any) {
	f.(*flow).index = len(*h)
	*h = append(*h, f.(*flow))
}

func (h *flowHeap) Pop() any {
	last := len(*h) - 1
	f := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return f
}
