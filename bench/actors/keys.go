package actors

import (
	"context"
	"strconv"
	"time"

	"github.com/stagecoach/stagecoach/bench/harness"
)

// keyedLibrary has one counter for each key, which stops when it has been idle.
type keyedLibrary struct {
	name  string
	start func(idle time.Duration) (ask func(ctx context.Context, key string) (int, error), err error)
}

// Proto.Actor has keyed actors only as part of a cluster, so it is not here.
var keyedLibraries []keyedLibrary

var (
	heapBefore = harness.Cost("heap_before_kib", "heap before KiB")
	heapAfter  = harness.Cost("heap_after_kib", "heap after KiB")
	keptPerKey = harness.Cost("bytes_kept_per_key", "B kept/key")
)

func keyedEntries() []harness.Entry {
	var entries []harness.Entry
	for _, l := range keyedLibraries {
		entries = append(entries, harness.Entry{Peer: l.name, Run: l.useKeysOnce})
	}
	return entries
}

func (l keyedLibrary) useKeysOnce(r *harness.Round) error {
	const idle, callers = 10 * time.Millisecond, 8
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	ask, err := l.start(idle)
	if err != nil {
		return err
	}
	keys := r.Count(1_000_000)
	before := harness.LiveMemory().Heap
	spent, err := r.Measure(func() error {
		return harness.Parallel(callers, func(caller int) error {
			for key := caller; key < keys; key += callers {
				count, err := ask(ctx, strconv.Itoa(key))
				if err == nil {
					err = expect("a new key's count", count, 1)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	})
	if err != nil {
		return err
	}
	time.Sleep(idle + 2*r.Time)
	after := harness.LiveMemory().Heap
	r.SetCosts(spent, keys)
	r.Set(heapBefore, float64(before)/1024)
	r.Set(heapAfter, float64(after)/1024)
	r.Set(keptPerKey, float64(after-before)/float64(keys))

	// The service must still be there, and must have let the first key go.
	count, err := ask(ctx, "0")
	if err != nil {
		return err
	}
	return expect("an idle key's count", count, 1)
}
