package actor

import (
	"context"
	"errors"
	"slices"

	"github.com/stagecoach/stagecoach/internal/chans"
)

// Reply is where the answer to one question goes. It may be kept, passed on and
// used from any goroutine. The first answer counts, and none waits for the
// asker. The zero Reply discards. To pass one to another actor, use Forward.
type Reply[T any] struct {
	to *question[T]
}

// ReplyTo returns a Reply that passes every answer to f, for code that carries
// answers somewhere else than to an Ask. f must ignore all but the first.
func ReplyTo[T any](f func(T, error)) Reply[T] {
	return Reply[T]{&question[T]{callback: f}}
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
	q := newQuestion[T]()
	if err := to.send(ctx, envelope[M]{build(Reply[T]{q}), &q.tag}); err != nil {
		return zero, err
	}
	r, answered := q.wait(to.node, ctx.Done())
	if !answered {
		return zero, ctx.Err()
	}
	return r.value, r.err
}

// Forward passes a question on to another actor. It sends the message that build
// makes around a fresh Reply, as Send does, and does not wait for the answer. That
// goes to reply, and so does ErrCrashed or ErrStopped if the other actor crashes or
// ends without one. After an error from Forward, reply is still to be answered.
func Forward[M, T any](ctx context.Context, to Ref[M], reply Reply[T], build func(Reply[T]) M) error {
	if reply.to == nil {
		return to.Send(ctx, build(reply))
	}
	// An answer goes straight to reply, so that it is there before whatever follows from
	// it, such as the end of the actor that forwards. q gets only the other actor's end.
	q := newQuestion[T]()
	passOn := ReplyTo(func(v T, err error) {
		reply.to.answer(result[T]{v, err})
		q.answer(result[T]{})
	})
	passOn.to.over = q.over // for a further Forward to stop waiting
	if err := to.send(ctx, envelope[M]{build(passOn), &q.tag}); err != nil {
		return err
	}
	go protect(func() {
		if r, _ := q.wait(to.node, reply.to.over); r.err != nil {
			reply.to.answer(r)
		}
	}, func(p *PanicError) {
		to.node.logger().Error().Bytes("stack", p.Stack).Err(p).Msg("passing on an answer panicked")
	})
	return nil
}

type result[T any] struct {
	value T
	err   error
}

// question is used once, so a late answer cannot reach a later Ask.
type question[T any] struct {
	tag      tag
	answers  chan result[T] // holds the first
	over     chan struct{}  // closed when the asker waits no more
	callback func(T, error) // of ReplyTo, in place of answers
}

func newQuestion[T any]() *question[T] {
	q := &question[T]{answers: make(chan result[T], 1), over: make(chan struct{})}
	q.tag.asker = q
	return q
}

// wait returns the first answer, or the end of the actor that was asked. It reports
// false if giveUp is closed first.
func (q *question[T]) wait(asked *node, giveUp <-chan struct{}) (result[T], bool) {
	defer close(q.over)
	select {
	case r := <-q.answers:
		return r, true
	case <-giveUp:
		return chans.Poll(q.answers)
	case <-asked.done:
		if r, answered := chans.Poll(q.answers); answered {
			return r, true
		}
		return result[T]{err: asked.stopped()}, true
	}
}

func (q *question[T]) answer(r result[T]) {
	switch {
	case q == nil:
	case q.callback != nil:
		q.callback(r.value, r.err)
	default:
		chans.Offer(q.answers, r)
	}
}

func (q *question[T]) fail(err error) { q.answer(result[T]{err: err}) }
func (q *question[T]) settled() bool  { return chans.IsClosed(q.over) }

// asker is a question with its answer's type erased.
type asker interface {
	fail(error)
	settled() bool
}

// askers holds the questions that an actor has taken and may still owe.
type askers []asker

// trim lets go of all that are settled.
func (a *askers) trim() {
	*a = slices.DeleteFunc(*a, asker.settled)
	if len(*a) == 0 {
		*a = nil
	}
}

func (a *askers) add(q asker) {
	if len(*a) == cap(*a) {
		*a = slices.DeleteFunc(*a, asker.settled)
		*a = slices.Grow(*a, max(len(*a), 4)) // keeps the pruning linear
	}
	*a = append(*a, q)
}
