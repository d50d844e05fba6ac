package transport

import (
	"context"
	"errors"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/internal/chans"
)

// Item is one item of a stream.
type Item struct {
	Body  []byte // over a connection, or through a gate
	Value any    // in process, if Body is nil
	Size  int    // what it counts for in the window
}

// StreamEnd is one end of a stream, without its Go types.
//
// Three parties use it. Its feeder is the connection, or in process the other end,
// and calls Attach, Share, Deliver, Emitted, Taken, WasRead, SetWritable and Footprint. Its
// program, which is the handler or the caller, has an Inbound, an Outbound, or both. Any
// goroutine may call the other methods.
type StreamEnd struct {
	ctx      context.Context // bounds the stream
	over     context.Context // ends after the last item, or with ctx
	finish   context.CancelCauseFunc
	receives bool

	// These are set before the stream opens.
	far       farEnd
	life      context.Context // ends when the stream is over in both directions
	limits    limits
	maxItem   int
	budget    Budget
	growth    lease // the Inbound grows it
	overdraft lease // the Outbound grows it, and credit shrinks it

	// These signals each hold one value, and each has one receiver.
	credits  chan Credit   // the sum of the credit not yet taken
	taken    chan int      // the sum of the bytes read and not yet reported, if there is a budget
	wanted   chan int      // the size of the latest item that the peer is blocked on
	writable chan bool     // the latest change
	moved    chan struct{} // to the service: an item or credit has passed
	read     chan struct{} // to the feeder: the program has taken an item, if there is a budget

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
	blocked(size int)
	halfClose()
}

// NewStreamEnd returns an end that lasts at most as long as ctx. receives says
// whether it takes items. Somebody must call End, unless ctx ends.
func NewStreamEnd(ctx context.Context, receives bool) *StreamEnd {
	e := &StreamEnd{
		ctx: ctx, receives: receives, limits: remoteLimits, allowed: FirstWindow,
		credits: make(chan Credit, 1), writable: make(chan bool, 1), moved: make(chan struct{}, 1),
	}
	e.over, e.finish = context.WithCancelCause(ctx)
	e.life = e.over
	if receives {
		e.wanted = make(chan int, 1)
		e.head = newSegment(firstSegment)
		e.tail = e.head
	}
	return e
}

// NewServiceEnd is NewStreamEnd for the service's side. There End only ends the items
// from the caller, and the stream goes on until ctx ends.
func NewServiceEnd(ctx context.Context, receives bool) *StreamEnd {
	e := NewStreamEnd(ctx, receives)
	e.life = ctx
	return e
}

// Share gives the end what it has in common with other streams.
func (e *StreamEnd) Share(t Terms) {
	e.overdraft, e.maxItem, e.budget = newLease(t.Overdraft), t.MaxItem, t.Budget
	if !e.receives {
		return
	}
	e.growth = newLease(t.Growth)
	if t.Budget != nil {
		e.taken, e.read = make(chan int, 1), make(chan struct{}, 1)
	}
}

// Budget returns that of the end's server, or nil.
func (e *StreamEnd) Budget() Budget { return e.budget }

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

// Deliver takes an Item, a Credit or a Blocked frame from the peer. It never waits, and
// returns false for an item that the peer had no right to send.
func (e *StreamEnd) Deliver(f *codec.Frame) bool {
	switch {
	case f.Kind == codec.Credit:
		e.addCredit(Credit{int(f.Count), int(f.Bytes)})
	case !e.receives:
		return false
	case f.Kind == codec.Blocked:
		e.want(min(int(f.Bytes), e.maxItem))
	case e.over.Err() != nil:
		ended, _ := e.Result()
		return !ended // else the peer has yet to hear that the context has ended
	case f.Flags&codec.End != 0:
		e.End(nil)
	case !e.allowed.any():
		return false
	default:
		e.allowed = e.allowed.minus(oneItem(len(f.Body)))
		e.push(Item{Body: f.Body, Size: len(f.Body)})
	}
	return true
}

// Emitted tells the end of each of its frames that goes out, so that it knows what
// the peer may send.
func (e *StreamEnd) Emitted(f *codec.Frame) {
	if f.Kind == codec.Credit {
		e.allowed = e.allowed.plus(Credit{int(f.Count), int(f.Bytes)})
	}
}

// Taken returns the bytes of the items that the program has read and credited since
// the last call. Only an end with a budget counts them.
func (e *StreamEnd) Taken() int {
	bytes, _ := chans.Poll(e.taken)
	return bytes
}

// WasRead reports whether the program has taken an item since the last call, even if it
// has given no credit for it yet. Only an end with a budget notes that.
func (e *StreamEnd) WasRead() bool {
	_, read := chans.Poll(e.read)
	return read
}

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

// Moved reports whether an item or credit has passed since the last call. It is for the
// service alone, since a second caller would take that news from the first.
func (e *StreamEnd) Moved() bool {
	_, moved := chans.Poll(e.moved)
	return moved
}

func (e *StreamEnd) noteMoved() { chans.Offer(e.moved, struct{}{}) }

// addCredit never waits, since only the feeder fills the channel.
func (e *StreamEnd) addCredit(c Credit) {
	e.overdraft.give(c.memory())
	earlier, _ := chans.Poll(e.credits)
	e.credits <- c.plus(earlier)
	e.noteMoved()
}

// want never waits either.
func (e *StreamEnd) want(size int) {
	chans.Drain(e.wanted)
	e.wanted <- size
}

func (e *StreamEnd) push(it Item) {
	e.tail = e.tail.push(it)
	e.noteMoved()
}

// firstSegment is all the queue that a stream needs if it is read promptly.
const firstSegment = 16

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
	s.next = newSegment(2 * cap(s.items))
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

func (r *remoteEnd) blocked(size int) {
	r.outlet.Emit(codec.Frame{Kind: codec.Blocked, ID: r.id, Bytes: uint32(size)})
}

// localEnd is the other end of a stream in this process.
type localEnd struct {
	end    *StreamEnd
	onOpen func() // nil towards the service
	isOpen bool   // the Outbound owns this
}

// Join connects two ends in this process. The service's end calls opened, perhaps
// twice, when it opens the stream or first tries to send. Their unread items share overdraft.
func Join(caller, service *StreamEnd, overdraft *Pool, opened func()) {
	caller.limits, service.limits = localLimits, localLimits
	service.overdraft = newLease(overdraft)
	if service.receives {
		caller.overdraft = newLease(overdraft)
	}
	caller.far, service.far = &localEnd{end: service}, &localEnd{end: caller, onOpen: opened}
}

func (l *localEnd) opened()         { l.onOpen() }
func (l *localEnd) credit(c Credit) { l.end.addCredit(c) }
func (l *localEnd) halfClose()      { l.end.End(nil) }

func (l *localEnd) item(it Item) {
	l.openOnce()
	l.end.push(it)
}

func (l *localEnd) blocked(size int) {
	l.openOnce()
	l.end.want(size)
}

func (l *localEnd) openOnce() {
	if !l.isOpen && l.onOpen != nil {
		l.onOpen()
	}
	l.isOpen = true
}
