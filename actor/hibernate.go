package actor

import "github.com/stagecoach/stagecoach/internal/chans"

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

// hibernation passes an incarnation from one goroutine to the next, through the
// node's hibernating channel. Whoever takes the incarnation from there resumes it.
//
// The actor first puts a nil there, and then looks at its mailbox and its commands
// once more. A sender fills one of those, and then takes from the channel. So either
// the actor finds the message, or the sender takes the nil. Last, the actor puts
// itself in the channel and takes one value back: the nil if no sender has come,
// and otherwise itself, so that it wakes at once.
//
// Only the actor touches the fields.
type hibernation struct {
	lastTaken uint32 // what it had taken by the last idle check
	wanted    bool
	announced bool // it has put the nil
	returning bool // the loop is returning only to hibernate
}

func (h *hibernation) announce(n *node) {
	h.announced = true
	n.hibernating <- nil
}

// withdraw undoes announce, if that was called.
func (h *hibernation) withdraw(n *node) {
	if h.announced {
		h.announced, h.returning = false, false
		chans.Poll(n.hibernating)
	}
}

// commit is the last act of a goroutine.
func (h *hibernation) commit(in *incarnation) {
	h.announced, h.returning = false, false
	in.askers.trim()
	in.node.hibernating <- in
	in.node.wake()
}

// foundWork keeps the goroutine. An actor made by Spawn keeps it until it is idle again.
func (h *hibernation) foundWork(in *incarnation) {
	h.withdraw(in.node)
	if h.wanted && !in.node.ownLoop {
		h.wanted, h.lastTaken = false, in.taken+1
		in.node.loop.do(func(t *tree) { t.scheduleIdleCheck(in) })
	}
}

func (h *hibernation) checkIdle(in *incarnation) {
	idle := in.taken == h.lastTaken
	h.wanted, h.lastTaken = idle, in.taken
	in.node.loop.do(func(t *tree) {
		in.probeAnswered()
		if !idle {
			t.scheduleIdleCheck(in)
		}
	})
}

// wake follows whatever is put in the mailbox.
func (n *node) wake() {
	select {
	case in := <-n.hibernating:
		if in != nil {
			go in.resume()
		}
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
	in.label()
	defer in.loopReturned(true, false)
	protect(in.runLoop, in.panicked)
}
