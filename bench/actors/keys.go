package actors

import (
	"context"
	"strconv"
	"time"

	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/dispatch"
)

// Proto.Actor has keyed actors only as part of a cluster, so these workloads have no peer.

var (
	heapBefore = harness.Cost("heap_before_kib", "heap before KiB")
	heapAfter  = harness.Cost("heap_after_kib", "heap after KiB")
	keptPerKey = harness.Cost("bytes_kept_per_key", "B kept/key")
	keyMemory  = harness.Cost("bytes_per_key", "B/key")
)

const manyKeys = 1_000_000

func retiredKeys(r *harness.Round) error {
	const idle = 10 * time.Millisecond
	before, after, err := useKeysOnce(r, idle, idle+2*r.Time)
	r.Set(heapBefore, float64(before.Heap)/1024)
	r.Set(heapAfter, float64(after.Heap)/1024)
	r.Set(keptPerKey, float64(after.Heap-before.Heap)/float64(r.Count(manyKeys)))
	return err
}

func idleKeys(r *harness.Round) error {
	before, after, err := useKeysOnce(r, time.Hour, 10*r.Time)
	r.Set(keyMemory, float64(after.Total()-before.Total())/float64(r.Count(manyKeys)))
	return err
}

// useKeysOnce calls each key of a service whose keys retire after idle. It returns the
// memory in use before that, and after a further wait.
func useKeysOnce(r *harness.Round, idle, wait time.Duration) (before, after harness.Memory, err error) {
	const callers = 8
	service, err := dispatch.Keyed(harness.System(), dispatch.Spec{Idle: idle}, counterRoutes, incr)
	if err != nil {
		return before, after, err
	}
	expectKey := func(key, want int) error {
		got, err := incr.Call(context.Background(), dispatch.Key(service, strconv.Itoa(key)), 1)
		return harness.Expect(got, want, err)
	}
	keys := r.Count(manyKeys)
	before = harness.LiveMemory()
	spent, err := r.Measure(func() error {
		return harness.Parallel(callers, func(caller int) (err error) {
			for key := caller; key < keys && err == nil; key += callers {
				err = expectKey(key, 1)
			}
			return err
		})
	})
	if err != nil {
		return before, after, err
	}
	r.SetCosts(spent, keys)
	time.Sleep(wait)
	after = harness.LiveMemory()

	count := 2
	if wait > idle {
		count = 1 // the key has retired, and starts afresh
	}
	return before, after, expectKey(0, count)
}
