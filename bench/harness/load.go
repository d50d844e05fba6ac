package harness

import (
	"cmp"
	"context"
	"sync"
	"time"
)

// CallTimeout is the time limit of one call.
const CallTimeout = 10 * time.Second

// Call makes one call and checks its reply. One goroutine uses it.
type Call func(ctx context.Context) error

// Once makes the call under a context of its own.
func (call Call) Once() error {
	ctx, cancel := context.WithTimeout(context.Background(), CallTimeout)
	defer cancel()
	ctx.Done() // made on first use: this way the context costs every library the same
	return call(ctx)
}

// Calls gives each caller a goroutine that calls again as soon as it has its reply.
// After a warm-up it records every standard metric. The callers share nothing.
func (r *Round) Calls(callers []Call) error {
	latencies := make([]Histogram, len(callers))
	spent, err := r.warmThenMeasure(func(d time.Duration) error {
		clear(latencies)
		start := time.Now()
		return Parallel(len(callers), func(i int) error {
			for sent := time.Since(start); ; {
				if err := callers[i].Once(); err != nil {
					return err
				}
				now := time.Since(start)
				latencies[i].Add(now - sent)
				if sent = now; now >= d {
					return nil
				}
			}
		})
	})
	if err != nil {
		return err
	}
	var all Histogram
	for i := range latencies {
		all.Merge(&latencies[i])
	}
	r.SetLatency(&all)
	r.SetCosts(spent, all.Count())
	r.setContextCost()
	return nil
}

// setContextCost records the harness's share of a call: its context, timer and clean-up.
func (r *Round) setContextCost() {
	const n = 10_000
	nothing := Call(func(context.Context) error { return nil })
	before, start := currentUsage(), time.Now()
	for range n {
		_ = nothing.Once()
	}
	r.Set(ContextCPU, Micros(time.Since(start))/n)
	r.Set(ContextAllocs, float64(currentUsage().since(before).Allocs/n))
	r.Set(LibraryAllocs, r.Get(ClientAllocs)-r.Get(ContextAllocs))
}

// Batch does n operations to the end, and checks their result.
type Batch func(n int) error

// Batches is like Calls for operations too quick to time one by one. It records no latency.
func (r *Round) Batches(size int, workers ...Batch) error {
	size = r.Count(size)
	done := make([]int, len(workers))
	spent, err := r.warmThenMeasure(func(d time.Duration) error {
		clear(done)
		start := time.Now()
		return Parallel(len(workers), func(i int) error {
			for done[i] == 0 || time.Since(start) < d {
				if err := workers[i](size); err != nil {
					return err
				}
				done[i] += size
			}
			return nil
		})
	})
	if err != nil {
		return err
	}
	total := 0
	for _, n := range done {
		total += n
	}
	r.SetCosts(spent, total)
	return nil
}

func (r *Round) warmThenMeasure(load func(time.Duration) error) (Spent, error) {
	if err := load(r.Time / 5); err != nil {
		return Spent{}, err
	}
	return r.Measure(func() error { return load(r.Time) })
}

// Parallel runs work(0) to work(n-1) side by side, waits for all, and returns one of their errors.
func Parallel(n int, work func(i int) error) error {
	errs := make([]error, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { errs[i] = work(i) })
	}
	wg.Wait()
	return cmp.Or(errs...)
}
