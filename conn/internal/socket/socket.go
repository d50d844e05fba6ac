// Package socket is what a server's connection and a client have in common: a
// [Socket] with its reader and its responder, and the culler of idle ones.
//
// The actor that owns a socket waits only for actors that never wait, so all others
// may wait for its mailbox and no cycle can form.
package socket

import (
	"context"
	"errors"
	"math"
	"net"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/wire"
	"github.com/stagecoach/stagecoach/internal/chans"
	"github.com/stagecoach/stagecoach/internal/transport"
)

// DefaultMaxBody is the largest body of a side that states none.
const DefaultMaxBody = 64 << 20

// Conn is a connection whose handshake has succeeded.
type Conn struct {
	Raw     net.Conn
	Stream  net.Conn // Raw, or the layers over it
	Session wire.Session
	Theirs  codec.Hello
}

// Has reports whether the connection's format has a feature.
func (c *Conn) Has(f wire.Features) bool { return c.Session != nil && c.Session.Features()&f != 0 }

// Receipts reports that the server names each send that it has handled, and answers
// inquiries about a lost connection.
func (c *Conn) Receipts() bool { return c.Theirs.Connection != 0 }

// Socket is one connection with its reader and responder, as its owner sees it. A
// server's connection has one, and a client one after another.
type Socket struct {
	// Fixed once the responder has started; any goroutine may read them.
	Conn
	owner    Owner
	buffers  Buffers
	maxBody  int         // that this side takes
	lastSend chan uint64 // the responder ends with the id of the last send that it began to write

	// Only the owner touches the rest.
	output
	reader    actor.Ref[*Batch]
	state     state
	reading   readState
	reads     int
	keepalive keepalive
	overdraft *transport.Pool // of its streams; nil until the first
}

// state only moves forward.
type state uint8

const (
	connecting state = iota
	open
	closingWrite // the sending half closes after the frames in hand
	writeClosed  // the responder has been told so
	closed
)

// New returns a socket that has no connection yet. maxBody is the largest body that it reads.
func New(owner Owner, buffers Buffers, maxBody int) *Socket {
	return &Socket{
		owner: owner, buffers: buffers, maxBody: maxBody,
		lastSend: make(chan uint64, 1),
		output:   output{spare: make(chan []codec.Frame, writeBatches)},
	}
}

// StartReader starts the reader, which first has its policy open the connection.
func (s *Socket) StartReader(parent actor.Parent, policy Policy) (err error) {
	r := &reader{socket: s, policy: policy}
	s.reader, err = spawn(parent, s, actor.Spec{Name: "reader", Mailbox: ReadBatches + 1}, r.run)
	return err
}

// Establish takes over the connection that the reader has opened, and starts the responder.
func (s *Socket) Establish(parent actor.Parent, c Conn) error {
	if c.Theirs.MaxBody <= 0 {
		c.Theirs.MaxBody = max(DefaultMaxBody, s.maxBody)
	}
	s.Conn, s.state = c, open
	keepQueueShort(c.Raw)
	return s.StartResponder(parent)
}

// StartResponder starts the responder again after ReleaseIdle.
func (s *Socket) StartResponder(parent actor.Parent) (err error) {
	w := &responder{socket: s}
	s.responder, err = spawn(parent, s, actor.Spec{Name: "responder", Mailbox: writeBatches}, w.run)
	return err
}

// ReleaseIdle stops the responder of a quiet socket whose reader is ending, and drops
// its buffers. It returns a function that waits until both have ended.
func (s *Socket) ReleaseIdle() (wait func()) {
	reader, responder := s.reader.Done(), s.responder.Done()
	Dismiss(s.responder.Handle)
	chans.Drain(s.spare)
	s.reader, s.responder = actor.Ref[*Batch]{}, actor.Ref[writeBatch]{}
	s.out, s.free, s.posted = nil, nil, 0
	return func() {
		<-reader
		<-responder
	}
}

// spawn starts a reader or a responder, whose failure ends the socket.
func spawn[M any](parent actor.Parent, s *Socket, spec actor.Spec, run func(context.Context, *actor.Context[M]) error) (actor.Ref[M], error) {
	spec.Restart = actor.Temporary
	return actor.Loop(parent, spec, func(c *actor.Context[M]) (func(context.Context) error, error) {
		return func(ctx context.Context) error {
			err := errors.New("the connection's " + spec.Name + " crashed; the log has the cause")
			defer func() {
				if err != nil {
					s.report(ctx, Failed{s, err})
				}
			}()
			err = run(ctx, c)
			return nil
		}, nil
	})
}

// report is Tell for a reader or a responder, and stops waiting when that is told to stop.
// A client that is restarting leaves its mailbox unread until both have ended.
func (s *Socket) report(ctx context.Context, message any) bool {
	err := s.owner.TrySend(Event{message})
	if err != nil {
		err = s.owner.Send(ctx, Event{message})
	}
	return err == nil
}

// Open reports that the handshake has succeeded, and that the socket is not closed.
func (s *Socket) Open() bool { return s.state != connecting && s.state != closed }

// OnBatch notes what the reader has seen. Give the batch back with Recycle.
func (s *Socket) OnBatch(b *Batch) {
	s.reading = b.readState
	s.reads++
	s.keepalive.onRead(b.progressed)
}

// Recycle lets the reader go on.
func (s *Socket) Recycle(b *Batch) {
	clear(b.Frames)
	b.Frames = b.Frames[:0]
	_ = s.reader.TrySend(b) // its mailbox has room for all its batches
}

// Reads returns how many batches the reader has delivered.
func (s *Socket) Reads() int { return s.reads }

// Partial reports that a frame has begun to arrive, and not ended.
func (s *Socket) Partial() bool { return s.reading.partial && s.state != closed }

// Responder is for watching the responder's end, after which LastSend is exact.
func (s *Socket) Responder() actor.Watchable { return s.responder }

// LastSend returns the id of the last send that may have reached the peer. Call it
// once, after Close.
func (s *Socket) LastSend() uint64 {
	select {
	case id := <-s.lastSend:
		return id
	default: // the responder is stuck, and may yet write any
		return math.MaxUint64
	}
}

// Close ends the socket at once, and stops its reader. It closes the raw connection,
// because closing TLS can wait for a peer that does not read.
func (s *Socket) Close() {
	if s.state == closed {
		return
	}
	s.state, s.out, s.unwritten = closed, nil, weight{}
	if s.Raw != nil {
		s.Raw.Close()
	}
	Dismiss(s.reader.Handle)
}

// Dismiss stops an actor and does not wait.
func Dismiss(h actor.Handle) {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	_ = h.Stop(ended) // it only says that the actor has yet to end
}

// CloseWrite closes the sending half of a connection that has one.
func CloseWrite(c net.Conn) error {
	if half, ok := c.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// IsLocal reports whether traffic to or from addr stays on this machine.
func IsLocal(addr net.Addr) bool {
	if tcp, ok := addr.(*net.TCPAddr); ok {
		return tcp.IP.IsLoopback()
	}
	return addr != nil && (addr.Network() == "unix" || addr.Network() == "pipe")
}
