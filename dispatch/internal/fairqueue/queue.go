// Package fairqueue shares a queue among callers by start-time fair queueing, and
// sheds by delay. It has no goroutine and reads no clock.
//
// Each caller's clock advances by what its recent items cost, and the caller with
// the earliest clock goes next. So a quiet caller waits for one item, and a heavy
// one is never starved.
package fairqueue

import (
	"container/heap"
	"maps"
	"slices"
	"time"
)

// firstCost is what a caller's items are taken to cost until one has been charged.
const firstCost = 100 * time.Microsecond

// Caller is one client, whose items keep their order. All clients of one identity
// have one share between them; a client without an identity has its own.
type Caller struct{ Identity, Client string }

// Queue holds waiting items. The zero value is empty.
type Queue[T any] struct {
	last     *Flow[T]            // spares a look-up, and a queue with one caller its maps
	flows    map[Caller]*Flow[T] // nil until there is a second caller
	accounts map[string]*account // by identity
	forgetAt int                 // the number of flows at which to drop the empty ones

	ready     flowHeap[T]
	held      []*Flow[T]
	postponed flowHeap[T]
	clock     time.Duration // the start of the item last taken
	turns     uint64        // counts the starts given out

	items     int
	evictable int
	evictees  int // the flows that have an evictable item
}

// Flow is one caller's items, in order.
type Flow[T any] struct {
	caller    Caller
	account   *account
	entries   ring[T]
	evictable int
	start     time.Duration // of its first item, on the queue's clock
	turn      uint64        // settles a tie: first come, first served
	listed    bool          // in ready, held or postponed
	index     int           // in ready or postponed
	codel     codel
}

// account is who pays: an identity, or else one client.
type account struct {
	finish time.Duration // on the queue's clock
	cost   time.Duration // a moving average of its items' run times
}

// Charge notes how long an item of the flow took.
func (f *Flow[T]) Charge(took time.Duration) { f.account.cost += (took - f.account.cost) / 4 }

// Sheds reports whether the item just taken from the flow has waited too long to run.
// bypassed is when an item last started without entering the queue.
func (f *Flow[T]) Sheds(now, bypassed, waited, timeout time.Duration) bool {
	f.codel.above = f.codel.above && f.codel.since >= bypassed
	return f.codel.sheds(now, waited, timeout)
}

// Len returns how many items wait.
func (q *Queue[T]) Len() int { return q.items }

// Evictable returns how many of them Evict may take.
func (q *Queue[T]) Evictable() int { return q.evictable }

// Push adds an item behind the caller's others.
func (q *Queue[T]) Push(caller Caller, item T, evictable bool) {
	f := q.flowOf(caller)
	f.entries.pushBack(entry[T]{item, evictable})
	q.entered(f, evictable)
}

// PushFront puts an item that was not started back before the caller's others.
func (q *Queue[T]) PushFront(caller Caller, item T, evictable bool) {
	f := q.flowOf(caller)
	f.entries.pushFront(entry[T]{item, evictable})
	q.entered(f, evictable)
}

// Peek returns the item whose turn is next, unless all callers are set aside or have none.
func (q *Queue[T]) Peek() (item T, ok bool) { return q.ready.firstItem() }

// Pop takes the item that Peek has just returned, and returns its flow.
func (q *Queue[T]) Pop() *Flow[T] {
	f := q.ready[0]
	q.count(f, f.entries.remove(0).evictable, -1)
	q.clock = max(q.clock, f.start)
	if f.entries.count == 0 {
		f.listed = false
		heap.Pop(&q.ready)
		return f
	}
	q.schedule(f)
	if len(q.ready) > 1 {
		heap.Fix(&q.ready, 0)
	}
	return f
}

// Refund gives back the turn of the item just taken, which will not run after all.
// Else a caller whose oldest items are always too old would get nothing done.
func (q *Queue[T]) Refund(f *Flow[T]) {
	f.account.finish -= max(f.account.cost, 1)
	if f.listed {
		f.start, f.turn = q.clock, 0
		heap.Fix(&q.ready, f.index)
	}
}

// Hold sets aside, until Release, the caller whose item Peek has just returned.
func (q *Queue[T]) Hold() { q.held = append(q.held, heap.Pop(&q.ready).(*Flow[T])) }

// Release lets the held callers go on.
func (q *Queue[T]) Release() {
	for _, f := range q.held {
		heap.Push(&q.ready, f)
	}
	q.held = nil
}

// Postpone sets aside the caller whose item Peek has just returned. Postponed callers
// keep their order, and come back one at a time.
func (q *Queue[T]) Postpone() { heap.Push(&q.postponed, heap.Pop(&q.ready)) }

// PeekPostponed returns the next item of the first postponed caller.
func (q *Queue[T]) PeekPostponed() (item T, ok bool) { return q.postponed.firstItem() }

// Resume lets the caller whose item PeekPostponed has just returned go on.
func (q *Queue[T]) Resume() { heap.Push(&q.ready, heap.Pop(&q.postponed)) }

// Remove takes out the items that match, and appends them to removed, each caller's in order.
func (q *Queue[T]) Remove(removed []T, match func(T) bool) []T {
	for _, f := range slices.Concat(q.ready, q.held, q.postponed) {
		for range f.entries.count {
			e := f.entries.remove(0)
			if match(e.item) {
				q.count(f, e.evictable, -1)
				removed = append(removed, e.item)
			} else {
				f.entries.pushBack(e)
			}
		}
	}
	return removed
}

// Evict makes room in a full queue for a caller, by taking the oldest evictable
// item of the client with the most. It fails if the caller has about as many itself.
func (q *Queue[T]) Evict(caller Caller) (item T, ok bool) {
	own := q.flowOf(caller)
	if own.evictable*q.evictees >= q.evictable { // spares a flood the search
		return item, false
	}
	longest := own
	for _, flows := range [][]*Flow[T]{q.ready, q.held, q.postponed} {
		for _, f := range flows {
			if f.evictable > longest.evictable {
				longest = f
			}
		}
	}
	if longest.evictable <= own.evictable+1 {
		return item, false
	}
	oldest := 0
	for !longest.entries.at(oldest).evictable {
		oldest++
	}
	q.count(longest, true, -1)
	return longest.entries.remove(oldest).item, true
}

func (q *Queue[T]) entered(f *Flow[T], evictable bool) {
	q.count(f, evictable, 1)
	if !f.listed {
		f.listed = true
		q.schedule(f)
		heap.Push(&q.ready, f)
	}
}

func (q *Queue[T]) count(f *Flow[T], evictable bool, n int) {
	q.items += n
	if evictable {
		q.evictees += min(f.evictable+n, 1) - min(f.evictable, 1)
		q.evictable += n
		f.evictable += n
	}
}

func (q *Queue[T]) schedule(f *Flow[T]) {
	q.turns++
	f.start, f.turn = max(f.account.finish, q.clock), q.turns
	f.account.finish = f.start + max(f.account.cost, 1)
}

func (q *Queue[T]) flowOf(caller Caller) *Flow[T] {
	if q.last != nil && q.last.caller == caller {
		return q.last
	}
	if q.last != nil && q.flows == nil {
		q.remember(q.last)
	}
	f := q.flows[caller]
	if f == nil {
		f = q.newFlow(caller)
	}
	q.last = f
	return f
}

func (q *Queue[T]) newFlow(caller Caller) *Flow[T] {
	q.forget()
	f := &Flow[T]{caller: caller, account: q.accounts[caller.Identity]}
	if f.account == nil {
		f.account = &account{cost: firstCost}
	}
	if q.last != nil {
		q.remember(f)
	}
	return f
}

func (q *Queue[T]) remember(f *Flow[T]) {
	if q.flows == nil {
		q.flows, q.accounts = make(map[Caller]*Flow[T]), make(map[string]*account)
	}
	q.flows[f.caller] = f
	if f.caller.Identity != "" {
		q.accounts[f.caller.Identity] = f.account
	}
}

// forget bounds the flows of callers who have gone.
func (q *Queue[T]) forget() {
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
