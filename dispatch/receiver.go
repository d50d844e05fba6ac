package dispatch

import (
	"context"
	"io"

	"github.com/stagecoach/stagecoach/codec"
)

// idleCredit is how many used bytes a receiver may leave uncredited while it
// waits, since they count against a server's budget.
const idleCredit = 4 << 10

// reusable is the size above which an item's memory is worth using again.
const reusable = 32 << 10

// Receiver is the reading side of a stream, for one goroutine at a time.
type Receiver[T any] struct {
	pipe   *Pipe
	body   codec.Body[T]
	finish func(error) // frees the stream's context, if it has its own
	window int         // in bytes
	last   []byte      // the body of the last item
	used   grant       // taken, and not yet credited
}

func newReceiver[T any](p *Pipe, body codec.Body[T]) *Receiver[T] {
	return &Receiver[T]{pipe: p, body: body, window: firstWindow}
}

// Recv waits for the next item. After the last one it returns the stream's final
// error, which is io.EOF for a clean end. If ctx ends first, the stream goes on.
func (r *Receiver[T]) Recv(ctx context.Context) (v T, err error) {
	it, err := r.next(ctx)
	if err != nil {
		return v, err
	}
	if next, ok := it.value.(wider); ok {
		r.pipe.items = next
		return r.Recv(ctx)
	}
	r.last = it.body
	r.used.items++
	r.used.bytes += len(it.body)
	if r.used.items >= windowItems/4 || r.used.bytes >= r.window/2 {
		r.credit()
	}
	if r.pipe.peer != nil {
		v, _ = it.value.(T)
	} else if v, err = r.body.Decode(it.body); err != nil {
		return v, Errorf(Invalid, Failed, "a stream's item: %w", err)
	}
	return v, nil
}

// Release says that the program has finished with the last item, so that its
// memory can hold a later one. It is optional, and worth it for items of tens of
// kilobytes, where it spares the garbage collector most of its work.
func (r *Receiver[T]) Release() {
	if len(r.last) > reusable {
		r.pipe.out.Free(r.last)
	}
	r.last = nil
}

func (r *Receiver[T]) next(ctx context.Context) (item, error) {
	p := r.pipe
	for {
		ended := isClosed(p.done) // first, so that the look below sees every item
		cut := p.ctx.Err() != nil
		select {
		case it := <-p.items:
			return it, nil
		default:
		}
		switch {
		case ended:
			if r.finish != nil {
				r.finish(nil)
			}
			if p.err == nil {
				return item{}, io.EOF
			}
			return item{}, p.err
		case cut:
			return item{}, ContextError(p.ctx, Unknown)
		case ctx.Err() != nil:
			return item{}, ContextError(ctx, Unknown)
		case r.used.bytes >= idleCredit:
			r.credit()
		}
		select {
		case it := <-p.items:
			return it, nil
		case <-p.done:
		case <-p.ctx.Done():
		case <-ctx.Done():
		}
	}
}

func (r *Receiver[T]) credit() {
	growth := min(r.used.bytes, greatestWindow-r.window)
	r.window += growth
	r.pipe.credit(grant{r.used.items, r.used.bytes + growth})
	r.used = grant{}
}
