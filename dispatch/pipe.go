package dispatch

import (
	"cmp"
	"context"

	"github.com/stagecoach/stagecoach/codec"
)

// A stream's receiver has room for this many items. Its room in bytes starts
// small and doubles as it is used, so a stream that nobody reads holds little.
const (
	windowItems    = 1024
	firstWindow    = 64 << 10
	greatestWindow = 2 << 20
	// firstQueue is how many items a stream has memory for, until more have waited.
	firstQueue = 16
)

// Pipe is one end of a stream, without its Go types. One goroutine feeds it, by
// Deliver, Emitted and End, and may ask for its Footprint.
type Pipe struct {
	ctx    context.Context // this end's life
	life   streamLife      // what the transport watches in its place, if that is set
	items  chan item       // the receiver's; nil if this end takes none
	inlet  chan item       // the feeder's: items, or a wider queue that follows it
	grants chan grant      // holds the sum of the credit not yet taken
	done   chan struct{}   // closed after the last item, once err is set
	err    *Error
	room   int // bytes that the peer may still send; the feeder owns it

	// Set before the stream opens: either out and id, or peer.
	out    Outlet
	id     uint64
	peer   *Pipe
	opened chan struct{} // in process: wakes the caller of Open
	begun  chan struct{} // in process: the stream's opening or its refusal puts a token here; the first wins
}

type item struct {
	body  []byte // over a wire
	value any    // in process
}

// wider is the last value in a queue that has filled, and takes its place.
type wider chan item

type grant struct{ items, bytes int }

func newPipe(ctx context.Context, receives bool) *Pipe {
	p := &Pipe{ctx: ctx, grants: make(chan grant, 1), done: make(chan struct{}), room: firstWindow}
	if receives {
		p.items = make(chan item, firstQueue)
		p.inlet = p.items
	}
	return p
}

// join makes the service's end of a stream in process.
func (p *Pipe) join(ctx context.Context, receives bool, opened chan struct{}) *Pipe {
	far := newPipe(ctx, receives)
	far.peer, far.opened, far.begun = p, opened, make(chan struct{}, 1)
	p.peer, p.out = far, nil
	return far
}

// Context returns the context that bounds the stream.
func (p *Pipe) Context() context.Context { return cmp.Or(p.life.ctx, p.ctx) }

// Attach connects the pipe to the stream id of a connection.
func (p *Pipe) Attach(out Outlet, id uint64) { p.out, p.id, p.peer = out, id, nil }

// Deliver takes an Item or a Credit from the peer. It never waits, and returns
// false for an item that the peer had no right to send.
func (p *Pipe) Deliver(f *codec.Frame) bool {
	switch {
	case f.Kind == codec.Credit:
		p.grant(grant{int(f.Count), int(f.Bytes)})
	case p.inlet == nil || isClosed(p.done):
		return false
	case f.Flags&codec.End != 0:
		p.End(nil)
	default:
		allowed := p.room > 0
		p.room -= len(f.Body)
		return allowed && p.push(item{body: f.Body})
	}
	return true
}

func (p *Pipe) push(it item) bool {
	if size := cap(p.inlet); size < windowItems && len(p.inlet) == size-1 {
		next := make(wider, 8*size)
		p.inlet <- item{value: next}
		p.inlet = next
	}
	return offer(p.inlet, it)
}

// Footprint is about how many bytes the pipe's queue takes, beside the bodies.
func (p *Pipe) Footprint() int { return 48 * cap(p.inlet) }

// Emitted tells the pipe of each of its frames that goes out, so that it knows
// what the peer may send.
func (p *Pipe) Emitted(f *codec.Frame) { p.room += int(f.Bytes) }

// End follows the last item. A nil err is a clean end. Only the first counts.
func (p *Pipe) End(err *Error) {
	if !isClosed(p.done) {
		p.err = p.life.end(err)
		close(p.done)
	}
}

func (p *Pipe) grant(g grant) {
	select {
	case earlier := <-p.grants:
		g.items, g.bytes = g.items+earlier.items, g.bytes+earlier.bytes
	default:
	}
	p.grants <- g
}

// credit gives the far end room.
func (p *Pipe) credit(g grant) {
	if p.peer != nil {
		p.peer.grant(g)
		return
	}
	p.out.Emit(codec.Frame{Kind: codec.Credit, ID: p.id, Count: uint32(g.items), Bytes: uint32(g.bytes)})
}

// open tells the caller that the service has accepted the stream. Over a wire,
// any Item or Credit says so.
func (p *Pipe) open() {
	if p.peer == nil {
		p.credit(grant{})
	} else if p.begun != nil && offer(p.begun, struct{}{}) {
		p.opened <- struct{}{}
	}
}
