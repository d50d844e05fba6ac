package transport

import (
	"context"
	"errors"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/internal/chans"
)

// Item is one item of a stream.
type Item struct {
	Body  []byte // over a connection
	Value any    // in process
	Size  int    // what it counts for in the window
}

// StreamEnd is one end of a stream, without its Go types.
//
// Three parties use it. Its feeder is the connection, or in process the other end,
// and calls Attach, Deliver, Emitted, SetWritable and Footprint. Its program has an
// Inbound, an Outbound, or both. Any goroutine may call the other methods.
type StreamEnd struct {
	ctx      context.Context // bounds the stream
	over     context.Context // ends after the last item, or with ctx
	finish   context.CancelCauseFunc
	receives bool
	far      farEnd // set before the stream opens

	// These signals each hold one value.
	credits  chan Credit   // the sum of the credit not yet taken
	writable chan bool     // the latest change
	moved    chan struct{} // an item or credit has passed

	// The feeder owns these.
	tail    *segment
	allowed Credit // what the peer may still send

	// Hold, if set before the program has the end, is given the opening and each item,
	// as a function that sends it. It must call those in order, one at a time.
	Hold func(emit func())

	// The Inbound owns this.
	head *segment
}

// farEnd is the way to the other end: over a connection, or in this process.
type farEnd interface {
	opened()
	item(Item)
	credit(Credit)
	halfClose()
}

// NewStreamEnd returns an end that lasts at most as long as ctx. receives says
// whether it takes items. Somebody must call End, unless ctx ends.
func NewStreamEnd(ctx context.Context, receives bool) *StreamEnd {
	e := &StreamEnd{
		ctx: ctx, receives: receives, allowed: FirstWindow,
		credits: make(chan Credit, 1), writable: make(chan bool, 1), moved: make(chan struct{}, 1),
	}
	e.over, e.finish = context.WithCancelCause(ctx)
	if receives {
		e.head = newSegment(firstSegment)
		e.tail = e.head
	}
	return e
}

// Context returns the context that bounds the stream.
func (e *StreamEnd) Context() context.Context { return e.ctx }

// Attach connects the end to the stream id of a connection.
func (e *StreamEnd) Attach(outlet Outlet, id uint64) { e.far = &remoteEnd{outlet, id} }

// Outlet returns the end's connection, or nil if the other end is in this process.
func (e *StreamEnd) Outlet() Outlet {
	if remote, ok := e.far.(*remoteEnd); ok {
		return remote.outlet
	}
	return nil
}

// Open tells the caller that the service has accepted the stream.
func (e *StreamEnd) Open() {
	if e.Hold != nil {
		e.Hold(e.far.opened)
		return
	}
	e.far.opened()
}

// Deliver takes an Item or a Credit from the peer. It never waits, and returns
// false for an item that the peer had no right to send.
func (e *StreamEnd) Deliver(f *codec.Frame) bool {
	switch {
	case f.Kind == codec.Credit:
		e.addCredit(Credit{int(f.Count), int(f.Bytes)})
	case !e.receives:
		return false
	case e.over.Err() != nil:
		ended, _ := e.Result()
		return !ended // else the peer has yet to hear that the context has ended
	case f.Flags&codec.End != 0:
		e.End(nil)
	case !e.allowed.any():
		return false
	default:
		e.allowed.take(len(f.Body))
		e.push(Item{Body: f.Body, Size: len(f.Body)})
	}
	return true
}

// Emitted tells the end of each of its frames that goes out, so that it knows what
// the peer may send.
func (e *StreamEnd) Emitted(f *codec.Frame) { e.allowed.add(Credit{int(f.Count), int(f.Bytes)}) }

// SetWritable announces that the socket has become writable, or has ceased to be.
// While it is not, the end sends no item.
func (e *StreamEnd) SetWritable(writable bool) {
	chans.Drain(e.writable)
	e.writable <- writable
}

// Footprint is about how many bytes the end's queue takes, beside the bodies.
func (e *StreamEnd) Footprint() int {
	if !e.receives {
		return 0
	}
	return itemOverhead * cap(e.tail.items)
}

// ending is the cause with which End ends a stream.
type ending struct {
	of  *StreamEnd
	err error
}

func (ending) Error() string { return "the stream has ended" }

// End follows the last item. A nil err is a clean end. Only the first End counts,
// and none does once the context has ended.
func (e *StreamEnd) End(err error) { e.finish(ending{e, err}) }

// Done is closed after End, or when the context ends.
func (e *StreamEnd) Done() <-chan struct{} { return e.over.Done() }

// OnDone runs f, on a goroutine of its own, once Done is closed.
func (e *StreamEnd) OnDone(f func()) (stop func() bool) { return context.AfterFunc(e.over, f) }

// Result reports whether End has ended the stream, and with what error.
func (e *StreamEnd) Result() (ended bool, err error) {
	end, ok := errors.AsType[ending](context.Cause(e.over))
	if !ok || end.of != e {
		return false, nil
	}
	return true, end.err
}

// Moved reports whether an item or credit has passed since it was last called.
func (e *StreamEnd) Moved() bool {
	_, moved := chans.Poll(e.moved)
	return moved
}

func (e *StreamEnd) noteMoved() { chans.Offer(e.moved, struct{}{}) }

// addCredit never waits, since only the feeder fills the channel.
func (e *StreamEnd) addCredit(c Credit) {
	earlier, _ := chans.Poll(e.credits)
	c.add(earlier)
	e.credits <- c
	e.noteMoved()
}

func (e *StreamEnd) push(it Item) {
	e.tail = e.tail.push(it)
	e.noteMoved()
}

const (
	firstSegment = 16 // items; a stream that is read promptly needs no more
	itemOverhead = 48 // bytes
)

// segment is part of a stream's queue. When it is full, a larger one follows it.
type segment struct {
	items chan Item // closed once next is set
	next  *segment
}

func newSegment(size int) *segment { return &segment{items: make(chan Item, size)} }

// push adds an item, and returns the segment for the next.
func (s *segment) push(it Item) *segment {
	if chans.Offer(s.items, it) {
		return s
	}
	s.next = newSegment(min(8*cap(s.items), 2*cap(s.items)+FirstWindow.Items))
	s.next.items <- it
	close(s.items)
	return s.next
}

// remoteEnd is the other end of a stream over a connection.
type remoteEnd struct {
	outlet Outlet
	id     uint64
}

// opened sends an empty credit, since any Item or Credit opens a stream.
func (r *remoteEnd) opened() { r.credit(Credit{}) }
func (r *remoteEnd) item(it Item) {
	r.outlet.Emit(codec.Frame{Kind: codec.Item, ID: r.id, Body: it.Body})
}
func (r *remoteEnd) halfClose() {
	r.outlet.Emit(codec.Frame{Kind: codec.Item, Flags: codec.End, ID: r.id})
}

func (r *remoteEnd) credit(c Credit) {
	r.outlet.Emit(codec.Frame{Kind: codec.Credit, ID: r.id, Count: uint32(c.Items), Bytes: uint32(c.Bytes)})
}

// localEnd is the other end of a stream in this process.
type localEnd struct {
	end     *StreamEnd
	onOpen  func() // nil towards the service
	hasItem bool   // the Outbound owns this
}

// Join connects two ends in this process. The service's end calls opened, perhaps
// twice, when it opens the stream or sends its first item.
func Join(caller, service *StreamEnd, opened func()) {
	caller.far, service.far = &localEnd{end: service}, &localEnd{end: caller, onOpen: opened}
}

func (l *localEnd) opened()         { l.onOpen() }
func (l *localEnd) credit(c Credit) { l.end.addCredit(c) }
func (l *localEnd) halfClose()      { l.end.End(nil) }

func (l *localEnd) item(it Item) {
	if !l.hasItem && l.onOpen != nil {
		l.onOpen()
	}
	l.hasItem = true
	l.end.push(it)
}
