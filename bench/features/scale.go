package features

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/stagecoach/stagecoach/bench/harness"
)

// A step does something to the unit i, and checks the result.
type step func(ctx context.Context, i int) error

// A crowd is many units of one kind, with their servers in this process.
type crowd struct{ add, use, remove step }

var (
	addTime    = harness.Cost("add_us", "add µs")
	useTime    = harness.Cost("use_us", "use µs")
	removeTime = harness.Cost("remove_us", "remove µs")
	unitMemory = harness.Cost("bytes_per_unit", "B/unit")
)

func scaleWorkload() harness.Workload {
	w := harness.Workload{
		Name: "scale", About: "the cost of each unit, at a usual count and at ten times that",
		Columns: []harness.Metric{addTime, useTime, removeTime, unitMemory},
	}
	for _, kind := range []struct {
		name  string
		usual int
		start func(n int) (crowd, error)
	}{
		{"connections", 300, connections},
		{"services", 300, services},
		{"keys", 1000, keys},
		{"streams", 500, streams},
		{"names", 500, names},
		{"providers", 100, providers},
		{"children", 5000, children},
		{"timers", 10_000, timers},
	} {
		for _, n := range []int{kind.usual, 10 * kind.usual} {
			w.Entries = append(w.Entries, harness.Entry{Peer: fmt.Sprint(kind.name, " ", n), Run: func(r *harness.Round) error {
				c, err := kind.start(r.Count(n))
				if err != nil {
					return err
				}
				return c.measure(r, r.Count(n))
			}})
		}
	}
	return w
}

func (c crowd) measure(r *harness.Round, n int) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	each := func(m harness.Metric, do step) (err error) {
		start := time.Now()
		for i := 0; i < n && err == nil; i++ {
			err = do(ctx, i)
		}
		r.Set(m, harness.Micros(time.Since(start))/float64(n))
		return err
	}

	before := harness.LiveMemory()
	if err := each(addTime, c.add); err != nil {
		return err
	}
	r.Set(unitMemory, float64(harness.LiveMemory().Total()-before.Total())/float64(n))

	// Each caller goes round a share of the units that is its own.
	callers := make([]harness.Call, min(small.callers, n))
	for first := range callers {
		next := first
		callers[first] = func(ctx context.Context) error {
			i := next
			if next += len(callers); next >= n {
				next = first
			}
			return c.use(ctx, i)
		}
	}
	if err := r.Calls(callers); err != nil {
		return err
	}
	r.Set(useTime, 1e6/r.Get(harness.Rate))
	runtime.GC() // so that no removal pays for the calls' garbage
	return each(removeTime, c.remove)
}
