package actor

import (
	"fmt"

	"github.com/stagecoach/stagecoach/internal/chans"
)

// Context is one incarnation of an actor that takes messages of type M: its time
// from an init to a crash or its end. Only that actor may use it, except where
// Scope says so.
type Context[M any] struct {
	*Scope
	box mailbox[M]

	current *tag      // of the message being handled
	stash   *stash[M] // nil until the first Stash
}

type stash[M any] struct {
	held     []envelope[M] // set aside by Stash
	released []envelope[M] // by Unstash; they come before the mailbox
}

func (s *stash[M]) hasReleased() bool { return s != nil && len(s.released) > 0 }

func (s *stash[M]) pop() (e envelope[M]) {
	e, s.released[0] = s.released[0], e
	s.released = s.released[1:]
	return e
}

func newContext[M any](s *Scope) *Context[M] {
	return &Context[M]{Scope: s, box: s.node.box.(mailbox[M])}
}

// Self returns the actor's own address.
func (c *Context[M]) Self() Ref[M] { return Ref[M]{Handle{c.node}, c.box} }

// Next waits for a Loop's next message, and runs its timers and task results
// meanwhile. It returns false when the loop should return.
func (c *Context[M]) Next() (M, bool) { return c.next(true) }

// TryNext is Next, but also returns false when the mailbox is empty.
func (c *Context[M]) TryNext() (M, bool) { return c.next(false) }

func (c *Context[M]) next(wait bool) (m M, ok bool) {
	in := &c.incarnation
	for {
		if in.idle != nil {
			in.idle.noteActivity(c.Scope)
		}
		var e envelope[M]
		select {
		case cmd := <-in.commands:
			in.obey(cmd)
			continue
		default:
		}
		if wait && c.canBlockOnMailbox() {
			e = <-c.box
		} else {
			e, ok = c.receive(wait && !in.draining)
			if !ok {
				in.tasks.inMessage = false
				return m, false
			}
		}

		if e.tag == interruption {
			continue
		}
		in.taken++
		if e.tag != nil && e.tag.asker == nil {
			in.finishTask(e.tag.task)
			continue
		}
		if e.tag != nil {
			in.askers.add(e.tag.asker)
		}
		c.current, in.busy, in.tasks.inMessage = e.tag, true, true
		return e.msg, true
	}
}

// canBlockOnMailbox reports the usual case, in which receive would have nothing else to do.
func (c *Context[M]) canBlockOnMailbox() bool {
	in := &c.incarnation
	return !in.over && !in.draining && !c.stash.hasReleased() &&
		!in.hibernation.wanted && !in.hibernation.announced && !in.node.exactMailbox
}

// receive reports false if the loop should return. It returns an interruption if the
// commands need another look.
func (c *Context[M]) receive(wait bool) (e envelope[M], ok bool) {
	in, hibernation := &c.incarnation, &c.hibernation
	switch {
	case in.over:
		return e, false
	case c.stash.hasReleased():
		e = c.stash.pop()
	default:
		e, ok = chans.Poll(c.box)
		if !ok && wait {
			return c.await()
		}
		if !ok {
			return e, false
		}
	}
	if e.tag != interruption {
		hibernation.foundWork(in)
	}
	return e, true
}

// await is receive when the mailbox is empty.
func (c *Context[M]) await() (e envelope[M], ok bool) {
	in, hibernation := &c.incarnation, &c.hibernation
	switch {
	case hibernation.wanted && hibernation.announced:
		hibernation.returning, c.current = true, nil
		return e, false
	case hibernation.wanted:
		hibernation.announce(in.node)
	case hibernation.announced: // a Loop has changed its mind
		hibernation.withdraw(in.node)
	default:
		select {
		case e = <-c.box:
			return e, true
		case cmd := <-in.commands:
			in.obey(cmd)
		}
	}
	return envelope[M]{tag: interruption}, true
}

// Stash sets the message in hand aside until Unstash. The stash holds 16,384
// messages, or Spec.Mailbox if that is set; beyond that Stash returns ErrFull. What
// it holds when the actor crashes or ends becomes dead letters.
func (c *Context[M]) Stash(m M) error {
	if c.stash == nil {
		c.stash = new(stash[M])
		c.Defer(c.discardStash)
	}
	limit := defaultStash
	if c.node.sizedMailbox {
		limit = cap(c.box)
	}
	if len(c.stash.held)+len(c.stash.released) >= limit {
		return fmt.Errorf("%w: the stash of %s holds %d messages; set Spec.Mailbox to more", ErrFull, c.node.path, limit)
	}
	c.stash.held = append(c.stash.held, envelope[M]{m, c.current})
	return nil
}

// Unstash makes the stashed messages the next ones handled, oldest first.
func (c *Context[M]) Unstash() {
	if s := c.stash; s != nil {
		s.released, s.held = append(s.held, s.released...), nil
	}
}

func (c *Context[M]) discardStash() {
	c.Unstash()
	cause := c.unanswered()
	var letters []any
	for _, e := range c.stash.released {
		letters = e.discard(letters, cause)
	}
	c.DeadLetters(cause, letters...)
}
