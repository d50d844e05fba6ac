package actor

import (
	"cmp"
	"fmt"
	"time"
)

// This file holds the keeper's rules for a node that is down: it restarts, or ends.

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
