// Package cluster measures durable keyed actors: their rates on each store, how soon keys
// return after a fault, and what a large store costs. It needs Unix, and leaves out the
// workloads on PostgreSQL where that is not installed.
package cluster
