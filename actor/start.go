package actor

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// This file holds the rules for starting and restarting.

// adopt adds n below its parent, provided the incarnation that asked is still going.
func (t *tree) adopt(n *node, asker *incarnation) {
	p := n.parent
	if p.current != asker || p.state == ended || p.state == Restarting ||
		asker == nil && p.state == Stopping || asker != nil && asker.leftLoop() {
		n.firstStart <- p.stopped()
		return
	}
	if p.children == nil {
		p.children = new(childSet)
	}
	number := make([]byte, 0, 20)
	if strings.HasSuffix(n.spec.Name, "#") {
		t.serial++
		number = strconv.AppendUint(number, t.serial, 10)
	} else if free := p.children.claim(n.spec.Name); !free {
		n.firstStart <- fmt.Errorf("%w; end the name with # to have it numbered", ErrNameTaken)
		return
	}
	n.path = strings.TrimSuffix(p.path, "/") + "/" + n.spec.Name + string(number)
	p.children.add(n)
	t.start(n)
}

func (t *tree) start(n *node) {
	n.state, n.outcome = Starting, outcome{}
	if n.failures != nil {
		n.failures.stuck = nil
	}
	n.drained, n.overdue = false, false
	if n.children != nil {
		n.children.parentDown = false
	}
	if n.box != nil {
		s := newScope(n)
		n.current = &s.incarnation
		go s.begin(n.init, n.firstStart)
		return
	}
	if n.firstStart != nil {
		n.firstStart <- nil
	}
	for child := range n.children.all() {
		child.ensureFailures().history, child.inGroup = nil, true
		n.children.toStart = append(n.children.toStart, child)
	}
	t.touch(n)
}

func (t *tree) restart(n *node) {
	n.ensureFailures().restarts++
	n.command, n.inGroup = noCommand, false
	t.clock.clear(&n.alarm)
	t.start(n)
}

func (t *tree) started(n *node, in *incarnation, ownShutdown bool) {
	if n.current != in {
		return
	}
	n.firstStart, n.ownShutdown = nil, ownShutdown
	t.loop.log.record(Event{Kind: Started, Path: n.path})
	if n.state == Starting {
		n.state = Running
		t.notifyParent(n)
	}
	if in != nil && !n.ownLoop {
		t.scheduleIdleCheck(in)
	}
}

// scheduleRestart deals with a child that went down unasked and wants a restart.
func (t *tree) scheduleRestart(n *node) {
	p := n.parent
	n.state = Restarting
	t.notifyParent(n)
	policy, draining := p.spec.Children, p.children.draining()
	if draining {
		policy.Strategy = OneForOne
	} else if p.children.parentDown {
		return
	}
	past := n.ensureFailures()
	delay, allowed := past.history.record(policy, time.Now(), n.failedStart)
	crashLoop := p.neverGivesUp() && past.history.atLongestPause()
	if crashLoop && !past.crashLoop {
		t.loop.log.crashLoop(n.path, n.cause, delay)
	}
	past.crashLoop = crashLoop

	switch {
	case !allowed && draining:
		t.halt(n, stop)
	case !allowed:
		err := fmt.Errorf("%w: %s restarted %d times in %v", ErrRestartLimit, n.path, policy.MaxRestarts, policy.Window)
		if n.cause != nil {
			err = fmt.Errorf("%w: %w", err, n.cause)
		}
		t.escalate(p, err)
	case policy.Strategy.restartsSiblings():
		t.restartGroup(n, delay)
	case delay > 0:
		t.clock.set(&n.alarm, delay, func() { t.restart(n) })
	default:
		t.restart(n)
	}
}

// restartGroup restarts crashed and the siblings that its parent's strategy names,
// along with any that an unfinished restart had yet to start.
func (t *tree) restartGroup(crashed *node, delay time.Duration) {
	p, set := crashed.parent, crashed.parent.children
	set.replan(pause, &t.clock)
	included := p.spec.Children.Strategy == OneForAll
	for child := range set.all() {
		included = included || child == crashed
		if included || child.inGroup {
			child.inGroup = true
			set.toStop, set.toStart = append(set.toStop, child), append(set.toStart, child)
		}
	}
	if delay > 0 {
		t.clock.set(&set.backoff, delay, func() { t.touch(p) })
	}
	t.touch(p)
}

// escalate makes p fail because of a child.
func (t *tree) escalate(p *node, cause error) {
	t.loop.log.record(Event{Kind: Escalated, Path: p.path, Err: cause})
	p.cause, p.state = cause, Stopping
	if p.current != nil {
		t.signal(p, stop)
	} else {
		t.stopChildren(p)
	}
}
