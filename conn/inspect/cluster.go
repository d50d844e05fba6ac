package inspect

import "time"

// Cluster is a cluster as one of its nodes sees it. A node adds it to snapshots by
// giving actor.Attach a func(context.Context) (Cluster, error), which must not wait
// for a store or for user code.
type Cluster struct {
	Path, Name string
	Node       string // the name of this one
	Nodes      []Node
	// Shards counts them all, and Owned those of this node.
	Shards, Owned, Moving, Unowned int
	// These counts are this node's, and only grow.
	Moves, Commits, FailedCommits uint64
	CommitTime                    time.Duration // the sum over Commits
	DueReminders                  int
	ReminderDelay                 time.Duration // of the one that is most overdue
	// Trouble says why this node cannot serve, and is empty if it can.
	Trouble string `json:",omitempty"`
}

// Node is one node of a cluster.
type Node struct {
	Name, Addr string
	State      string // "up" or "leaving"
	Version    int
	Shards     int
}
