package features

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/bench/realm"
)

// A step does something to the unit i, and checks the result.
type step func(ctx context.Context, i int) error

// A crowd is many units of one kind, with their servers in this process.
type crowd struct {
	add, use, remove step
	uses             int // what use goes round, if that is not the units
}

var (
	addTime    = harness.Cost("add_us", "add µs")
	useTime    = harness.Cost("use_us", "use µs")
	removeTime = harness.Cost("remove_us", "remove µs")
	unitMemory = harness.Cost("bytes_per_unit", "B/unit")
)

func scaleWorkload() harness.Workload {
	numbers := pool(echoNumber.Handle(same))
	return harness.Workload{
		Name: "scale", About: "the cost of each unit, at a usual count and at ten times that",
		Columns: []harness.Metric{addTime, useTime, removeTime, unitMemory},
		Entries: slices.Concat(
			tenfold("connections", 300, connections(numbers, overTCP, ping, shutDown)),
			tenfold("HTTP connections", 300, connections(numbers, overWeb[int, int](connectJSON, echoNumber), pingWeb, closeWeb)),
			realm.Around(tenfold("Kerberos connections", 100, connections(echoPool(echoInt32), onHadoopKerberos, pingJava, shutDown))...),
			tenfold("services", 300, services),
			tenfold("added services", 100, addedServices),
			tenfold("keys", 1000, keys),
			tenfold("durable keys", 300, durableKeys),
			tenfold("reminders", 300, reminders),
			tenfold("nodes", 3, nodes),
			tenfold("streams", 500, streams),
			tenfold("gRPC streams", 500, grpcStreams),
			tenfold("names", 500, names),
			tenfold("providers", 100, providers),
			tenfold("children", 5000, children),
			tenfold("timers", 10_000, timers),
		),
	}
}

func tenfold(name string, usual int, start func(n int) (crowd, error)) (entries []harness.Entry) {
	for _, n := range []int{usual, 10 * usual} {
		entries = append(entries, harness.Entry{Peer: fmt.Sprint(name, " ", n), Run: func(r *harness.Round) error {
			c, err := start(r.Count(n))
			if err != nil {
				return err
			}
			return c.measure(r, r.Count(n))
		}})
	}
	return entries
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
	uses := cmp.Or(c.uses, n)
	callers := make([]harness.Call, min(small.callers, uses))
	for first := range callers {
		next := first
		callers[first] = func(ctx context.Context) error {
			i := next
			next += len(callers)
			if next >= uses {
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
