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

	current *tag          // the tag of the message being handled
	stash   []envelope[M] // set aside by Stash
	replay  []envelope[M] // released by Unstash; they come before the mailbox
	stashed bool          // the clean-up for both is registered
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
	hibernation := &in.hibernation
	hibernation.returning = false
	for {
		if in.idle != nil {
			in.idle.noteActivity(c.Scope)
		}
		mayWait := wait && !in.draining
		e, cmd, found := c.receive(mayWait && !hibernation.wanted && !hibernation.announced)
		switch {
		case found && hibernation.announced:
			hibernation.withdraw(in.node)
		case found:
		case in.over || !mayWait:
			return m, false
		case !hibernation.wanted: // a Loop has changed its mind
			hibernation.withdraw(in.node)
			continue
		case hibernation.announced:
			hibernation.returning = true
			return m, false
		default:
			hibernation.announce(in)
			continue
		}

		if cmd != noCommand {
			in.obey(cmd)
			continue
		}
		if e.tag == interruption {
			continue
		}
		in.taken++
		if hibernation.wanted && !in.node.ownLoop {
			hibernation.stayAwake(in)
		}
		if !e.isMessage() {
			in.finishTask(e.tag.task)
			continue
		}
		if e.tag != nil {
			in.askers.add(e.tag.asker)
		}
		c.current, in.busy = e.tag, true
		return e.msg, true
	}
}

// receive takes a command if there is one, and otherwise an envelope.
func (c *Context[M]) receive(wait bool) (e envelope[M], cmd command, found bool) {
	select {
	case cmd = <-c.commands:
		return e, cmd, true
	default:
	}
	switch {
	case c.over:
		return e, cmd, false
	case len(c.replay) > 0:
		e, c.replay[0] = c.replay[0], e
		c.replay = c.replay[1:]
		return e, cmd, true
	case wait && !c.node.exactMailbox:
		return <-c.box, cmd, true
	}
	e, found = chans.Poll(c.box)
	if found || !wait {
		return e, cmd, found
	}
	select {
	case e = <-c.box:
	case cmd = <-c.commands:
	}
	return e, cmd, true
}

// Stash sets the message in hand aside until Unstash. The stash holds as many
// messages as the mailbox; beyond that Stash returns ErrFull. What it holds when
// the actor crashes or ends becomes dead letters.
func (c *Context[M]) Stash(m M) error {
	if len(c.stash)+len(c.replay) >= cap(c.box) {
		return fmt.Errorf("%w: the stash of %s holds %d messages; raise Spec.Mailbox", ErrFull, c.node.path, cap(c.box))
	}
	if !c.stashed {
		c.stashed = true
		c.Defer(c.discardStash)
	}
	c.stash = append(c.stash, envelope[M]{m, c.current})
	return nil
}

// Unstash makes the stashed messages the next ones handled, oldest first.
func (c *Context[M]) Unstash() {
	c.replay, c.stash = append(c.stash, c.replay...), nil
}

func (c *Context[M]) discardStash() {
	c.Unstash()
	cause := c.unanswered()
	var letters []any
	for _, e := range c.replay {
		letters = e.discard(letters, cause)
	}
	c.DeadLetters(cause, letters...)
}
