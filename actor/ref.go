package actor

import (
	"context"
	"fmt"

	"github.com/stagecoach/stagecoach/internal/chans"
)

// Ref is the address of an actor that takes messages of type M. It stays good
// across restarts, is comparable, and is safe for any goroutine.
type Ref[M any] struct {
	Handle
	box mailbox[M]
}

// Send puts m in the mailbox, and waits while that is full. After a nil result,
// m is handled once or becomes a dead letter; after an error, neither.
func (r Ref[M]) Send(ctx context.Context, m M) error {
	return r.send(ctx, envelope[M]{msg: m})
}

// TrySend is Send, but returns ErrFull in place of waiting.
func (r Ref[M]) TrySend(m M) error {
	return r.trySend(envelope[M]{msg: m})
}

// Len returns how many messages wait in the mailbox, counting timers that are due.
func (r Ref[M]) Len() int { return len(r.box) }

func (r Ref[M]) trySend(e envelope[M]) error {
	n := r.node
	switch {
	case n == nil:
		return errZeroRef
	case chans.IsClosed(n.closing):
		return n.stopped()
	}
	select {
	case r.box <- e:
		n.afterSend()
		return nil
	default:
		return ErrFull
	}
}

func (r Ref[M]) send(ctx context.Context, e envelope[M]) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := r.trySend(e); err != ErrFull { //nolint:errorlint // trySend returns it bare.
		return err
	}
	return r.waitToSend(ctx, e)
}

func (r Ref[M]) waitToSend(ctx context.Context, e envelope[M]) error {
	if turnOf(ctx) == r.node {
		return fmt.Errorf("%w: %w", ErrFull, ErrSelf)
	}
	select {
	case r.box <- e:
		r.node.afterSend()
		return nil
	case <-r.node.closing:
		return r.node.stopped()
	case <-ctx.Done():
		return ctx.Err()
	}
}
