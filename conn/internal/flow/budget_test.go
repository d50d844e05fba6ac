package flow

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	limit = 256 << 20
	quiet = 100_000
)

var slow, idle = Use{Service: "slow"}, Use{Service: "idle"}

// flood takes all that it can, for each caller at each service in turn.
func flood(b *Budget, callers, services, size int) {
	for progress := true; progress; {
		progress = false
		for c := range callers {
			for s := range services {
				use := slow
				if s > 0 {
					use = Use{Service: fmt.Sprint(s)}
				}
				progress = b.Take(NewAccount(fmt.Sprint("hog", c)), use, size) || progress
			}
		}
	}
}

func TestNoCallerOrServiceTakesWhatTheOthersNeed(t *testing.T) {
	for _, size := range []int{4 << 10, 1 << 20, 8 << 20} {
		for name, c := range map[string]struct {
			callers, services int
			victims           []pair
		}{
			"one caller at one service":     {1, 1, []pair{{"quiet", slow}, {"quiet", idle}, {"hog0", idle}}},
			"ten callers at one service":    {10, 1, []pair{{"quiet", slow}, {"quiet", idle}, {"hog0", idle}}},
			"many callers at one service":   {1000, 1, []pair{{"quiet", idle}, {"hog0", idle}}},
			"one caller at twenty services": {1, 20, []pair{{"quiet", slow}, {"quiet", idle}}},
		} {
			b := NewBudget(limit)
			flood(b, c.callers, c.services, size)
			assert.Greater(t, b.Used(), limit*3/5, "%s: it gets most", name)
			for _, v := range c.victims {
				assert.True(t, b.Take(NewAccount(v.caller), v.use, quiet), "%s, %d B: %v", name, size, v)
			}
		}
	}
}

func TestLoneRequestMayTakeTheWholeBudget(t *testing.T) {
	b, a := NewBudget(limit), NewAccount("a")
	assert.False(t, b.Take(a, slow, limit+1))
	assert.True(t, b.Take(a, slow, limit))
}

func TestWaitersAreServedInTurnAndNotStarved(t *testing.T) {
	b, first := NewBudget(limit), NewAccount("first")
	require.True(t, b.Take(first, slow, limit-10<<20))
	var order []string
	wait := func(caller string, bytes int) *Waiter {
		w := &Waiter{Account: NewAccount(caller), Use: slow, Bytes: bytes, Granted: func() { order = append(order, caller) }}
		b.Wait(w)
		return w
	}
	wait("large", 100<<20)
	gone := wait("gone", 2<<20)
	wait("small", 2<<20)
	b.Withdraw(gone)
	b.Give(first, slow, 80<<20)
	assert.Empty(t, order)
	assert.False(t, b.Take(NewAccount("late"), slow, 2<<20), "it would pass those that wait")
	b.Close(first)
	assert.Equal(t, []string{"large", "small"}, order)
	assert.Equal(t, 102<<20, b.Used())
}

func TestCallerThatHoldsTooMuchHoldsUpNoOtherWaiter(t *testing.T) {
	b := NewBudget(limit)
	flood(b, 1, 1, 8<<20)
	var granted []string
	for _, caller := range []string{"hog0", "other"} {
		b.Wait(&Waiter{Account: NewAccount(caller), Use: slow, Bytes: 8 << 20, Granted: func() { granted = append(granted, caller) }})
	}
	assert.Equal(t, []string{"other"}, granted)
}

func TestQueuedRequestsCannotKeepTheirCallsFromRunning(t *testing.T) {
	b := NewBudget(limit)
	flood(b, 10, 1, 1<<20)
	running := 0
	for range 3 {
		b.Wait(&Waiter{Account: NewAccount("hog0"), Use: Use{"slow", Replies}, Bytes: limit / 2, Granted: func() { running++ }})
	}
	assert.Equal(t, 1, running, "one overdraws, and no more")
}

func TestBudgetIsNeverExceededAndComesBackWhole(t *testing.T) {
	random, b := rand.New(rand.NewPCG(1, 2)), NewBudget(limit)
	accounts, uses := []*Account{NewAccount("a"), NewAccount("a"), NewAccount("b")}, []Use{slow, idle, {"slow", Replies}}
	refusals := 0
	for range 5000 {
		a, use := accounts[random.IntN(3)], uses[random.IntN(3)]
		if random.IntN(4) == 0 {
			b.Give(a, use, random.IntN(a.held[use]+1))
		} else if taken := b.Take(a, use, random.IntN(limit/4)); !taken {
			refusals++
		}
		require.LessOrEqual(t, b.Used(), limit)
	}
	assert.Positive(t, refusals)
	for _, a := range accounts {
		b.Close(a)
		assert.False(t, b.Take(a, slow, 1), "a closed account takes nothing")
	}
	assert.Equal(t, NewBudget(limit), b)
}

func TestEachMethodGetsAPartBesideRunningCallsAndLeavesRoom(t *testing.T) {
	for _, size := range []int{100 << 10, 16 << 20} {
		b, a := NewBudget(limit), NewAccount("a")
		running := map[string]int{}
		for m := range 20 {
			name := fmt.Sprint(m)
			for range limit / size {
				b.Wait(&Waiter{Account: a, Use: slow, Bytes: size, Method: name, Granted: func() { running[name]++ }, Dropped: func() {}})
				if len(b.waiting[slow]) > 10*(m+1) {
					break
				}
			}
		}
		assert.Positive(t, running["1"])
		assert.True(t, b.Take(NewAccount("quiet"), idle, quiet/2))
		b.Close(a)
		assert.Empty(t, b.calls)
	}
}

func TestAWaiterOfAClosedAccountIsTold(t *testing.T) {
	b, a, dropped := NewBudget(limit), NewAccount("gone"), 0
	b.Force(NewAccount("hog"), Use{"slow", Replies}, limit)
	waiter := Waiter{Account: a, Use: Use{"slow", Replies}, Bytes: quiet, Dropped: func() { dropped++ }}
	b.Wait(new(waiter))
	b.Close(a)
	assert.Equal(t, 1, dropped)
	b.Wait(new(waiter))
	assert.Equal(t, 2, dropped, "one that comes after the close")
}
