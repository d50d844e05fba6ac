//go:build unix

package cluster

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/registry/cluster"
)

var (
	startTime = harness.Cost("start_ms", "start ms")
	nodeHeap  = harness.Cost("node_memory_mb", "node MB")
)

func largeWorkload(d database) harness.Workload {
	const empty = "an empty store"
	return harness.Workload{
		Name:    "large-" + d.name,
		About:   "a node starts on a million keys and 100,000 reminders, and 1,000 keys are used",
		Columns: []harness.Metric{startTime, nodeHeap},
		Targets: []harness.Target{{Metric: startTime, Bound: 2, Against: empty}, {Metric: nodeHeap, Bound: 1.2, Against: empty}},
		Entries: []harness.Entry{
			d.entry(harness.Subject, serveNode, func(r *harness.Round, location string) error { return startOn(r, location, r.Count(1_000_000)) }),
			d.entry(empty, serveNode, func(r *harness.Round, location string) error { return startOn(r, location, 0) }),
		},
	}
}

// startOn times a node from the start of its process to its first answer.
func startOn(r *harness.Round, location string, keys int) error {
	if err := fill(location, keys); err != nil {
		return err
	}
	began := time.Now()
	server, err := r.StartServer(location)
	if err != nil {
		return err
	}
	target, err := lookup(server.Endpoint)
	if err != nil {
		return err
	}
	if _, err := openAccounts(target, 1); err != nil {
		return err
	}
	r.Set(startTime, harness.Millis(time.Since(began)))

	if _, err := openAccounts(target, r.Count(1000)); err != nil {
		return err
	}
	time.Sleep(r.Time) // for the node to look at every shard's reminders
	memory, err := server.Memory()
	r.Set(nodeHeap, float64(memory.Total())/1e6)
	return err
}

// fill writes rows of the stored format, since a million calls would take too long. The
// keys are never called, so their hashes are simply spread evenly. Every tenth key has a
// reminder for next year.
func fill(location string, keys int) (err error) {
	ctx := context.Background()
	sys := actor.NewSystem(actor.Config{})
	defer func() { err = errors.Join(err, sys.Shutdown(ctx)) }()
	store, err := openStore(sys, location)
	if err != nil {
		return err
	}
	record := encode(map[string]any{"state": encode(account{Cents: 1, Notes: make([]byte, 175)})})
	at := time.Now().AddDate(1, 0, 0).UnixMicro()
	var writes []cluster.Write
	for i := range keys {
		key, hash := fmt.Sprint("stored ", i), math.MaxUint64/uint64(keys)*uint64(i)
		writes = append(writes, cluster.Write{Key: fmt.Sprintf("Accounts/key/%016x/%s", hash, key), Value: record})
		if i%10 == 0 {
			due := map[string]any{"key": key, "reminder": map[string]any{"id": i + 1, "name": "interest", "at": at, "method": "Accounts/1/deposit"}}
			writes = append(writes, cluster.Write{Key: fmt.Sprintf("Accounts/due/%02x/%016x/%016x", hash>>56, at, i+1), Value: encode(due)})
		}
		if len(writes) >= 10_000 || i == keys-1 {
			if err := store.Commit(ctx, writes); err != nil {
				return err
			}
			writes = nil
		}
	}
	return nil
}

func encode(v any) []byte {
	value, err := cbor.Marshal(v)
	if err != nil {
		panic(err)
	}
	return value
}
