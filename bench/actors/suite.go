// Package actors holds the actors suite: messages within a process and between two,
// the cost of an actor, keyed actors and streams.
package actors

import (
	"github.com/stagecoach/stagecoach/bench/echo"
	"github.com/stagecoach/stagecoach/bench/harness"
)

func init() { harness.Register("actors", suite) }

var (
	localCPU    = harness.Cost(harness.ClientCPU.Key, "CPU µs")
	localAllocs = harness.Cost(harness.ClientAllocs.Key, "allocs")

	localColumns  = []harness.Metric{harness.Rate, localCPU, localAllocs}
	remoteColumns = []harness.Metric{harness.Rate, harness.ClientCPU, harness.ServerCPU, harness.ClientAllocs, harness.ServerAllocs}
)

func faster(times float64, against string) []harness.Target {
	return []harness.Target{{Metric: harness.Rate, Bound: times, Against: against}}
}

func suite() []harness.Workload {
	return []harness.Workload{
		{
			Name: "send", About: "one sender to one actor", Columns: localColumns,
			Entries: localEntries(sendInPairs(1)),
			// The bound leaves room for the ask that ends each batch.
			Targets: append(faster(1.5, protoActor), harness.Target{Metric: localAllocs, Bound: 0.001}),
		},
		{
			Name: "send8", About: "8 senders to 8 actors, in pairs", Columns: localColumns,
			Entries: localEntries(sendInPairs(8)), Targets: faster(1.5, protoActor),
		},
		{
			Name: "ask", About: "one caller asks one actor", Columns: localColumns,
			Entries: localEntries(ask), Targets: faster(5, protoActor),
		},
		{
			Name: "service-send", About: "Method.Send to a service actor in this process", Columns: localColumns,
			Entries: typedEntries(spawnService, sendInPairs(1)), Targets: faster(1, protoActor),
		},
		{
			Name: "key-send", About: "Method.Send to one key in this process", Columns: localColumns,
			Entries: typedEntries(spawnKey, sendInPairs(1)), Targets: faster(0.7, protoActor),
		},
		{
			Name: "service-call", About: "Method.Call to a service actor in this process", Columns: localColumns,
			Entries: typedEntries(spawnService, ask), Targets: faster(3, protoActor),
		},
		{
			Name: "key-call", About: "Method.Call to one key in this process", Columns: localColumns,
			Entries: typedEntries(spawnKey, ask), Targets: faster(2.5, protoActor),
		},
		{
			Name: "pingpong", About: "messages between two actors", Columns: localColumns,
			Entries: localEntries(passAround(2)), Targets: faster(10, protoActor),
		},
		{
			Name: "ring", About: "hops around a ring of 1,000 actors", Columns: localColumns,
			Entries: localEntries(passAround(1000)), Targets: faster(10, protoActor),
		},
		{
			Name: "spawn", About: "spawn an actor, stop it and wait for its end", Columns: localColumns,
			Entries: localEntries(spawnAndStop), Targets: faster(1, protoActor),
		},
		{
			Name: "idle", About: "20,000 actors, idle for 10 times -time (5 s) after one message; live heap and stacks",
			Columns: []harness.Metric{actorMemory},
			Entries: localEntries(idleActors), Targets: []harness.Target{{Metric: actorMemory, Bound: 3500}},
		},
		{
			Name: "remote-send", About: "one-way sends to a service actor, counted when handled", Columns: remoteColumns,
			Entries: remoteEntries(remoteSends), Targets: faster(2, protoActor),
		},
		{
			Name: "remote-call", About: "64 callers of one service actor", Columns: harness.CallColumns,
			Entries: remoteEntries(remoteCalls), Targets: faster(2, protoActor),
		},
		{
			Name: "keys", About: "a million keys, each used once",
			Columns: []harness.Metric{harness.Rate, heapBefore, heapAfter, keptPerKey},
			// A leak costs a word or more for each key. The runtime's own free lists cost less.
			Entries: keyedEntries(), Targets: []harness.Target{{Metric: keptPerKey, Bound: 4}},
		},
		{
			Name: "idle-keys", About: "a million live keys, idle for 10 times -time (5 s) after one call; live heap and stacks",
			Columns: []harness.Metric{harness.Rate, keyMemory},
			Entries: []harness.Entry{{Peer: harness.Subject, Run: idleKeys}}, Targets: []harness.Target{{Metric: keyMemory, Bound: 2500}},
		},
		{
			Name: "stream-64B", About: "one stream from the server, 64 B items", Columns: remoteColumns,
			Entries: streamEntries(64, 50_000), Targets: faster(2, echo.GRPC),
		},
		{
			Name: "stream-64KiB", About: "one stream from the server, 64 KiB items", Columns: remoteColumns,
			Entries: streamEntries(64<<10, 1000), Targets: faster(1, echo.GRPC),
		},
	}
}
