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
			Columns: harness.FaultColumns,
			Targets: []harness.Target{{Metric: harness.FailedCalls}, {Metric: harness.LongestCall, Bound: limit}},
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
	target, err := lookup(f.nodes[0].Endpoint)
	if err != nil {
		return err
	}
	keys, err := openAccounts(target, f.round.Count(1000))
	if err != nil {
		return err
	}

	err = f.round.CallsDuring(callersOf(m, keys), func() error {
		time.Sleep(100*time.Millisecond + rand.N(250*time.Millisecond)) // any phase of the nodes' beats
		defer time.Sleep(settle)
		return trouble(f)
	})
	if err != nil {
		return err
	}

	var held atomic.Int64
	err = harness.Parallel(len(keys), func(i int) error {
		cents, err := balance.Call(context.Background(), keys[i], struct{}{})
		held.Add(int64(cents) - 1) // the first deposit opened the account
		return err
	})
	if calls := int64(f.round.Get(harness.CallCount)); err == nil && held.Load() != calls {
		return fmt.Errorf("%d deposits were acknowledged, and the accounts hold %d", calls, held.Load())
	}
	return err
}
