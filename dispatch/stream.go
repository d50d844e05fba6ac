package dispatch

import (
	"context"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/internal/chans"
	"github.com/stagecoach/stagecoach/internal/transport"
)

// localOverdraft is what the unread items of one service's streams in this process may
// hold together, beyond the little that each has of its own.
const localOverdraft = 128 << 20

// largeItem is the size above which an item waits for room in its server's budget,
// before it is encoded or if decoding adds that much.
const largeItem = 128 << 10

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
	end, err := s.open(ctx, target, req)
	if err != nil {
		return nil, err
	}
	return newReceiver(end, s.res), nil
}

// Handle returns a Pool's route for the stream. f runs on a goroutine of its own,
// and the stream ends with f's error when it returns.
func (s Stream[Req, Item]) Handle(f func(ctx context.Context, req Req, out *Sender[Item]) error) Route {
	return s.stream(streaming, f)
}

// HandleLater returns a route whose f only accepts the stream, or refuses it with
// an error. The stream lasts until out is closed or ctx ends. This is the form
// for service actors, which keep out and push with TrySend.
func (s Stream[Req, Item]) HandleLater(f func(ctx context.Context, req Req, out *Sender[Item]) error) Route {
	return s.stream(deferred, f)
}

func (s Stream[Req, Item]) stream(how mode, f func(context.Context, Req, *Sender[Item]) error) Route {
	return s.serve(how, f == nil, func(ctx context.Context, _ *transport.StreamEnd, req Req, out *Sender[Item]) error {
		return f(ctx, req, out)
	})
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
	end, err := d.open(ctx, target, none)
	if err != nil {
		abort(err)
		return nil, nil, err
	}
	in := newReceiver(end, d.res)
	in.free = abort
	out := newSender(end, d.req, end.Done(), nil)
	out.close = func(err error) {
		if err != nil {
			abort(err)
		} else {
			out.out.Close()
		}
	}
	return out, in, nil
}

// Handle is Stream.Handle.
func (d Duplex[In, Out]) Handle(f func(ctx context.Context, in *Receiver[In], out *Sender[Out]) error) Route {
	return d.duplex(streaming, f)
}

// HandleLater is Stream.HandleLater. A service actor reads in with actor.Go.
func (d Duplex[In, Out]) HandleLater(f func(ctx context.Context, in *Receiver[In], out *Sender[Out]) error) Route {
	return d.duplex(deferred, f)
}

func (d Duplex[In, Out]) duplex(how mode, f func(context.Context, *Receiver[In], *Sender[Out]) error) Route {
	return d.serve(how, f == nil, func(ctx context.Context, end *transport.StreamEnd, _ In, out *Sender[Out]) error {
		return f(ctx, newReceiver(end, d.req), out)
	})
}

// open returns the caller's end of an open stream.
func (d *declaration[Req, Res]) open(ctx context.Context, target Target, req Req) (*transport.StreamEnd, error) {
	if err := d.check(ctx, target); err != nil {
		return nil, err
	}
	var to address
	to.init(ctx, d.sig)
	x := d.exchange(&to, req)
	x.call.stream = transport.NewStreamEnd(ctx, true)
	if err := x.await(ctx, target); err != nil {
		x.call.stream.End(err)
		return nil, err
	}
	return x.call.stream, nil
}

func (d *declaration[Req, Res]) serve(how mode, missing bool, f func(context.Context, *transport.StreamEnd, Req, *Sender[Res]) error) Route {
	return d.route(how, missing, func(ctx context.Context, j *job, req Req, _ *result) error {
		end := j.stream()
		out := newSender(end, d.res, j.life.Context().Done(), func(err error) { j.answerLater(&result{started: true}, err) })
		if how == streaming {
			end.Open()
			return f(ctx, end, req, out)
		}
		if err := f(ctx, end, req, out); err != nil {
			return err
		}
		end.Open()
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
	end, err := watchOf(p).open(ctx, target, struct{}{})
	if err != nil {
		return nil, err
	}
	return monitor{end}, nil
}

type monitor struct{ end *transport.StreamEnd }

func (m monitor) Done() <-chan struct{} { return m.end.Done() }

func (m monitor) Err() error {
	if !chans.IsClosed(m.Done()) {
		return nil
	}
	return streamError(m.end)
}
