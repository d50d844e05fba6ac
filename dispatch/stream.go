package dispatch

import (
	"context"
	"time"

	"github.com/stagecoach/stagecoach/actor"
)

// Stream is a method that answers one request with many items. Make one with
// NewStream. Each open stream has its own flow control, so one that stalls holds
// up nothing else.
type Stream[Req, Item any] struct {
	*declaration[Req, Item]
}

// NewStream declares a stream from the service to its caller.
func NewStream[Req, Item any](p Protocol, name string, options ...Option) Stream[Req, Item] {
	return Stream[Req, Item]{declare[Req, Item](p, name, Streamed, options)}
}

// Open waits until the service has accepted the stream. ctx bounds the whole
// stream: cancel it to leave before the end.
func (s Stream[Req, Item]) Open(ctx context.Context, target Target, req Req) (*Receiver[Item], error) {
	pipe, err := s.open(ctx, target, req)
	if err != nil {
		return nil, err
	}
	return newReceiver(pipe, s.res), nil
}

// Handle returns a Pool's route for the stream. f runs on a goroutine of its own,
// and the stream ends with f's error when it returns.
func (s Stream[Req, Item]) Handle(f func(ctx context.Context, req Req, out *Sender[Item]) error) Route {
	return s.stream(flows, f)
}

// HandleLater returns a route whose f only accepts the stream, or refuses it with
// an error. The stream lasts until out is closed or ctx ends. This is the form
// for service actors, which keep out and push with TrySend.
func (s Stream[Req, Item]) HandleLater(f func(ctx context.Context, req Req, out *Sender[Item]) error) Route {
	return s.stream(keeps, f)
}

func (s Stream[Req, Item]) stream(how manner, f func(context.Context, Req, *Sender[Item]) error) Route {
	return s.serve(how, f == nil, func(ctx context.Context, _ *Pipe, req Req, out *Sender[Item]) error { return f(ctx, req, out) })
}

// Duplex is a stream with items both ways: In to the service, Out from it. Make
// one with NewDuplex.
type Duplex[In, Out any] struct {
	*declaration[In, Out]
}

// NewDuplex declares a stream with items both ways.
func NewDuplex[In, Out any](p Protocol, name string, options ...Option) Duplex[In, Out] {
	return Duplex[In, Out]{declare[In, Out](p, name, TwoWay, options)}
}

// Open is Stream.Open. The Receiver gets the stream's final error.
func (d Duplex[In, Out]) Open(ctx context.Context, target Target) (*Sender[In], *Receiver[Out], error) {
	ctx, abort := context.WithCancelCause(ctx)
	var none In
	pipe, err := d.open(ctx, target, none)
	if err != nil {
		abort(err)
		return nil, nil, err
	}
	in := newReceiver(pipe, d.res)
	in.finish = abort
	return newSender(pipe, d.req, pipe.done, func(err error) {
		if err != nil {
			abort(err)
		} else {
			pipe.halfClose()
		}
	}), in, nil
}

// Handle is Stream.Handle.
func (d Duplex[In, Out]) Handle(f func(ctx context.Context, in *Receiver[In], out *Sender[Out]) error) Route {
	return d.duplex(flows, f)
}

// HandleLater is Stream.HandleLater. A service actor reads in with actor.Go.
func (d Duplex[In, Out]) HandleLater(f func(ctx context.Context, in *Receiver[In], out *Sender[Out]) error) Route {
	return d.duplex(keeps, f)
}

func (d Duplex[In, Out]) duplex(how manner, f func(context.Context, *Receiver[In], *Sender[Out]) error) Route {
	return d.serve(how, f == nil, func(ctx context.Context, p *Pipe, _ In, out *Sender[Out]) error {
		return f(ctx, newReceiver(p, d.req), out)
	})
}

func (d *declaration[Req, Res]) open(ctx context.Context, target Target, req Req) (*Pipe, error) {
	x := d.exchange(ctx, req)
	x.call.Pipe = newPipe(ctx, true)
	return x.call.Pipe, x.await(ctx, target)
}

func (d *declaration[Req, Res]) serve(how manner, missing bool, f func(context.Context, *Pipe, Req, *Sender[Res]) error) Route {
	return d.route(how, missing, func(ctx context.Context, j *Job, req Req, _ *result) error {
		out := newSender(j.pipe, d.res, nil, func(err error) { j.answerLater(&result{started: true}, err) })
		if how == flows {
			j.pipe.open()
			return f(ctx, j.pipe, req, out)
		}
		if err := f(ctx, j.pipe, req, out); err != nil {
			return err
		}
		j.pipe.open()
		return nil
	})
}

func watchOf(p Protocol) Stream[struct{}, struct{}] {
	return NewStream[struct{}, struct{}](Protocol{Name: p.Name, Version: p.Version}, "$watch", Idempotent)
}

// Monitor returns something that ends when the service behind target does, for
// actor.Scope.Watch. Its Err is nil if the service ended, and matches Unavailable
// if it became unreachable. It also ends with ctx.
func Monitor(ctx context.Context, target Target, p Protocol) (actor.Watchable, error) {
	pipe, err := watchOf(p).open(ctx, target, struct{}{})
	if err != nil {
		return nil, err
	}
	return monitor{pipe}, nil
}

type monitor struct{ pipe *Pipe }

func (m monitor) Done() <-chan struct{} { return m.pipe.done }

func (m monitor) Err() error {
	if !isClosed(m.pipe.done) || m.pipe.err == nil {
		return nil
	}
	return m.pipe.err
}

// congestionPoll is how often a sender or a dispatcher looks at a congested link.
const congestionPoll = time.Millisecond
