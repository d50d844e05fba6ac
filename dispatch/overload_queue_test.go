package dispatch

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/codec"
)

// queueLink is a link whose congestion a test sets.
type queueLink struct {
	Link
	congested bool
}

func (l *queueLink) Congested() bool { return l.congested }

func queueCaller(identity, client string) *Origin {
	return NewOrigin(new(queueLink), Peer{Identity: identity}, client)
}

// enqueue adds n jobs, numbered from 0.
func enqueue(q *queue, o *Origin, kind codec.Kind, n int) {
	for id := range uint64(n) {
		q.push(&Job{origin: o, kind: kind, id: id})
	}
}

// served takes n jobs, charges each what cost says, and counts them by caller.
func served(q *queue, n int, cost func(*Origin) time.Duration) map[*Origin]int {
	counts := map[*Origin]int{}
	for range n {
		j := q.pop()
		j.flow.account.charge(cost(j.origin))
		counts[j.origin]++
	}
	return counts
}

func evenCost(*Origin) time.Duration { return time.Millisecond }

func TestQueueLetsAQuietCallerGoNext(t *testing.T) {
	var q queue
	flood, quiet := queueCaller("", "flood"), queueCaller("", "quiet")
	enqueue(&q, flood, codec.Call, 1000)
	for range 20 {
		served(&q, 10, evenCost)
		enqueue(&q, quiet, codec.Call, 1)
		assert.Equal(t, 1, served(&q, 1, evenCost)[quiet])
	}
}

func TestQueueSharesTimeAndNotCalls(t *testing.T) {
	var q queue
	light, heavy := queueCaller("", "light"), queueCaller("", "heavy")
	enqueue(&q, light, codec.Call, 2000)
	enqueue(&q, heavy, codec.Call, 2000)
	costs := map[*Origin]time.Duration{light: time.Millisecond, heavy: 10 * time.Millisecond}
	counts := served(&q, 1100, func(o *Origin) time.Duration { return costs[o] })
	assert.InDelta(t, 100, counts[heavy], 10)
}

func TestQueueGivesAnIdentityOneShareOverAllItsClients(t *testing.T) {
	for identity, share := range map[string]int{"many": 500, "": 100} {
		var q queue
		for i := range 9 {
			enqueue(&q, queueCaller(identity, fmt.Sprint(i)), codec.Call, 1000)
		}
		lone := queueCaller("lone", "x")
		enqueue(&q, lone, codec.Call, 1000)
		assert.InDelta(t, share, served(&q, 1000, evenCost)[lone], 20, "identity %q", identity)
	}
}

func TestQueueServesNewcomersInTheOrderTheyCame(t *testing.T) {
	var q queue
	for i := range 50 {
		enqueue(&q, queueCaller("", fmt.Sprint(i)), codec.Call, 1)
	}
	for i := range 50 {
		require.Equal(t, fmt.Sprint(i), q.pop().origin.client)
	}
}

func TestQueueLetsNobodySaveUpTurns(t *testing.T) {
	var q queue
	steady, back := queueCaller("", "steady"), queueCaller("", "back")
	enqueue(&q, back, codec.Call, 20)
	served(&q, 20, evenCost)
	enqueue(&q, steady, codec.Call, 2000)
	served(&q, 1000, evenCost)
	enqueue(&q, back, codec.Call, 1000)
	assert.InDelta(t, 50, served(&q, 100, evenCost)[steady], 3)
}

func TestQueueChargesNothingForCallsThatDidNotRun(t *testing.T) {
	var q queue
	stale, fresh := queueCaller("", "stale"), queueCaller("", "fresh")
	enqueue(&q, stale, codec.Call, 10000)
	enqueue(&q, fresh, codec.Call, 10000)
	ran := map[*Origin]int{}
	for ran[stale]+ran[fresh] < 1000 {
		if j := q.pop(); j.origin == stale && j.id%10 != 0 {
			q.refund(j)
		} else {
			ran[j.origin]++
		}
	}
	assert.InDelta(t, 500, ran[stale], 5)
}

func TestQueueHoldsOnlyTheCongestedCaller(t *testing.T) {
	var q queue
	behind, well := queueCaller("", "behind"), queueCaller("", "well")
	behind.link.(*queueLink).congested = true
	enqueue(&q, behind, codec.Call, 3)
	enqueue(&q, well, codec.Call, 3)
	assert.Equal(t, 3, served(&q, 3, evenCost)[well])
	q.release()
	assert.Nil(t, q.pop())

	behind.link.(*queueLink).congested = false
	q.release()
	assert.Equal(t, 3, served(&q, 3, evenCost)[behind])
}

func TestQueueEvictsTheOldestCallOfTheGreediestAndNeverASend(t *testing.T) {
	var q queue
	greedy, modest, sender := queueCaller("", "greedy"), queueCaller("", "modest"), queueCaller("", "sender")
	enqueue(&q, sender, codec.Send, 100)
	enqueue(&q, greedy, codec.Send, 2)
	enqueue(&q, greedy, codec.Call, 10)
	assert.Nil(t, q.evict(greedy))

	for id := range uint64(5) {
		victim := q.evict(modest)
		require.NotNil(t, victim)
		assert.Equal(t, []any{greedy, codec.Call, id}, []any{victim.origin, victim.kind, victim.id})
		enqueue(&q, modest, codec.Call, 1)
	}
	assert.Nil(t, q.evict(modest), "they now have as many each")
	assert.Equal(t, 10, q.calls)
	assert.Equal(t, 112, q.jobs)
}

func TestQueueForgetsCallersWhoHaveGone(t *testing.T) {
	var q queue
	staying := queueCaller("staying", "x")
	staying.link.(*queueLink).congested = true
	enqueue(&q, staying, codec.Call, 1)
	kept := q.flowOf(staying)
	for i := range 10000 {
		enqueue(&q, queueCaller(fmt.Sprint(i), "x"), codec.Call, 1)
		require.NotNil(t, q.pop())
	}
	assert.LessOrEqual(t, len(q.flows), 1024)
	assert.LessOrEqual(t, len(q.accounts), 1024)
	assert.Same(t, kept, q.flowOf(staying))
}

func TestQueueKeepsEachCallersOrderAndLosesNothing(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		var q queue
		var callers []*Origin
		for i := range 6 {
			callers = append(callers, queueCaller([]string{"", "a", "b"}[i%3], fmt.Sprint(i)))
		}
		waiting := map[*Job]bool{}
		last := map[*Origin]uint64{}
		leave := func(j *Job) {
			require.True(t, waiting[j], "seed %d", seed)
			delete(waiting, j)
		}
		start := func(j *Job) {
			leave(j)
			require.Greater(t, j.id, last[j.origin], "seed %d", seed)
			last[j.origin] = j.id
		}

		for id := uint64(1); id <= 1000; id++ {
			o := callers[random.IntN(len(callers))]
			switch step := random.IntN(20); {
			case step < 10:
				j := &Job{origin: o, id: id, kind: []codec.Kind{codec.Call, codec.Send}[step%2]}
				q.push(j)
				waiting[j] = true
			case step < 17:
				switch j := q.pop(); {
				case j == nil:
				case step == 10:
					q.unpop(j)
				case step == 11:
					q.refund(j)
					leave(j)
				default:
					j.flow.account.charge(time.Duration(random.IntN(1e7)))
					start(j)
				}
			case step == 17:
				if j := q.evict(o); j != nil {
					require.False(t, j.oneWay())
					leave(j)
				}
			case step == 18:
				var out Jobs
				q.remove(func(j *Job) bool { return j.id%7 == id%7 }, &out)
				for j := out.Pop(); j != nil; j = out.Pop() {
					leave(j)
				}
			default:
				o.link.(*queueLink).congested = random.IntN(2) == 0
				q.release()
			}
			require.Len(t, waiting, q.jobs, "seed %d", seed)
		}

		for _, o := range callers {
			o.link.(*queueLink).congested = false
		}
		q.release()
		for j := q.pop(); j != nil; j = q.pop() {
			start(j)
		}
		require.Empty(t, waiting, "seed %d", seed)
		require.Equal(t, []int{0, 0}, []int{q.calls, q.callers}, "seed %d", seed)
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
