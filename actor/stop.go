package actor

import "fmt"

// This file holds the keeper's rules for stopping. A node goes down in steps: its
// loop returns, its children end, its clean-up runs, and settle says what next.

// halt gives n an order.
func (k *keeper) halt(n *node, o order) {
	if o == pause && n.spec.Restart == Temporary {
		o = stop
	}
	if n.state == ended || n.order >= o {
		return
	}
	if o == drain && n.order == carryOn && n.life != nil && n.life.parked == nil {
		n.drained = true
	}
	n.order = o
	if o == stop || o == drain && !n.manual {
		refuse(n)
	}
	if n.state == Restarting {
		if disarm(&n.timer); o == pause {
			return
		}
	}
	if n.state = Stopping; n.life != nil {
		k.signal(n, o)
	}
	if n.life == nil || n.life.parked != nil {
		k.dismiss(n)
	}
}

// haltUnattended is halt when no caller's context bounds the drain.
func (k *keeper) haltUnattended(n *node, o order) {
	k.halt(n, o)
	k.limitDrain(n)
}

func (k *keeper) limitDrain(n *node) {
	if n.limit == nil && n.state != ended {
		k.arm(&n.limit, defaultDrainLimit, func() { k.abort(n) })
	}
}

// abort stops all of a subtree at once, and returns the actors still running.
func (k *keeper) abort(n *node) (running []string) {
	if n.life != nil {
		running = append(running, n.path)
	}
	k.halt(n, stop)
	for c := range n.children() {
		running = append(running, k.abort(c)...)
	}
	return running
}

func refuse(n *node) {
	if !isClosed(n.closing) {
		close(n.closing)
	}
}

func (k *keeper) signal(n *node, o order) {
	if n.life.parked != nil {
		return
	}
	offer(n.life.signals, o)
	n.box.wake()
	n.rouse()
	if o != drain || n.ownLoop && !n.manual {
		n.life.cancel()
	}
	if o != drain {
		k.armStopTimeout(n)
	}
}

func (k *keeper) armStopTimeout(n *node) {
	if n.timer != nil || n.spec.StopTimeout < 0 {
		return
	}
	k.arm(&n.timer, n.spec.StopTimeout, func() {
		k.record(Event{Kind: Stuck, Path: n.path, Err: &StuckError{Paths: []string{n.path}}})
		n.life, n.stuck = nil, append(n.stuck, n.path)
		// Its goroutine may wake, so no second one may start on its mailbox.
		wanted := n.order <= pause && n.restartable()
		n.order = stop
		refuse(n)
		k.dismiss(n)
		if wanted && !n.parent.family.dismissed {
			k.escalate(n.parent, fmt.Errorf("%s cannot restart: it did not stop in %v", n.path, n.spec.StopTimeout))
		}
	})
}

// park ends n's children while its goroutine waits to run its clean-up.
func (k *keeper) park(n *node, life *Scope, e ending, childless chan struct{}) {
	if n.life != life {
		close(childless)
		return
	}
	life.parked = childless
	k.leftLoop(n, e)
}

func (k *keeper) exited(n *node, life *Scope, e ending) {
	if n.life != life {
		return
	}
	if n.life = nil; life.parked == nil {
		k.leftLoop(n, e)
		return
	}
	disarm(&n.timer)
	k.touch(n)
}

func (k *keeper) leftLoop(n *node, e ending) {
	disarm(&n.timer)
	if e.cause != nil {
		n.ending = e
		k.record(Event{Kind: Crashed, Path: n.path, Err: e.cause})
	}
	n.state = Stopping
	k.dismiss(n)
	if n.cause != nil {
		return
	}
	if n.order == carryOn && n.spec.Restart != Permanent { // no later order may bring it back
		n.order, n.drained = drain, true
	}
	if n.drained {
		refuse(n) // or its children could wait for room while it waits for them
	}
}

// dismiss plans to take down all of n's children. A supervisor's wait to see
// whether it restarts; an actor's end, since its init spawns new ones.
func (k *keeper) dismiss(n *node) {
	k.touch(n)
	f := n.family
	if f == nil {
		return
	}
	o := n.order
	switch {
	case n.box == nil:
		o = max(o, pause)
	case n.cause != nil || o == pause:
		o = stop
	case o == carryOn:
		o = drain
		k.limitDrain(n)
	}
	f.replan(o)
	f.dismissed = true
	for c := range n.children() {
		f.toStop = append(f.toStop, c)
		k.unpause(c)
	}
}

// unpause restarts a child whose group restart was overtaken by a drain. One
// with a timer has its own restart coming.
func (k *keeper) unpause(n *node) {
	if n.state == Restarting && n.timer == nil && n.parent.family.draining() {
		k.restart(n)
	}
}
