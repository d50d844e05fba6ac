package actor

import (
	"context"
	"fmt"
)

// Receive handles one message. Its context is cancelled when the actor is told
// to stop, and marks the actor's turn: give it to no other goroutine. Returning
// Done ends the actor normally; any other error is a crash.
type Receive[M any] func(ctx context.Context, m M) error

// Spawn starts an actor under parent and waits for init, which builds its state
// and runs again on each restart. If that first run fails, Spawn returns the
// cause and leaves nothing behind.
//
// The actor gives up its goroutine after a few idle seconds, and gets another for
// its next message. One that must stay on one thread should be a Loop.
func Spawn[M any](parent Parent, spec Spec, init func(*Context[M]) (Receive[M], error)) (Ref[M], error) {
	if init == nil {
		return Ref[M]{}, errNoInit
	}
	return spawn[M](parent, spec, false, func(s *Scope) (func(context.Context) error, error) {
		c := newContext[M](s)
		receive, err := init(c)
		if err != nil || receive == nil {
			return nil, err
		}
		return func(ctx context.Context) error {
			for {
				m, ok := c.next(true)
				if !ok {
					return nil
				}
				if err := receive(ctx, m); err != nil {
					return err
				}
			}
		}, nil
	})
}

// Loop is Spawn for an actor that runs its own loop, such as one that waits on a
// socket. It takes messages with Context.Next and Context.TryNext, and ends by
// returning. Its context is cancelled by Shutdown as well as by Stop, unless it
// has called OnShutdown; use Scope.Interrupt to break out of a system call.
func Loop[M any](parent Parent, spec Spec, init func(*Context[M]) (func(context.Context) error, error)) (Ref[M], error) {
	if init == nil {
		return Ref[M]{}, errNoInit
	}
	return spawn[M](parent, spec, true, func(s *Scope) (func(context.Context) error, error) { return init(newContext[M](s)) })
}

func spawn[M any](parent Parent, spec Spec, ownLoop bool, init initFunc) (Ref[M], error) {
	n, err := newNode(spec)
	if err != nil {
		return Ref[M]{}, err
	}
	box := make(mailbox[M], n.spec.Mailbox)
	n.box, n.init, n.ownLoop = box, init, ownLoop
	n.sizedMailbox = spec.Mailbox != 0
	n.exactMailbox = n.sizedMailbox && !ownLoop
	n.hibernating = make(chan *incarnation, 2)
	if err := n.joinTree(parent); err != nil {
		return Ref[M]{}, err
	}
	return Ref[M]{Handle{n}, box}, nil
}

// joinTree adds n to the tree and waits for its first start.
func (n *node) joinTree(parent Parent) (err error) {
	above, asker := placeOf(parent)
	if above == nil {
		return errNoParent
	}
	loop, started := above.loop, make(chan error, 1)
	n.loop, n.parent, n.firstStart = loop, above, started
	loop.do(func(t *tree) { t.adopt(n, asker) })
	select {
	case err = <-started:
	case <-loop.gone:
		err = loop.root.stopped()
	}
	if err != nil {
		return fmt.Errorf("starting %q under %s: %w", n.spec.Name, above.path, err)
	}
	return nil
}
