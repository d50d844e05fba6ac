// Package cluster runs durable keyed actors across processes. Each key has one owner and
// a state that is kept in a [Store], and an answer leaves once the changes before it are
// durable. docs/cluster.md is its manual.
//
// [Keyed] starts a service, [Join] makes it a node, and [Lookup] finds it from elsewhere.
// Handlers may call [Remind] and [Delete]. Packages bolt and postgres have the stores.
//
// The store alone decides who owns what. Keys hash to 256 shards, and a shard's row
// names a node. A node has a row too, on which each of its commits and reads depends, and
// a peer must delete that row before it takes the node's shards. So clocks, time-outs and
// what callers believe affect only availability.
//
// # Files
//
// What is stored:
//
//	store.go format.go record.go    the interface, the rows, and a key's record with its receipts
//
// On a key's actor:
//
//	keyed.go key.go                 the service; loading a key, and taking its calls
//	turn.go call.go remind.go       saving or undoing a turn; later answers and streams; reminders
//
// On a node:
//
//	join.go scheduler.go report.go  the member, which restarts the node and fires reminders
//	node.go batch.go fence.go       group commit, and the gate for answers
//	ownership.go table.go lease.go  evicting, placing shards, and handing them over
//
// For a caller that knows only one node:
//
//	forward.go origin.go            passing its calls on to their owners; who made them
//
// At a caller:
//
//	lookup.go router.go delivery.go the target, and the attempts of one call
//	routing.go watch.go             the shard map, and how it spreads
//	sends.go encoded.go header.go   sends; what travels with a call
package cluster
