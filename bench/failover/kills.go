package failover

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

var (
	kills   = harness.Gain("kills", "kills")
	made    = harness.Gain("calls", "calls")
	failed  = harness.Cost("failed_calls", "failed calls")
	longest = harness.Cost("longest_call_ms", "longest call ms")
)

func killWorkload() harness.Workload {
	return harness.Workload{
		Name:    "kills",
		About:   "64 callers make idempotent calls; again and again a third provider joins and gets calls, and the oldest gets SIGKILL",
		Columns: []harness.Metric{kills, made, failed, longest},
		Targets: []harness.Target{{Metric: failed, Bound: 0}, {Metric: longest, Bound: 100}},
		Entries: []harness.Entry{entry(harness.Subject, func(r *harness.Round, url string) error {
			return underLoad(r, url, conn.ClientConfig{}, func(f *fleet) error {
				for i := range r.Count(100) {
					if err := f.grow(); err != nil {
						return err
					}
					f.servers[i].Kill()
					r.Set(kills, float64(i+1))
				}
				return nil
			})
		})},
	}
}

// fleet is the providers of one round, oldest first.
type fleet struct {
	round   *harness.Round
	url     string
	proxy   dispatch.Target
	servers []*harness.Server
	pids    []int
}

// grow starts a provider, and returns when the proxy has sent it a call.
func (f *fleet) grow() error {
	server, err := f.round.StartServer(f.url)
	if err != nil {
		return err
	}
	f.servers = append(f.servers, server)
	return harness.Call(func(ctx context.Context) error {
		for {
			id, err := pid.Call(ctx, f.proxy, 0)
			if err != nil || !slices.Contains(f.pids, id) {
				f.pids = append(f.pids, id)
				return err
			}
		}
	}).Once()
}

// underLoad runs trouble while callers use two providers, and records how they fared.
// One failed call fails the round, so that no median can hide it.
func underLoad(r *harness.Round, url string, client conn.ClientConfig, trouble func(*fleet) error) error {
	proxy, err := lookup(url, client)
	if err != nil {
		return err
	}
	f := &fleet{round: r, url: url, proxy: proxy}
	for range 2 {
		if err := f.grow(); err != nil {
			return err
		}
	}

	var (
		wg              sync.WaitGroup
		stop            atomic.Bool
		calls, failures atomic.Int64
		failure         atomic.Pointer[error]
		worst           = make([]time.Duration, callers)
	)
	for i, call := range echoes(proxy) {
		wg.Go(func() {
			for !stop.Load() {
				start := time.Now()
				if err := call.Once(); err != nil {
					failures.Add(1)
					failure.Store(new(err))
				}
				worst[i] = max(worst[i], time.Since(start))
				calls.Add(1)
			}
		})
	}
	err = trouble(f)
	stop.Store(true)
	wg.Wait()

	r.Set(made, float64(calls.Load()))
	r.Set(failed, float64(failures.Load()))
	r.Set(longest, millis(slices.Max(worst)))
	if failures.Load() > 0 {
		return fmt.Errorf("%d of %d calls failed, such as with: %w", failures.Load(), calls.Load(), *failure.Load())
	}
	return err
}
