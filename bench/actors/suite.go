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
	return []harness.Target{harness.Faster(times, against)}
}

func suite() []harness.Workload {
	plain := []library{stagecoachLibrary, protoLibrary, channelLibrary}
	// A typed method stands beside Proto.Actor's plain actor.
	service, key := []library{serviceLibrary, protoLibrary}, []library{keyLibrary, protoLibrary}
	local := func(name, about string, work localWorkload, libraries []library, times float64, more ...harness.Target) harness.Workload {
		return harness.Workload{
			Name: name, About: about, Columns: localColumns,
			Entries: localEntries(work, libraries...), Targets: append(faster(times, protoActor), more...),
		}
	}
	noAllocs := harness.Target{Metric: localAllocs, Bound: 0.001} // this leaves room for the ask that ends each batch
	return []harness.Workload{
		local("send", "one sender to one actor", sendInPairs(1), plain, 1.5, noAllocs),
		local("send8", "8 senders to 8 actors, in pairs", sendInPairs(8), plain, 1.5),
		local("ask", "one caller asks one actor", ask, plain, 5),
		local("service-send", "Method.Send to a service actor in this process", sendInPairs(1), service, 1),
		local("key-send", "Method.Send to one key in this process", sendInPairs(1), key, 0.7),
		local("service-call", "Method.Call to a service actor in this process", ask, service, 3),
		local("key-call", "Method.Call to one key in this process", ask, key, 2.5),
		local("pingpong", "messages between two actors", passAround(2), plain, 10),
		local("ring", "hops around a ring of 1,000 actors", passAround(1000), plain, 10),
		local("spawn", "spawn an actor, stop it and wait for its end", spawnAndStop, plain, 1),
		{
			Name: "idle", About: "20,000 actors, idle for 10 times -time (5 s) after one message; live heap and stacks",
			Columns: []harness.Metric{actorMemory},
			Entries: localEntries(idleActors, plain...), Targets: []harness.Target{{Metric: actorMemory, Bound: 3500}},
		},
		{
			Name: "remote-send", About: "one-way sends to a service actor, counted when handled", Columns: remoteColumns,
			Entries: remoteEntries(remoteSends), Targets: faster(2, protoActor),
		},
		{
			Name: "remote-call", About: "64 callers of one service actor", Columns: harness.CallColumns,
			Entries: remoteEntries(remoteCalls), Targets: faster(2.5, protoActor),
		},
		{
			Name: "keys", About: "a million keys, each used once",
			Columns: []harness.Metric{harness.Rate, heapBefore, heapAfter, keptPerKey},
			// A leak costs a word or more for each key. The runtime's own free lists cost less.
			Entries: []harness.Entry{{Peer: harness.Subject, Run: retiredKeys}}, Targets: []harness.Target{{Metric: keptPerKey, Bound: 4}},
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
