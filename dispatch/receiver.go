package dispatch

import (
	"context"
	"io"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/internal/transport"
)

// reusable is the size above which an item's memory is worth using again.
const reusable = 32 << 10

// Receiver is the reading side of a stream, for one goroutine at a time.
type Receiver[T any] struct {
	in   transport.Inbound
	body codec.Body[T]
	free func(error) // ends the stream's context, if it has its own
	last []byte      // the body of the last item

	// These are for an item that swells when it is decoded at a server.
	undecoded []byte // Recv gave up while it waited for memory
	release   func() // gives back the memory of the last item
}

func newReceiver[T any](end *transport.StreamEnd, body codec.Body[T]) *Receiver[T] {
	return &Receiver[T]{in: transport.NewInbound(end), body: body}
}

// Recv waits for the next item. After the last one it returns the stream's final
// error, which is io.EOF for a clean end. If ctx ends first, the stream goes on.
func (r *Receiver[T]) Recv(ctx context.Context) (v T, err error) {
	if r.release != nil {
		r.release()
		r.release = nil
	}
	if r.undecoded != nil {
		return r.decode(ctx, r.undecoded)
	}
	item, ok, done := r.in.Next(ctx)
	switch {
	case done:
		if r.free != nil {
			r.free(nil)
		}
		return v, finalError(r.in.End)
	case !ok:
		return v, contextError(ctx, Unknown)
	case item.Body == nil && r.in.End.Outlet() == nil:
		v, _ = item.Value.(T)
		return v, nil
	}
	return r.decode(ctx, item.Body)
}

func (r *Receiver[T]) decode(ctx context.Context, body []byte) (v T, err error) {
	if r.in.End.Budget() != nil {
		r.last, r.undecoded = nil, body
		if err := r.reserve(ctx, body); err != nil {
			return v, err
		}
		r.undecoded = nil
	}
	r.last = body
	v, err = r.body.Decode(body)
	if err != nil {
		return v, Errorf(Invalid, Failed, "a stream's item: %w", err)
	}
	return v, nil
}

// reserve waits until a server has the memory that decoding adds to a body. The item
// keeps that until the next Recv, or the end of the stream.
func (r *Receiver[T]) reserve(ctx context.Context, body []byte) error {
	end, decoded := r.in.End, r.body.DecodedSize(body)
	if decoded-len(body) <= max(largeItem, len(body)/2) {
		return nil
	}
	release, err := end.Budget().ReserveDecoded(ctx, decoded)
	if err != nil {
		return reservationError(ctx, end, Unknown)
	}
	stop := context.AfterFunc(end.Context(), release)
	r.release = func() {
		if stopped := stop(); stopped {
			release()
		}
	}
	return nil
}

// Release says that the program has finished with the last item, so that its
// memory can hold a later one. It is optional, and worth it for items of tens of
// kilobytes, where it spares the garbage collector most of its work.
func (r *Receiver[T]) Release() {
	if len(r.last) > reusable && r.in.End.Outlet() != nil {
		r.in.End.Outlet().Free(r.last)
	}
	r.last = nil
}

// streamError returns the error of a stream that is done, or nil for a clean end.
func streamError(end *transport.StreamEnd) error {
	ended, err := end.Result()
	if !ended {
		return contextError(end.Context(), Unknown)
	}
	return err
}

// finalError is streamError, with io.EOF for a clean end.
func finalError(end *transport.StreamEnd) error {
	if err := streamError(end); err != nil {
		return err
	}
	return io.EOF
}
