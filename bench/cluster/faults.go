//go:build unix

package cluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stagecoach/stagecoach/bench/harness"
)

var (
	made    = harness.Gain("calls", "calls")
	failed  = harness.Cost("failed_calls", "failed calls")
	longest = harness.Cost("longest_call_ms", "longest call ms")
)

// settle is long enough for a new node to get its shards.
const settle = 600 * time.Millisecond

// fleet is the nodes of one round.
type fleet struct {
	round *harness.Round
	url   string
	nodes []*harness.Server
}

func (f *fleet) grow() error {
	node, err := f.round.StartServer(f.url)
	f.nodes = append(f.nodes, node)
	return err
}

func faultWorkloads() []harness.Workload {
	workload := func(name, about string, m method, limit float64, trouble func(*fleet) error) harness.Workload {
		return harness.Workload{
			Name:    name,
			About:   "64 callers change 1,000 keys on three nodes and PostgreSQL; " + about,
			Columns: []harness.Metric{made, failed, longest},
			Targets: []harness.Target{{Metric: failed, Bound: 0}, {Metric: longest, Bound: limit}},
			Entries: []harness.Entry{onPostgres.entry(harness.Subject, serveNode, func(r *harness.Round, url string) error {
				return underLoad(&fleet{round: r, url: url}, m, trouble)
			})},
		}
	}
	return []harness.Workload{
		workload("node-kill", "the calls are AtMostOnce, and a node gets SIGKILL", depositOnce, 250, func(f *fleet) error {
			f.nodes[0].Kill()
			return nil
		}),
		workload("node-freeze", "the calls are AtMostOnce, and a node gets SIGSTOP", depositOnce, 2000, func(f *fleet) error {
			return syscall.Kill(f.nodes[0].Pid(), syscall.SIGSTOP)
		}),
		workload("rolling-restart", "the calls are never repeated, and each node in turn is replaced", deposit, 100, replaceAll),
	}
}

func replaceAll(f *fleet) error {
	for _, node := range slices.Clone(f.nodes) {
		if err := syscall.Kill(node.Pid(), syscall.SIGTERM); err != nil {
			return err
		}
		if err := awaitRefusal(node.Addr); err != nil {
			return err
		}
		if err := f.grow(); err != nil {
			return err
		}
		time.Sleep(settle)
	}
	return nil
}

func awaitRefusal(address string) error {
	for range 1000 {
		c, err := net.Dial("tcp", address)
		if err != nil {
			return nil
		}
		c.Close()
		time.Sleep(20 * time.Millisecond)
	}
	return errors.New("a node did not leave")
}

// underLoad records how the callers fared. The round fails unless the accounts hold
// exactly what was acknowledged.
func underLoad(f *fleet, m method, trouble func(*fleet) error) error {
	for range 3 {
		if err := f.grow(); err != nil {
			return err
		}
	}
	time.Sleep(settle)
	target, err := lookup(f.nodes[0].Addr)
	if err != nil {
		return err
	}
	keys, err := openAccounts(target, f.round.Count(1000))
	if err != nil {
		return err
	}

	var stop atomic.Bool
	var calls, failures, held atomic.Int64
	worst := make([]time.Duration, callers)
	err = harness.Parallel(callers+1, func(i int) error {
		if i == callers {
			defer stop.Store(true)
			time.Sleep(100*time.Millisecond + rand.N(250*time.Millisecond)) // any phase of the nodes' beats
			defer time.Sleep(settle)
			return trouble(f)
		}
		call := harness.Call(func(ctx context.Context) error {
			_, err := m.Call(ctx, keys[rand.IntN(len(keys))], struct{}{})
			return err
		})
		for !stop.Load() {
			start := time.Now()
			if call.Once() != nil {
				failures.Add(1)
			}
			worst[i] = max(worst[i], time.Since(start))
			calls.Add(1)
		}
		return nil
	})
	f.round.Set(made, float64(calls.Load()))
	f.round.Set(failed, float64(failures.Load()))
	f.round.Set(longest, millis(slices.Max(worst)))

	err = errors.Join(err, harness.Parallel(len(keys), func(i int) error {
		cents, err := balance.Call(context.Background(), keys[i], struct{}{})
		held.Add(int64(cents) - 1)
		return err
	}))
	if err == nil && (failures.Load() > 0 || held.Load() != calls.Load()) {
		return fmt.Errorf("%d of %d calls failed, and the accounts hold %d", failures.Load(), calls.Load(), held.Load())
	}
	return err
}
