package actor

import (
	"context"
	"errors"
	"slices"
)

// Reply is where the answer to one question goes. It may be kept, passed on and
// used from any goroutine. The first answer counts, and none waits for the
// asker. The zero Reply discards.
type Reply[T any] struct {
	to *question[T]
}

// ReplyTo returns a Reply that passes every answer to f, for code that carries
// answers somewhere else than to an Ask. f must ignore all but the first.
func ReplyTo[T any](f func(T, error)) Reply[T] {
	return Reply[T]{&question[T]{forward: f}}
}

// Send answers with v.
func (r Reply[T]) Send(v T) { r.to.answer(result[T]{value: v}) }

// Fail answers with err.
func (r Reply[T]) Fail(err error) {
	if err == nil {
		err = errors.New("actor: Reply.Fail was given a nil error")
	}
	r.to.fail(err)
}

// Ask sends the message that build makes around a fresh Reply, and waits for the
// answer. It fails with ErrCrashed or ErrStopped if the actor takes the message
// and then crashes or ends without an answer, and with ErrSelf if ctx is the
// context of that very actor.
func Ask[M, T any](ctx context.Context, to Ref[M], build func(Reply[T]) M) (T, error) {
	var zero T
	if to.node != nil && turnOf(ctx) == to.node {
		return zero, ErrSelf
	}
	q := &question[T]{answers: make(chan result[T], 1)}
	q.tag.asker = q
	if err := to.send(ctx, envelope[M]{build(Reply[T]{q}), &q.tag}); err != nil {
		return zero, err
	}
	var r result[T]
	select {
	case r = <-q.answers:
	case <-ctx.Done():
		r = q.lastLook(ctx.Err())
	case <-to.node.done:
		r = q.lastLook(to.node.stopped())
	}
	q.answer(result[T]{}) // a full channel marks the question as settled
	return r.value, r.err
}

type result[T any] struct {
	value T
	err   error
}

// question is used once, so a late answer cannot reach a later Ask.
type question[T any] struct {
	tag     tag
	answers chan result[T]
	forward func(T, error)
}

func (q *question[T]) answer(r result[T]) {
	switch {
	case q == nil:
	case q.forward != nil:
		q.forward(r.value, r.err)
	default:
		offer(q.answers, r)
	}
}

func (q *question[T]) lastLook(otherwise error) result[T] {
	select {
	case r := <-q.answers:
		return r
	default:
		return result[T]{err: otherwise}
	}
}

func (q *question[T]) fail(err error) { q.answer(result[T]{err: err}) }
func (q *question[T]) settled() bool  { return len(q.answers) > 0 }

// asker is a question with its answer's type erased.
type asker interface {
	fail(error)
	settled() bool
}

// askers holds the questions that an actor has taken and may still owe.
type askers []asker

func (a *askers) add(q asker) {
	if len(*a) == cap(*a) {
		*a = slices.DeleteFunc(*a, asker.settled)
		*a = slices.Grow(*a, max(len(*a), 4)) // keeps the pruning linear
	}
	*a = append(*a, q)
}
