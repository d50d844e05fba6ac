package actor

import (
	"cmp"
	"fmt"
	"time"

	"github.com/stagecoach/stagecoach/internal/chans"
)

// This file holds the rules for a node that is down: it restarts, or ends.

// restartOrEnd decides the fate of a node that is down, with all its children.
func (t *tree) restartOrEnd(n *node) {
	if n.cause != nil {
		n.ensureFailures().lastCrash = n.cause
	}
	if n.command < drain {
		t.clock.clear(&n.drainLimit)
	}
	restartable := n.restartable()
	switch {
	case n.command == drain && restartable && n.hasMoreToDrain():
		t.resumeDrain(n)
	case n.command >= drain:
		t.end(n)
	case restartable && n.command == pause:
		n.state = Restarting
		t.notifyParent(n)
		t.unpause(n)
	case restartable && (n.cause != nil || n.spec.Restart == Permanent):
		t.scheduleRestart(n)
	default:
		t.halt(n, stop)
	}
}

// hasMoreToDrain reports whether n went down with accepted messages that another
// incarnation could handle. The depth cannot miss one that was accepted before the
// drain began, and a later one is swept if it is missed.
func (n *node) hasMoreToDrain() bool {
	hopeless := n.drained && (n.cause == nil || n.tookNothing)
	return n.box != nil && n.box.depth() > 0 && !hopeless
}

func (t *tree) resumeDrain(n *node) {
	_, allowed := n.ensureFailures().history.record(n.parent.spec.Children, time.Now(), false)
	if !allowed {
		t.end(n)
		return
	}
	n.ensureFailures().restarts++
	t.start(n)
	n.state, n.drained = Stopping, true
	t.signal(n, drain)
}

// end sweeps n's mailbox, and then takes n out of the tree.
func (t *tree) end(n *node) {
	n.closeMailbox()
	var rest leftovers
	if n.box != nil {
		rest = n.box.leftovers()
	}
	if rest == nil {
		t.remove(n)
		return
	}
	n.sweeping = true
	go func() {
		defer n.loop.do(func(t *tree) { t.remove(n) })
		n.sweep(rest)
	}()
}

func (t *tree) remove(n *node) {
	p := n.parent
	n.state, n.err, n.init = ended, n.finalError(), nil
	t.clock.clear(&n.drainLimit)
	t.loop.log.record(Event{Kind: Stopped, Path: n.path, Err: n.err})
	if p == nil {
		return // the loop closes the root's done, after the last event
	}
	t.notifyParent(n)
	p.children.remove(n)
	close(n.done)
	if n.box != nil {
		n.sweepLate() // a sender that did not see done leaves its message to this
	}

	if n.firstStart != nil {
		chans.Offer(n.firstStart, cmp.Or(n.err, n.stopped()))
	}
	if p.children.parentDown {
		p.addStuck(n.stuck()...)
	}
	switch {
	case !n.spec.Significant || n.firstStart != nil:
	case p.children.parentDown && (p.box != nil || p.command >= drain): // p spawns it anew, or ends anyway
	case n.err == nil:
		t.haltUnattended(p, drain)
	default:
		p.cause = cmp.Or(p.cause, fmt.Errorf("%s ended: %w", n.path, n.err))
		t.halt(p, stop)
	}
}
func (n *node) finalError() error {
	switch {
	case len(n.stuck()) > 0 && n.cause != nil:
		return fmt.Errorf("%w; %w", n.cause, &StuckError{Paths: n.stuck()})
	case len(n.stuck()) > 0:
		return &StuckError{Paths: n.stuck()}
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
