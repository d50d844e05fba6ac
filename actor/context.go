package actor

import "fmt"

// Context is one life of an actor that takes messages of type M, from its init
// to its crash or end. Only that actor may use it, except where Scope says so.
type Context[M any] struct {
	*Scope
	box mailbox[M]

	hand    *tag          // the tag of the message being handled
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
	s := c.Scope
	s.yielding = false
	for {
		if s.idle != nil {
			s.idle.rest(s)
		}
		if len(s.signals) > 0 {
			s.obey(<-s.signals)
			continue
		}

		var e envelope[M]
		switch {
		case s.over:
			return m, false
		case len(c.replay) > 0:
			e, c.replay[0] = c.replay[0], e
			c.replay = c.replay[1:]
		case wait && !s.draining && !s.hibernates:
			e = <-c.box
		default:
			select {
			case e = <-c.box:
			default:
				s.yielding = wait && !s.draining
				return m, false
			}
		}

		if e.tag != nil {
			if e.tag.asker == nil {
				s.finish(e.tag.task)
				continue
			}
			s.askers.add(e.tag.asker)
		}
		c.hand, s.busy = e.tag, true
		return e.msg, true
	}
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
		c.Defer(c.buryStash)
	}
	c.stash = append(c.stash, envelope[M]{m, c.hand})
	return nil
}

// Unstash makes the stashed messages the next ones handled, oldest first.
func (c *Context[M]) Unstash() {
	c.replay, c.stash = append(c.stash, c.replay...), nil
}

func (c *Context[M]) buryStash() {
	c.Unstash()
	cause := c.unanswered()
	var letters []any
	for _, e := range c.replay {
		letters = e.bury(letters, cause)
	}
	c.DeadLetters(cause, letters...)
}
