package actor

import (
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/internal/chans"
)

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
	Crashes     []Crash // the latest 100, newest first
	Started     time.Time
	Err         error // why the system ended, once it has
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
	// Busy is how long, at least, the actor has been on one message; see Survey.
	Busy time.Duration
	// Attached is what Attach was given. It is nil while an actor is outside its
	// loop, where it may be waiting for a stuck child and would answer nothing.
	Attached any
}

// Snapshot describes the tree. It waits for no actor, so it works while one is
// stuck. Once the system has ended, it has no Actors.
func (s *System) Snapshot() Snapshot { return s.node.loop.snapshot(false) }

// Survey is Snapshot for the system that member is in. It also asks the actors
// made by Spawn to check in before their next message, and later snapshots report
// those that have not as Busy. To ask an actor with an empty mailbox it must wake
// it, so in a large system it asks a different few thousand of those each time.
// It panics if member is nil.
func Survey(member Parent) Snapshot {
	n, _ := placeOf(member)
	if n == nil {
		panic(errNoParent)
	}
	return n.loop.snapshot(true)
}

// Attach makes snapshots carry v with the member, so that a tool can find what the
// member stands for, such as a service or a server.
func Attach(member Handle, v any) {
	n := member.node
	n.loop.do(func(*tree) { n.attached = v })
}

// maxWakes is about how many idle actors one survey wakes.
const maxWakes = 4096

func (l *supervisorLoop) snapshot(survey bool) Snapshot {
	snap := query(l, func(t *tree) Snapshot {
		size := l.root.size()
		w := treeWalk{list: make([]Info, 0, size), now: time.Now()}
		if survey {
			t.surveys++
			w.stride, w.offset = size/maxWakes+1, t.surveys
		}
		w.visit(l.root, 0)
		return t.snapshotOf(w.list)
	})
	if snap.Actors == nil && chans.IsClosed(l.root.done) {
		snap = l.final
		snap.Crashes = slices.Clone(snap.Crashes)
	}
	return snap
}

func (t *tree) snapshotOf(actors []Info) Snapshot {
	return Snapshot{Actors: actors, DeadLetters: t.deadLetters, Crashes: slices.Clone(t.crashes), Started: t.startTime, Err: t.loop.root.err}
}

func (n *node) size() int {
	size := 1
	for child := range n.children.all() {
		size += child.size()
	}
	return size
}

// treeWalk builds one snapshot, on the supervisor loop.
type treeWalk struct {
	list           []Info
	now            time.Time
	stride, offset int // which idle actors to wake; a stride of 0 sends no probe
}

func (w *treeWalk) visit(n *node, depth int) {
	info := Info{Path: n.path, Depth: depth, Spec: n.spec, State: n.state}
	if n.failures != nil {
		info.Restarts, info.LastCrash = n.failures.restarts, n.failures.lastCrash
	}
	inLoop := n.state != Starting && n.inLoop()
	if n.box == nil || inLoop {
		info.Attached = n.attached
	}
	if n.box != nil {
		info.Actor, info.Mailbox = true, n.box.depth()
	}
	if inLoop {
		w.examine(n, &info)
	}
	w.list = append(w.list, info)
	for child := range n.children.all() {
		w.visit(child, depth+1)
	}
}

// examine reports how long an actor has left a probe or a stop unanswered, and
// probes it if none is.
func (w *treeWalk) examine(n *node, info *Info) {
	in := n.current
	if in.probes == nil && (n.command == stop || n.command == pause) {
		in.probes = &probes{since: w.now, unanswered: 1}
	}
	if in.probes != nil {
		info.Busy = w.now.Sub(in.probes.since)
		info.Mailbox = max(info.Mailbox-in.probes.slots, 0)
		return
	}
	if w.stride > 0 && !n.ownLoop && (info.Mailbox > 0 || (len(w.list)+w.offset)%w.stride == 0) {
		in.probe(checkIn)
	}
}
