package actor

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// This file holds the keeper's rules for starting and restarting.

// adopt adds n below its parent, provided the life that asked is still going.
func (k *keeper) adopt(n *node, asker *Scope) {
	p := n.parent
	if p.life != asker || p.state == ended || p.state == Restarting ||
		asker == nil && p.state == Stopping || asker != nil && asker.parked != nil {
		n.firstStart <- p.stopped()
		return
	}
	if p.family == nil {
		p.family = new(family)
	}
	f, name, number := p.family, n.spec.Name, make([]byte, 0, 20)
	if strings.HasSuffix(name, "#") {
		k.serial++
		number = strconv.AppendUint(number, k.serial, 10)
	} else {
		if _, taken := f.names[name]; taken {
			n.firstStart <- fmt.Errorf("%w; end the name with # to have it numbered", ErrNameTaken)
			return
		}
		if f.names == nil {
			f.names = make(map[string]struct{})
		}
		f.names[name] = struct{}{}
	}
	n.path = strings.TrimSuffix(p.path, "/") + "/" + name + string(number)
	f.add(n)
	k.start(n)
}

func (k *keeper) start(n *node) {
	n.state, n.ending, n.drained, n.stuck = Starting, ending{}, false, nil
	if n.family != nil {
		n.family.dismissed = false
	}
	if n.box != nil {
		n.life = newScope(n)
		go n.life.live(n.init, n.firstStart)
		return
	}
	if n.firstStart != nil {
		n.firstStart <- nil
	}
	for c := range n.children() {
		c.budget, c.due = nil, true
		n.family.toStart = append(n.family.toStart, c)
	}
	k.touch(n)
}

func (k *keeper) restart(n *node) {
	n.restarts++
	n.order, n.due = carryOn, false
	disarm(&n.timer)
	k.start(n)
}

func (k *keeper) started(n *node, life *Scope, manual bool) {
	if n.life != life {
		return
	}
	n.firstStart, n.manual = nil, manual
	k.record(Event{Kind: Started, Path: n.path})
	if n.state == Starting {
		n.state = Running
		k.release(n)
	}
}

// revive deals with a child that went down unasked and wants a restart.
func (k *keeper) revive(n *node) {
	p := n.parent
	n.state = Restarting
	k.release(n)
	policy, draining := p.spec.Children, p.family.draining()
	if draining {
		policy.Strategy = OneForOne
	} else if p.family.dismissed {
		return
	}
	delay, ok := n.budget.spend(policy, time.Now(), n.failedStart)
	switch {
	case !ok && draining:
		k.halt(n, stop)
	case !ok:
		err := fmt.Errorf("%w: %s restarted %d times in %v", ErrRestartLimit, n.path, policy.MaxRestarts, policy.Window)
		if n.cause != nil {
			err = fmt.Errorf("%w: %w", err, n.cause)
		}
		k.escalate(p, err)
	case policy.Strategy == OneForAll:
		k.regroup(p, p.family.first, delay)
	case policy.Strategy == RestForOne:
		k.regroup(p, n, delay)
	case delay > 0:
		k.arm(&n.timer, delay, func() { k.restart(n) })
	default:
		k.restart(n)
	}
}

// regroup restarts from and its younger siblings, along with any that an
// unfinished restart had yet to start.
func (k *keeper) regroup(p, from *node, delay time.Duration) {
	f := p.family
	f.replan(pause)
	for c := from; c != nil; c = c.next {
		c.due = true
	}
	for c := range p.children() {
		if c.due {
			f.toStop, f.toStart = append(f.toStop, c), append(f.toStart, c)
		}
	}
	if delay > 0 {
		k.arm(&f.backoff, delay, func() { k.touch(p) })
	}
	k.touch(p)
}

// escalate makes p fail because of a child.
func (k *keeper) escalate(p *node, cause error) {
	k.record(Event{Kind: Escalated, Path: p.path, Err: cause})
	p.cause, p.state = cause, Stopping
	if p.life != nil {
		k.signal(p, stop)
	} else {
		k.dismiss(p)
	}
}
