package actor

import (
	"time"

	"github.com/stagecoach/stagecoach/internal/chans"
)

// idleCheckPeriod is how often an actor made by Spawn is asked whether it has had
// anything to do. It hibernates at the first no, so after two periods at most.
const idleCheckPeriod = 2 * time.Second

// Hibernate makes a Loop do without a goroutine, and so without a stack, whenever
// its mailbox is empty. While it is on, Next returns false in place of waiting. The
// loop then returns nil, and is called again for the next message, timer or stop,
// with its state, children and tasks as they were. Other actors ignore it: they
// hibernate by themselves after a few idle seconds.
func (s *Scope) Hibernate(on bool) {
	if s.node.ownLoop {
		s.hibernation.wanted = on
	}
}

// Hibernating reports whether Next returned false only to hibernate, and not
// because the actor is ending.
func (s *Scope) Hibernating() bool { return s.hibernation.returning }

// hibernation passes an incarnation from one goroutine to the next.
//
// The actor announces itself in its node, and then looks at its mailbox and its
// commands once more. A sender fills one of those, and then looks for an
// announcement. So one of the two sees the other. If both do, the sender has
// started a goroutine too many, and handover tells it so.
type hibernation struct {
	handover chan bool // to the next goroutine: whether it is to take over

	// Only the actor touches these.
	idleCheck *time.Timer // of an actor made by Spawn, while it is awake
	lastTaken uint64      // what it had taken by the last check
	wanted    bool
	announced bool
	returning bool // the loop is returning only to hibernate
}

func (h *hibernation) announce(in *incarnation) {
	if h.handover == nil {
		h.handover = make(chan bool, 1)
	}
	h.announced = true
	in.node.hibernating <- in
}

// withdraw undoes announce.
func (h *hibernation) withdraw(n *node) {
	h.announced, h.returning = false, false
	if _, unseen := chans.Poll(n.hibernating); !unseen {
		h.handover <- false
	}
}

// commit is the last act of a goroutine.
func (h *hibernation) commit() {
	h.announced, h.returning = false, false
	h.handover <- true
}

// stayAwake starts the idle checks of an actor made by Spawn.
func (h *hibernation) stayAwake(in *incarnation) {
	h.wanted, h.lastTaken = false, in.taken
	h.idleCheck = time.AfterFunc(idleCheckPeriod, func() {
		in.node.loop.do(func(*tree) { in.node.probe(in, checkIdle) })
	})
}

func (h *hibernation) checkIdle(taken uint64) {
	if taken == h.lastTaken {
		h.wanted, h.idleCheck = true, nil
		return
	}
	h.lastTaken = taken
	h.idleCheck.Reset(idleCheckPeriod)
}

// wake follows whatever is put in the mailbox.
func (n *node) wake() {
	select {
	case in := <-n.hibernating:
		go in.resume()
	default:
	}
}

// interrupt follows each command. It reports whether that took a mailbox slot.
func (n *node) interrupt() (borrowed bool) {
	if !n.exactMailbox {
		borrowed = n.box.interrupt()
	}
	n.wake()
	return borrowed
}

func (in *incarnation) resume() {
	if takeOver := <-in.hibernation.handover; !takeOver {
		return
	}
	in.label()
	defer in.loopReturned(true, false)
	protect(in.runLoop, in.panicked)
}
