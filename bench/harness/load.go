package harness

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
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

// Repeat makes a batch of an operation that is too slow for the extra call to matter.
func Repeat(op func() error) Batch {
	return func(n int) error {
		for range n {
			if err := op(); err != nil {
				return err
			}
		}
		return nil
	}
}

// CallsDuring keeps callers busy while trouble runs, and records FaultColumns.
// One failed call fails the round, so that no median can hide it.
func (r *Round) CallsDuring(callers []Call, trouble func() error) error {
	var (
		wg              sync.WaitGroup
		stop            atomic.Bool
		calls, failures atomic.Int64
		longest         = make([]time.Duration, len(callers))
		errs            = make([]error, len(callers))
	)
	for i, call := range callers {
		wg.Go(func() {
			for !stop.Load() {
				start := time.Now()
				if err := call.Once(); err != nil {
					failures.Add(1)
					errs[i] = err
				}
				longest[i] = max(longest[i], time.Since(start))
				calls.Add(1)
			}
		})
	}
	err := trouble()
	stop.Store(true)
	wg.Wait()

	r.Set(CallCount, float64(calls.Load()))
	r.Set(FailedCalls, float64(failures.Load()))
	r.Set(LongestCall, Millis(slices.Max(longest)))
	if failures.Load() > 0 {
		return fmt.Errorf("%d of %d calls failed, such as with: %w", failures.Load(), calls.Load(), cmp.Or(errs...))
	}
	return err
}

// Expect returns err, or else an error if got differs from want.
func Expect[T comparable](got, want T, err error) error {
	if err == nil && got != want {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return err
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
