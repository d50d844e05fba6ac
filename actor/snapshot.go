package actor

// State is where a member of the tree is in its life.
type State string

const (
	Starting   State = "starting"
	Running    State = "running"
	Stopping   State = "stopping"
	Restarting State = "restarting" // down, and waiting for its turn or its back-off
	ended      State = "ended"
)

// Snapshot is a system at one instant.
type Snapshot struct {
	// Actors lists each member before its children, and those in start order.
	Actors      []Info
	DeadLetters uint64
}

// Info describes one member of the tree.
type Info struct {
	Path      string
	Depth     int // 0 for the system
	Spec      Spec
	State     State
	Restarts  int
	LastCrash error
	Mailbox   int  // messages waiting
	Actor     bool // false for a supervisor
}

// Snapshot describes the tree. It waits for no actor, so it works while one is
// stuck. Once the system has ended, only DeadLetters is set.
func (s *System) Snapshot() Snapshot {
	k := s.node.keeper
	snap := query(k, func() Snapshot { return Snapshot{k.root.describe(nil, 0), k.dead} })
	if snap.Actors == nil && isClosed(k.root.done) {
		snap.DeadLetters = k.dead
	}
	return snap
}

func (n *node) describe(list []Info, depth int) []Info {
	info := Info{Path: n.path, Depth: depth, Spec: n.spec, State: n.state, Restarts: n.restarts, LastCrash: n.lastCrash}
	if n.box != nil {
		info.Actor, info.Mailbox = true, n.box.depth()
	}
	list = append(list, info)
	for c := range n.children() {
		list = c.describe(list, depth+1)
	}
	return list
}
