package actor

import (
	"fmt"

	"github.com/stagecoach/stagecoach/internal/chans"
)

// This file holds the rules for stopping. A node goes down in steps: its loop
// returns, its children end, its clean-up runs, and restartOrEnd says what next.

// halt tells n to go down.
func (t *tree) halt(n *node, c command) {
	if c == pause && n.spec.Restart == Temporary {
		c = stop
	}
	if n.state == ended || n.command >= c {
		return
	}
	if c == drain && n.command == noCommand && n.inLoop() {
		n.drained = true
	}
	n.command = c
	if c == stop || c == drain && !n.ownShutdown {
		n.closeMailbox()
	}
	if n.state == Restarting {
		t.clock.clear(&n.alarm)
		if c == pause {
			return
		}
	}
	n.state = Stopping
	if n.inLoop() {
		t.signal(n, c)
	} else {
		t.stopChildren(n)
	}
	if n.overdue && n.current != nil {
		t.armStopTimeout(n)
	}
}

// haltUnattended is halt when no caller's context bounds the drain.
func (t *tree) haltUnattended(n *node, c command) {
	t.halt(n, c)
	t.limitDrain(n)
}

func (t *tree) limitDrain(n *node) {
	if n.drainLimit == nil && n.state != ended {
		t.clock.set(&n.drainLimit, defaultDrainLimit, func() { t.abort(n) })
	}
}

// abort stops all of a subtree at once, and returns the actors still running.
func (t *tree) abort(n *node) (running []string) {
	if n.current != nil {
		running = append(running, n.path)
	}
	t.halt(n, stop)
	for child := range n.children.all() {
		running = append(running, t.abort(child)...)
	}
	return running
}

// inLoop reports whether n is an actor that is in its init or its loop.
func (n *node) inLoop() bool { return n.current != nil && !n.current.leftLoop() }

// signal passes a command to n's running incarnation.
func (t *tree) signal(n *node, c command) {
	if !n.inLoop() {
		return
	}
	chans.Offer(n.current.commands, c)
	n.interrupt()
	if c != drain || n.ownLoop && !n.ownShutdown {
		n.current.cancel()
	}
	if c != drain {
		t.armStopTimeout(n)
	}
}

func (t *tree) armStopTimeout(n *node) {
	if n.alarm == nil && n.spec.StopTimeout >= 0 {
		t.clock.set(&n.alarm, n.spec.StopTimeout, func() { t.stopTimedOut(n) })
	}
}

// stopTimedOut deals with a stuck actor. Its goroutine may yet go on, so no second
// one may start on its mailbox: it is abandoned, or else waited for without limit.
func (t *tree) stopTimedOut(n *node) {
	p := n.parent
	t.loop.log.record(Event{Kind: Stuck, Path: n.path, Err: &StuckError{Paths: []string{n.path}}})
	wantsRestart := n.command <= pause && n.restartable() && !p.children.parentDown
	if wantsRestart && p.neverGivesUp() && !p.spec.Children.Strategy.restartsSiblings() {
		n.overdue = true
		return
	}
	n.current = nil
	n.addStuck(n.path)
	n.command = stop
	n.closeMailbox()
	t.stopChildren(n)
	if wantsRestart && !p.neverGivesUp() {
		t.escalate(p, fmt.Errorf("%s cannot restart: it did not stop in %v", n.path, n.spec.StopTimeout))
	}
}

// beforeCleanUp ends n's children while its goroutine waits to run its clean-up.
func (t *tree) beforeCleanUp(n *node, in *incarnation, o outcome, childless chan struct{}) {
	if n.current != in {
		close(childless)
		return
	}
	in.childless = childless
	t.loopReturned(n, o)
}

func (t *tree) exited(n *node, in *incarnation, o outcome) {
	if n.current != in {
		return
	}
	n.current = nil
	t.clock.clear(&in.idleCheck)
	if !in.leftLoop() {
		t.loopReturned(n, o)
		return
	}
	t.clock.clear(&n.alarm)
	t.touch(n)
}

func (t *tree) loopReturned(n *node, o outcome) {
	t.clock.clear(&n.alarm)
	n.overdue = false
	if o.cause != nil {
		n.outcome = o
		t.crashes.add(n, o.cause)
		t.loop.log.record(Event{Kind: Crashed, Path: n.path, Err: o.cause})
	}
	n.state = Stopping
	t.stopChildren(n)
	if n.cause != nil {
		return
	}
	if n.command == noCommand && n.spec.Restart != Permanent { // no later command may bring it back
		n.command, n.drained = drain, true
	}
	if n.drained {
		n.closeMailbox() // or its children could wait for room while it waits for them
	}
}

// stopChildren plans to take down all of n's children. A supervisor's wait to see
// whether it restarts; an actor's end, since its init spawns new ones.
func (t *tree) stopChildren(n *node) {
	t.touch(n)
	set := n.children
	if set == nil {
		return
	}
	c := n.command
	switch {
	case n.box == nil:
		c = max(c, pause)
	case n.cause != nil || c == pause:
		c = stop
	case c == noCommand:
		c = drain
		t.limitDrain(n)
	}
	set.replan(c, &t.clock)
	set.parentDown = true
	for child := range set.all() {
		set.toStop = append(set.toStop, child)
		t.unpause(child)
	}
}

// unpause restarts a child whose group restart was overtaken by a drain. One
// with an alarm has its own restart coming.
func (t *tree) unpause(n *node) {
	if n.state == Restarting && n.alarm == nil && n.parent.children.draining() {
		t.restart(n)
	}
}
