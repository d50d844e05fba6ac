package actor

import (
	"cmp"
	"fmt"
	"time"
)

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

func (n *node) restartable() bool { return n.firstStart == nil && n.spec.Restart != Temporary }

// settle decides the fate of a node that is down, with all its children.
func (k *keeper) settle(n *node) {
	if n.cause != nil {
		n.lastCrash = n.cause
	}
	if n.order < drain {
		disarm(&n.limit)
	}
	restartable := n.restartable()
	switch {
	case n.order == drain && restartable && k.resumeDrain(n):
	case n.order >= drain:
		k.end(n)
	case restartable && n.order == pause:
		n.state = Restarting
		k.release(n)
		k.unpause(n)
	case restartable && (n.cause != nil || n.spec.Restart == Permanent):
		k.revive(n)
	default:
		k.halt(n, stop)
	}
}

// resumeDrain restarts an actor that went down with accepted messages left.
func (k *keeper) resumeDrain(n *node) bool {
	if n.box == nil || n.box.depth() == 0 || n.drained && (n.cause == nil || n.failedStart) {
		return false
	}
	if _, ok := n.budget.spend(n.parent.spec.Children, time.Now(), false); !ok {
		return false
	}
	n.restarts++
	k.start(n)
	n.state, n.drained = Stopping, true
	k.signal(n, drain)
	return true
}

// end sweeps n's mailbox, off the keeper because a Parcel runs code, and then
// takes n out of the tree.
func (k *keeper) end(n *node) {
	refuse(n)
	if n.box == nil || n.box.depth() == 0 {
		k.remove(n)
		return
	}
	n.sweeping = true
	go func() {
		defer k.do(func() { k.remove(n) })
		n.sweep()
	}()
}

func (k *keeper) remove(n *node) {
	p := n.parent
	n.state, n.err, n.init = ended, n.finalError(), nil
	disarm(&n.limit)
	k.record(Event{Kind: Stopped, Path: n.path, Err: n.err})
	if p == nil {
		return // the journal closes the root's done, after the last event
	}
	k.release(n)
	p.family.remove(n)
	if close(n.done); n.box != nil && n.box.depth() > 0 {
		go n.sweep()
	}

	if n.firstStart != nil {
		offer(n.firstStart, cmp.Or(n.err, n.stopped()))
	}
	if p.family.dismissed {
		p.stuck = append(p.stuck, n.stuck...)
	}
	switch {
	case !n.spec.Significant || n.firstStart != nil:
	case p.family.dismissed && (p.box != nil || p.order >= drain): // p spawns it anew, or ends anyway
	case n.err == nil:
		k.haltUnattended(p, drain)
	default:
		p.cause = cmp.Or(p.cause, fmt.Errorf("%s ended: %w", n.path, n.err))
		k.halt(p, stop)
	}
}

func (n *node) finalError() error {
	switch {
	case len(n.stuck) > 0 && n.cause != nil:
		return fmt.Errorf("%w; %w", n.cause, &StuckError{Paths: n.stuck})
	case len(n.stuck) > 0:
		return &StuckError{Paths: n.stuck}
	case n.cause != nil:
		return n.cause
	}
	for p := n.parent; p != nil; p = p.parent {
		if p.cause != nil {
			return fmt.Errorf("%s failed: %w", p.path, p.cause)
		}
	}
	return nil
}
