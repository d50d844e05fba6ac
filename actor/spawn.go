package actor

import (
	"context"
	"errors"
	"fmt"
)

// Receive handles one message. Its context is cancelled when the actor is told
// to stop, and marks the actor's turn: give it to no other goroutine. Returning
// Done ends the actor normally; any other error is a crash.
type Receive[M any] func(ctx context.Context, m M) error

// Spawn starts an actor under parent and waits for init, which builds its state
// and runs again on each restart. If that first run fails, Spawn returns the
// cause and leaves nothing behind.
func Spawn[M any](parent Parent, spec Spec, init func(*Context[M]) (Receive[M], error)) (Ref[M], error) {
	if init == nil {
		return Ref[M]{}, errNoInit
	}
	return spawn(parent, spec, false, func(c *Context[M]) (func(context.Context) error, error) {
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
	return spawn(parent, spec, true, init)
}

var errNoInit = errors.New("actor: the init function is nil")

func spawn[M any](parent Parent, spec Spec, ownLoop bool, init func(*Context[M]) (func(context.Context) error, error)) (Ref[M], error) {
	spec, err := spec.withDefaults()
	if err != nil {
		return Ref[M]{}, err
	}
	box := make(mailbox[M], spec.Mailbox)
	n, err := plant(parent, spec, box, func(n *node) {
		n.ownLoop = ownLoop
		n.init = func(s *Scope) (func(context.Context) error, error) {
			return init(&Context[M]{Scope: s, box: box})
		}
	})
	if err != nil {
		return Ref[M]{}, err
	}
	return Ref[M]{Handle{n}, box}, nil
}

// plant adds a node to the tree and waits for its first start.
func plant(parent Parent, spec Spec, box inbox, prepare func(*node)) (*node, error) {
	if parent == nil {
		return nil, errors.New("actor: the parent is nil; pass a system, a supervisor or an actor's context")
	}
	above, life := parent.place()
	k := above.keeper
	n := newNode(k, above, spec, box)
	prepare(n)
	started := make(chan error, 1)
	n.firstStart = started
	k.do(func() { k.adopt(n, life) })

	var err error
	select {
	case err = <-started:
	case <-k.gone:
		err = k.root.stopped()
	}
	if err != nil {
		return nil, fmt.Errorf("starting %q under %s: %w", spec.Name, above.path, err)
	}
	return n, nil
}
