package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/stagecoach/stagecoach/dispatch"
)

// history records calls to a few ledgers, and checks them afterwards.
type history struct {
	keys  int
	clock atomic.Int64 // orders the starts and ends of calls, also when fake time stands still
	ids   atomic.Int64

	mu    sync.Mutex
	calls map[string][]observed
}

type observed struct {
	entry      entry // its ID is 0 for a read
	start, end int64
	count      int
	outcome    dispatch.Outcome
}

func newHistory(keys int) *history { return &history{keys: keys, calls: make(map[string][]observed)} }

// play makes random calls until ctx ends.
func (h *history) play(ctx context.Context, random *rand.Rand, target func() dispatch.Target, onlyReads bool, pause time.Duration) {
	for ctx.Err() == nil {
		h.call(random, target(), onlyReads)
		time.Sleep(time.Duration(random.Int64N(int64(pause))))
	}
}

func (h *history) call(random *rand.Rand, target dispatch.Target, onlyReads bool) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	key := fmt.Sprint("key ", random.IntN(h.keys))
	o := observed{start: h.clock.Add(1)}
	var err error
	if kind := random.IntN(8); onlyReads || kind < 2 {
		o.count, err = count.Call(ctx, dispatch.Key(target, key), struct{}{})
	} else {
		o.entry = entry{ID: int(h.ids.Add(1)), Remind: random.IntN(4) == 0}
		method := []dispatch.Method[entry, int]{add, add, addFail, addOnce, addOnce, addOnce}[kind-2]
		o.count, err = method.Call(ctx, dispatch.Key(target, key), o.entry)
	}
	o.end, o.outcome = h.clock.Add(1), dispatch.OutcomeOf(err)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls[key] = append(h.calls[key], o)
}

func (h *history) outcomes() map[dispatch.Outcome]int {
	counts := make(map[dispatch.Outcome]int)
	for _, calls := range h.calls {
		for _, o := range calls {
			counts[o.outcome]++
		}
	}
	return counts
}

// counter is a ledger's length. An operation's input says whether it adds.
var counter = porcupine.Model{
	Init: func() any { return 0 },
	Step: func(state, adds, output any) (bool, any) {
		next := state.(int)
		if adds.(bool) {
			next++
		}
		return next == output.(int), next
	},
}

// check waits for the reminders, and then compares each key's calls with its final state.
func (h *history) check(target dispatch.Target) (problems error) {
	for key, calls := range h.calls {
		var final ledger
		var err error
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
			final, err = read.Call(context.Background(), dispatch.Key(target, key), struct{}{})
			if err == nil && len(final.Fired) >= len(reminded(calls, final)) {
				break
			}
		}
		if err == nil {
			err = checkKey(calls, final)
		}
		if err != nil {
			problems = errors.Join(problems, fmt.Errorf("%s: %w", key, err))
		}
	}
	return problems
}

func reminded(calls []observed, final ledger) (ids []int) {
	for _, o := range calls {
		if o.entry.Remind && slices.Contains(final.Entries, o.entry.ID) {
			ids = append(ids, o.entry.ID)
		}
	}
	return slices.Sorted(slices.Values(ids))
}

// checkKey lets an Unknown call take effect at any later time. The final state says whether it did.
func checkKey(calls []observed, final ledger) error {
	position := make(map[int]int)
	for i, id := range final.Entries {
		if position[id] != 0 {
			return fmt.Errorf("entry %d was added twice", id)
		}
		position[id] = i + 1
	}
	operations := []porcupine.Operation{{Input: false, Output: len(final.Entries), Call: math.MaxInt64 - 1, Return: math.MaxInt64}}
	for _, o := range calls {
		at := position[o.entry.ID]
		op := porcupine.Operation{Input: o.entry.ID != 0, Output: o.count, Call: o.start, Return: o.end}
		switch {
		case o.outcome == dispatch.Succeeded && o.entry.ID != 0 && at != o.count:
			return fmt.Errorf("entry %d was acknowledged at %d, and is at %d", o.entry.ID, o.count, at)
		case o.outcome == dispatch.Succeeded:
			operations = append(operations, op)
		case o.outcome == dispatch.Unknown && at != 0:
			op.Output, op.Return = at, math.MaxInt64
			operations = append(operations, op)
		case at != 0:
			return fmt.Errorf("entry %d was added by a call that ended as %v", o.entry.ID, o.outcome)
		}
	}
	if !porcupine.CheckOperations(counter, operations) {
		return errors.New("the history is not linearizable")
	}
	if want, got := reminded(calls, final), slices.Sorted(slices.Values(final.Fired)); !slices.Equal(want, got) {
		return fmt.Errorf("the reminders %v were set, and %v fired", want, got)
	}
	return nil
}
