package fairqueue

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const call, send = true, false // only a call may be evicted

type item struct {
	caller    Caller
	evictable bool
	id        int
}

type queue = Queue[item]

func queueCaller(identity, client string) Caller { return Caller{identity, client} }

// enqueue adds n items, numbered from 0.
func enqueue(q *queue, caller Caller, evictable bool, n int) {
	for id := range n {
		q.Push(caller, item{caller, evictable, id}, evictable)
	}
}

// pop takes the next item of a caller who is not among the held. Its flow is nil if there is none.
func pop(q *queue, held ...Caller) (item, *Flow[item]) {
	for it, ok := q.Peek(); ok; it, ok = q.Peek() {
		if !slices.Contains(held, it.caller) {
			return it, q.Pop()
		}
		q.Hold()
	}
	return item{}, nil
}

// served takes n items, charges each what cost says, and counts them by caller.
func served(q *queue, n int, cost func(Caller) time.Duration, held ...Caller) map[Caller]int {
	counts := map[Caller]int{}
	for range n {
		it, flow := pop(q, held...)
		flow.Charge(cost(it.caller))
		counts[it.caller]++
	}
	return counts
}

func evenCost(Caller) time.Duration { return time.Millisecond }

func TestQueueLetsAQuietCallerGoNext(t *testing.T) {
	var q queue
	flood, quiet := queueCaller("", "flood"), queueCaller("", "quiet")
	enqueue(&q, flood, call, 1000)
	for range 20 {
		served(&q, 10, evenCost)
		enqueue(&q, quiet, call, 1)
		assert.Equal(t, 1, served(&q, 1, evenCost)[quiet])
	}
}

func TestQueueSharesTimeAndNotCalls(t *testing.T) {
	var q queue
	light, heavy := queueCaller("", "light"), queueCaller("", "heavy")
	enqueue(&q, light, call, 2000)
	enqueue(&q, heavy, call, 2000)
	costs := map[Caller]time.Duration{light: time.Millisecond, heavy: 10 * time.Millisecond}
	counts := served(&q, 1100, func(o Caller) time.Duration { return costs[o] })
	assert.InDelta(t, 100, counts[heavy], 10)
}

func TestQueueGivesAnIdentityOneShareOverAllItsClients(t *testing.T) {
	for identity, share := range map[string]int{"many": 500, "": 100} {
		var q queue
		for i := range 9 {
			enqueue(&q, queueCaller(identity, fmt.Sprint(i)), call, 1000)
		}
		lone := queueCaller("lone", "x")
		enqueue(&q, lone, call, 1000)
		assert.InDelta(t, share, served(&q, 1000, evenCost)[lone], 20, "identity %q", identity)
	}
}

func TestQueueServesNewcomersInTheOrderTheyCame(t *testing.T) {
	var q queue
	for i := range 50 {
		enqueue(&q, queueCaller("", fmt.Sprint(i)), call, 1)
	}
	for i := range 50 {
		it, _ := pop(&q)
		require.Equal(t, fmt.Sprint(i), it.caller.Client)
	}
}

func TestQueueLetsNobodySaveUpTurns(t *testing.T) {
	var q queue
	steady, back := queueCaller("", "steady"), queueCaller("", "back")
	enqueue(&q, back, call, 20)
	served(&q, 20, evenCost)
	enqueue(&q, steady, call, 2000)
	served(&q, 1000, evenCost)
	enqueue(&q, back, call, 1000)
	assert.InDelta(t, 50, served(&q, 100, evenCost)[steady], 3)
}

func TestQueueChargesNothingForCallsThatDidNotRun(t *testing.T) {
	var q queue
	stale, fresh := queueCaller("", "stale"), queueCaller("", "fresh")
	enqueue(&q, stale, call, 10000)
	enqueue(&q, fresh, call, 10000)
	ran := map[Caller]int{}
	for ran[stale]+ran[fresh] < 1000 {
		if it, flow := pop(&q); it.caller == stale && it.id%10 != 0 {
			q.Refund(flow)
		} else {
			ran[it.caller]++
		}
	}
	assert.InDelta(t, 500, ran[stale], 5)
}

func TestQueueHoldsOnlyTheCallerThatIsSetAside(t *testing.T) {
	var q queue
	behind, well := queueCaller("", "behind"), queueCaller("", "well")
	enqueue(&q, behind, call, 3)
	enqueue(&q, well, call, 3)
	assert.Equal(t, 3, served(&q, 3, evenCost, behind)[well])
	_, ready := q.Peek()
	assert.False(t, ready)

	q.Release()
	assert.Equal(t, 3, served(&q, 3, evenCost)[behind])
}

func TestQueueEvictsTheOldestCallOfTheGreediestAndNeverASend(t *testing.T) {
	var q queue
	greedy, modest, sender := queueCaller("", "greedy"), queueCaller("", "modest"), queueCaller("", "sender")
	enqueue(&q, sender, send, 100)
	enqueue(&q, greedy, send, 2)
	enqueue(&q, greedy, call, 10)
	_, evicted := q.Evict(greedy)
	assert.False(t, evicted)

	for id := range 5 {
		victim, _ := q.Evict(modest)
		assert.Equal(t, item{greedy, call, id}, victim)
		enqueue(&q, modest, call, 1)
	}
	_, evicted = q.Evict(modest)
	assert.False(t, evicted, "they now have as many each")
	assert.Equal(t, 10, q.Evictable())
	assert.Equal(t, 112, q.Len())
}

func TestQueueForgetsCallersWhoHaveGone(t *testing.T) {
	var q queue
	staying := queueCaller("staying", "x")
	enqueue(&q, staying, call, 1)
	kept := q.flowOf(staying)
	for i := range 10000 {
		enqueue(&q, queueCaller(fmt.Sprint(i), "x"), call, 1)
		served(&q, 1, evenCost, staying)
	}
	assert.LessOrEqual(t, len(q.flows), 1024)
	assert.LessOrEqual(t, len(q.accounts), 1024)
	assert.Same(t, kept, q.flowOf(staying))
}

func TestQueueKeepsEachCallersOrderAndLosesNothing(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		var q queue
		var callers, held []Caller
		for i := range 6 {
			callers = append(callers, queueCaller([]string{"", "a", "b"}[i%3], fmt.Sprint(i)))
		}
		waiting, last := map[item]bool{}, map[Caller]int{}
		leave := func(it item) {
			require.True(t, waiting[it], "seed %d", seed)
			delete(waiting, it)
		}
		start := func(it item) {
			leave(it)
			require.Greater(t, it.id, last[it.caller], "seed %d", seed)
			last[it.caller] = it.id
		}

		for id := 1; id <= 1000; id++ {
			caller := callers[random.IntN(len(callers))]
			switch step := random.IntN(20); {
			case step < 10:
				it := item{caller, step%2 == 0, id}
				q.Push(caller, it, it.evictable)
				waiting[it] = true
			case step < 17:
				switch it, flow := pop(&q, held...); {
				case flow == nil:
				case step == 10:
					q.PushFront(it.caller, it, it.evictable)
				case step == 11:
					q.Refund(flow)
					leave(it)
				default:
					flow.Charge(time.Duration(random.IntN(1e7)))
					start(it)
				}
			case step == 17:
				if it, evicted := q.Evict(caller); evicted {
					require.True(t, it.evictable)
					leave(it)
				}
			case step == 18:
				for _, it := range q.Remove(nil, func(it item) bool { return it.id%7 == id%7 }) {
					leave(it)
				}
			default:
				held = callers[:random.IntN(len(callers))]
				q.Release()
			}
			require.Len(t, waiting, q.Len(), "seed %d", seed)
		}

		q.Release()
		for it, flow := pop(&q); flow != nil; it, flow = pop(&q) {
			start(it)
		}
		require.Empty(t, waiting, "seed %d", seed)
		require.Equal(t, []int{0, 0}, []int{q.evictable, q.evictees}, "seed %d", seed)
	}
}

func TestCodelShedsOnlyLateCallsOfAStandingQueue(t *testing.T) {
	const ms = time.Millisecond
	var c codel
	for _, step := range []struct {
		why                  string
		now, waited, timeout time.Duration
		sheds                bool
	}{
		{"a burst begins", 1000 * ms, 90 * ms, 200 * ms, false},
		{"it has not lasted an interval", 1099 * ms, 90 * ms, 200 * ms, false},
		{"the queue stands", 1100 * ms, 51 * ms, 200 * ms, true},
		{"this one still has time", 1101 * ms, 50 * ms, 200 * ms, false},
		{"this one is patient", 1102 * ms, 900 * ms, time.Minute, false},
		{"this one has no deadline", 1103 * ms, time.Hour, 0, false},
		{"it still stands", 1104 * ms, 90 * ms, 200 * ms, true},
		{"one gets through quickly", 1105 * ms, 4 * ms, 8 * ms, false},
		{"so the interval starts anew", 1106 * ms, 90 * ms, 200 * ms, false},
	} {
		assert.Equal(t, step.sheds, c.sheds(step.now, step.waited, step.timeout), step.why)
	}
}
