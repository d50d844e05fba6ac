package actor

import "time"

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
	// Busy is how long, at least, the actor has been on one message; see Survey.
	Busy time.Duration
	// Attached is what Attach was given. It is nil while an actor is outside its
	// loop, where it may be waiting for a stuck child and would answer nothing.
	Attached any
}

// Snapshot describes the tree. It waits for no actor, so it works while one is
// stuck. Once the system has ended, only DeadLetters is set.
func (s *System) Snapshot() Snapshot { return s.node.keeper.snapshot(false) }

// Survey is Snapshot for the system that member is in. It also asks the actors
// made by Spawn to check in before their next message, and later snapshots report
// those that have not as Busy. To ask an actor with an empty mailbox it must wake
// it, which takes a mailbox slot as a timer does, so it leaves out mailboxes of one
// slot, and in a large system asks a different few thousand each time.
// It panics if member is nil.
func Survey(member Parent) Snapshot {
	n, _ := placeOf(member)
	if n == nil {
		panic(errNoParent)
	}
	return n.keeper.snapshot(true)
}

// Attach makes snapshots carry v with the member, so that a tool can find what the
// member stands for, such as a service or a server.
func Attach(member Handle, v any) {
	n := member.node
	n.keeper.do(func() { n.attached = v })
}

// maxWakes is about how many idle actors one survey wakes.
const maxWakes = 4096

// probe is a carryOn order that an actor has yet to take. The actor looks for
// orders before each message anyway, so probes add nothing to that path.
type probe struct {
	sent   time.Time
	nudged bool // a nudge is in the mailbox
	halted bool // the order is to stop, and a snapshot first saw it then
}

func (k *keeper) snapshot(survey bool) Snapshot {
	snap := query(k, func() Snapshot {
		size := k.root.size()
		c := census{list: make([]Info, 0, size), now: time.Now()}
		if survey {
			k.surveys++
			c.stride, c.offset = size/maxWakes+1, k.surveys
		}
		c.visit(k.root, 0)
		return Snapshot{c.list, k.dead}
	})
	if snap.Actors == nil && isClosed(k.root.done) {
		snap.DeadLetters = k.dead
	}
	return snap
}

func (n *node) size() int {
	size := 1
	for c := range n.children() {
		size += c.size()
	}
	return size
}

// census is one walk of the tree, on the keeper.
type census struct {
	list           []Info
	now            time.Time
	stride, offset int // which idle actors to wake; a stride of 0 sends no probe
}

func (c *census) visit(n *node, depth int) {
	info := Info{Path: n.path, Depth: depth, Spec: n.spec, State: n.state, Restarts: n.restarts, LastCrash: n.lastCrash}
	inLoop := n.state != Starting && n.life != nil && n.life.parked == nil
	if n.box == nil || inLoop {
		info.Attached = n.attached
	}
	if n.box != nil {
		info.Actor, info.Mailbox = true, n.box.depth()
		if n.state == Running && !n.ownLoop {
			c.examine(n, &info)
		} else if inLoop && (n.order == stop || n.order == pause) {
			if p := n.life.probe; p == nil || !p.halted {
				n.life.probe = &probe{sent: c.now, halted: true}
			}
			info.Busy = c.now.Sub(n.life.probe.sent)
		}
	}
	c.list = append(c.list, info)
	for child := range n.children() {
		c.visit(child, depth+1)
	}
}

func (c *census) examine(n *node, info *Info) {
	s := n.life
	if s.probe != nil && len(s.signals) > 0 {
		if info.Busy = c.now.Sub(s.probe.sent); s.probe.nudged {
			info.Mailbox = max(info.Mailbox-1, 0)
		}
		return
	}
	s.probe = nil
	empty := info.Mailbox == 0
	if c.stride == 0 || len(s.signals) > 0 || empty && (n.spec.Mailbox == 1 || (len(c.list)+c.offset)%c.stride != 0) {
		return
	}
	s.probe = &probe{sent: c.now, nudged: empty}
	if s.signals <- carryOn; empty {
		n.box.wake()
	}
}
