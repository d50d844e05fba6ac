package conn

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
)

const (
	// frameWeight is what an unwritten frame counts for beside its body.
	frameWeight = 128
	// ticks is how many times in a PeerTimeout a busy link is looked at.
	ticks = 5
	// linger is how long a closing link waits for the peer's end of the stream.
	linger = time.Second
)

var errSilent = errors.New("the peer has gone silent")

// handshake is an established connection.
type handshake struct {
	raw     net.Conn
	stream  net.Conn // raw, or TLS over it
	session Session
	theirs  codec.Hello
	peer    dispatch.Peer
}

// link is one socket with its reader and responder, as its owner sees it. A
// server's connection has one, and a client one after another.
type link struct {
	// Fixed; any goroutine may read them.
	owner       actor.Ref[event]
	buffers     buffers
	verdicts    chan bool          // owner to reader: the answer to a claim or a lull
	spare       chan []codec.Frame // responder to owner: slices to fill again
	congested   chan struct{}      // the owner keeps a token here while the peer is behind
	lastWritten chan uint64        // the responder ends with the id of the last send that it began to write; nil at a server
	handshake                      // set by the owner before it starts the responder

	// Only the owner touches the rest.
	reader    actor.Ref[*batch]
	responder actor.Ref[shipment]
	out       []codec.Frame
	unwritten int  // the weight of the frames not yet reported as written
	awaiting  bool // a shipment has asked for a report, and none may follow yet
	partial   bool
	finishing bool // close the sending half after out
	finished  bool
	closed    bool

	heard, spoke, wrote      bool // since the last tick
	silent, stalled, dawdled int  // ticks
}

func newLink(owner actor.Ref[event], b buffers) *link {
	return &link{
		owner: owner, buffers: b,
		verdicts: make(chan bool, 1), spare: make(chan []codec.Frame, shipments), congested: make(chan struct{}, 1),
	}
}

// Buffer, Free, Emit, Congested and MaxBody implement dispatch.Outlet.
func (l *link) Buffer(size int) []byte { return l.buffers.get(size) }
func (l *link) Free(body []byte)       { l.buffers.put(body) }
func (l *link) Emit(f codec.Frame)     { tell(l.owner, &emitted{l, f}) }
func (l *link) Congested() bool        { return len(l.congested) > 0 }
func (l *link) MaxBody() int           { return l.theirs.MaxBody }

// Complete implements dispatch.Link.
func (l *link) Complete(jobs dispatch.Jobs) { tell(l.owner, completed{jobs}) }

func (l *link) open() bool { return l.session != nil && !l.closed }

func (l *link) has(f Features) bool { return l.session != nil && l.session.Features()&f != 0 }

// receipts reports that the server names each send that it has handled, and answers
// inquiries about a lost connection.
func (l *link) receipts() bool { return l.theirs.Connection != 0 }

// spawn starts a reader or a responder, whose failure ends the link.
func spawn[M any](parent actor.Parent, l *link, spec actor.Spec, run func(context.Context, *actor.Context[M]) error) (actor.Ref[M], error) {
	spec.Restart = actor.Temporary
	return actor.Loop(parent, spec, func(c *actor.Context[M]) (func(context.Context) error, error) {
		return func(ctx context.Context) error {
			err := errors.New("the connection's " + spec.Name + " crashed; the log has the cause")
			defer func() {
				if err != nil {
					l.report(ctx, hangup{l, err})
				}
			}()
			err = run(ctx, c)
			return nil
		}, nil
	})
}

// report is tell for a reader or a responder, which must not outwait its own life:
// a client that is restarting leaves its mailbox unread until they have ended.
func (l *link) report(ctx context.Context, m any) bool {
	return l.owner.TrySend(event{m}) == nil || l.owner.Send(ctx, event{m}) == nil
}

// establish takes over the socket and starts the responder.
func (l *link) establish(parent actor.Parent, h handshake) error {
	if h.theirs.MaxBody <= 0 {
		h.theirs.MaxBody = defaultMaxFrame
	}
	l.handshake = h
	keepQueueShort(h.raw)
	return l.startResponder(parent)
}

func (l *link) startResponder(parent actor.Parent) (err error) {
	l.responder, err = spawn(parent, l, actor.Spec{Name: "responder", Mailbox: shipments}, (&responder{link: l}).run)
	return err
}

// send queues a frame, and takes over its body.
func (l *link) send(f *codec.Frame) {
	if l.open() && !l.finishing {
		l.out = append(l.out, *f)
		l.unwritten += frameWeight + len(f.Body)
	}
}

// filling reports that the next write has begun to fill, and has room for more.
func (l *link) filling() bool { return len(l.out) > 0 && l.unwritten < writeSize/2 }

// ship hands the queued frames to the responder.
func (l *link) ship() {
	if l.awaiting || !l.open() || l.finished || len(l.out) == 0 && !l.finishing {
		return
	}
	l.finished, l.spoke = l.finishing, true
	l.awaiting = l.finishing || l.responder.Len() >= shipments-1 // so the mailbox never overflows
	l.post(shipment{frames: l.out, report: l.awaiting, last: l.finishing})
	select {
	case l.out = <-l.spare:
	default:
		l.out = nil
	}
}

// post can fail only if the responder has ended, and then a hangup follows.
func (l *link) post(s shipment) { _ = l.responder.TrySend(s) }

// probe asks the responder to report what it has written.
func (l *link) probe() {
	if l.unwritten > 0 && !l.awaiting && l.open() {
		l.awaiting = true
		l.post(shipment{report: true})
	}
}

func (l *link) onWritten(w written) {
	if l.closed {
		return
	}
	l.unwritten -= w.weight
	l.wrote = true
	l.awaiting = l.awaiting && !w.asked
}

func (l *link) onBatch(b *batch) {
	if l.heard, l.partial = true, b.partial; b.moved {
		l.dawdled = 0
	}
}

// recycle lets the reader go on.
func (l *link) recycle(b *batch) {
	clear(b.frames)
	b.frames = b.frames[:0]
	_ = l.reader.TrySend(b) // its mailbox has room for all its batches
}

func (l *link) pong(ping *codec.Frame) {
	if !l.Congested() { // else what is already queued says as much
		l.send(&codec.Frame{Kind: codec.Pong, ID: ping.ID})
	}
}

func (l *link) setCongested(on bool) {
	if on == l.Congested() {
		return
	}
	if on {
		l.congested <- struct{}{}
	} else {
		<-l.congested
	}
}

// tick looks after a link that has work in flight. It counts ticks and reads no
// clock, so a pause of this process does not make the peer look dead. deaf says
// that the owner itself keeps the reader waiting.
func (l *link) tick(deaf bool) error {
	if l.silent++; l.heard || deaf || !l.has(Pings) && !l.partial {
		l.silent = 0
	}
	if l.stalled++; l.wrote || !l.awaiting {
		l.stalled = 0
	}
	if l.dawdled++; !l.partial || deaf {
		l.dawdled = 0
	}
	switch {
	case l.silent >= ticks-1:
		return errSilent
	case l.dawdled > 2*ticks: // pings or a trickle must not hold a frame's memory for ever
		return errors.New("the peer does not finish its frame")
	}
	if (!l.heard || !l.spoke) && l.stalled == 0 { // a format may have pings that get no answer
		l.send(&codec.Frame{Kind: codec.Ping})
		l.ship()
	}
	l.heard, l.spoke, l.wrote = false, false, false
	l.probe()
	return nil
}

// close ends the socket at once. It closes the raw one, because closing TLS can
// wait for a peer that does not read.
func (l *link) close() {
	if l.closed {
		return
	}
	l.closed, l.out, l.unwritten, l.partial = true, nil, 0, false
	l.setCongested(false)
	if l.raw != nil {
		l.raw.Close()
	}
}

func closeWrite(c net.Conn) error {
	if half, ok := c.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}
