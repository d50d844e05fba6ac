package conn

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"syscall"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
)

// connection is the server's actor for one socket. It owns the calls in flight
// and the bytes that they hold, and outlives the socket until all have completed.
// Only that actor touches it.
type connection struct {
	*link
	server *Server
	c      *actor.Context[event]
	origin *dispatch.Origin
	now    time.Time
	active time.Time // when it last had work

	calls    map[uint64]*dispatch.Job // calls and streams, by id
	streams  map[uint64]*upstream
	sends    int
	slab     []dispatch.Job
	outboxes outboxes
	credits  []codec.Frame
	highest  uint64 // id admitted

	record     *record
	handled    []byte    // the entries of the next Receipt
	reported   uint64    // the latest send that the client knows to be admitted
	inquiries  int       // about lost connections, which it is answering
	inquirers  []inquiry // other connections that ask about this one
	progressed bool      // a timer is set to answer them

	account
	charged   int      // the part of used that is unwritten frames
	claimed   int      // and the part that is bodies still being read
	gathering func()   // cancels the wait for a large send's bytes
	gathered  chan int // the tokens that it won
	paused    []*batch // kept from the reader

	dozing      bool
	interrupted bool // it has set the read deadline
	stopHush    func()

	leaving leaving
	ticking bool
	totals  Totals
}

func (s *Server) startConnection(raw net.Conn) error {
	spec := actor.Spec{Name: "connection#", Mailbox: 16, Restart: actor.Temporary, Children: actor.Policy{Strategy: actor.Dynamic}}
	_, err := actor.Loop(s.connections, spec, func(c *actor.Context[event]) (func(context.Context) error, error) {
		n := &connection{link: newLink(c.Self(), s.buffers), server: s, c: c, account: account{budget: s.budget}, active: time.Now()}
		n.raw = raw
		n.record = &record{connection: c.Self()}
		g := &gate{server: s, record: n.record}
		err := n.startReader(g, func(ctx context.Context, in *inbuf) (handshake, error) {
			return g.greet(ctx, raw, in)
		})
		if err != nil {
			return nil, err
		}
		notify(s.culler, notice{join: c.Self()})
		c.OnShutdown(n.turn(n.drain))
		c.Defer(n.end)
		return n.run, nil
	})
	return err
}

func (n *connection) startReader(g *gate, greet func(context.Context, *inbuf) (handshake, error)) error {
	return startReader(n.c, &reader{link: n.link, maxBody: n.server.cfg.MaxFrame, vet: g.vet}, greet)
}

func (n *connection) run(context.Context) error {
	defer func() {
		if !n.c.Hibernating() {
			n.hangUp(net.ErrClosed)
			// It answers no inspection from here on, so the culler takes over its totals.
			notify(n.server.culler, notice{leave: n.owner, totals: n.totals})
		}
	}()
	return pump(n.c, &n.now, n)
}

// turn makes f a timer's function.
func (n *connection) turn(f func()) func(context.Context) error {
	return func(context.Context) error {
		n.now = time.Now()
		f()
		return n.flush()
	}
}

// offTurn runs work, which may wait, and afterwards then on the connection's turn.
func (n *connection) offTurn(work func(context.Context), then func()) (cancel func()) {
	return actor.Go(n.c.Scope,
		func(ctx context.Context) (none struct{}, _ error) { work(ctx); return none, nil },
		func(ctx context.Context, _ struct{}, _ error) error { return n.turn(then)(ctx) })
}

func (n *connection) handle(m any) {
	switch m := m.(type) {
	case *batch:
		n.onBatch(m)
		for i := range m.frames {
			n.receive(&m.frames[i], len(m.frames)-i)
		}
		n.paused = append(n.paused, m)
	case completed:
		for j := m.jobs.Pop(); j != nil; j = m.jobs.Pop() {
			n.finish(j)
		}
	case written:
		n.onWritten(m)
	case *emitted:
		n.emit(&m.frame)
	case *claim:
		n.onClaim(m)
	case lull:
		n.onLull(m)
	case *greeted:
		n.onGreeted(m.handshake)
	case hangup:
		n.hangUp(m.err)
	case cull:
		n.onCull(m)
	case inquiry:
		n.hangUp(net.ErrClosed) // the answer must stay true
		n.inquirers = append(n.inquirers, m)
		n.noteProgress() // some may have come since the asker last heard
	case inspection:
		m.reply.Send(n.stats())
	}
}

func (n *connection) onGreeted(h handshake) {
	if n.closed {
		return
	}
	if n.hushAfter(n.server.cfg.PeerTimeout); n.session != nil { // it has woken
		return
	}
	if err := n.establish(n.c, h); err != nil {
		n.hangUp(err)
		return
	}
	n.origin, n.active = dispatch.NewOrigin(n.link, h.peer, h.theirs.Client), n.now
	if r, ok := h.session.(Refuser); ok {
		n.origin.Refusal = r.Refusal
	}
	if n.leaving.draining {
		n.leave()
	}
	if age := n.server.cfg.MaxAge; age > 0 && n.has(GoAways) {
		n.c.After(age-age/10+rand.N(age/5+1), n.turn(n.leave))
	}
}

// receive takes one frame; left is how many more its batch has, itself included.
func (n *connection) receive(f *inbound, left int) {
	if !n.open() {
		return
	}
	n.used -= f.leased
	n.claimed -= f.leased
	n.totals.BytesIn += uint64(len(f.Body))
	switch f.Kind {
	case codec.Call, codec.Send, codec.Open:
		n.admit(f, left)
	case codec.Item, codec.Credit:
		n.feed(f)
	case codec.Cancel:
		if j := n.calls[f.ID]; j != nil {
			j.Cancel()
		}
	case codec.Reply:
		if n.has(Answers) {
			n.active = n.now
			n.send(&f.Frame)
		}
	case codec.Ping:
		n.pong(&f.Frame)
	case codec.GoAway:
		n.seal()
	case codec.Inquiry:
		n.onInquiry(&f.Frame)
	}
}

func (n *connection) expecting() bool {
	return n.filling() && len(n.streams) > 0
}

func (n *connection) flush() error {
	n.submit()
	for i := range n.credits {
		n.send(&n.credits[i])
	}
	n.credits = n.credits[:0]
	n.sendReceipt()
	if n.outboxes.busy == 0 { // or requests on the next connection could overtake those of this one
		n.sendFinalGoAway()
		n.answerInquirers(false)
	}
	n.endQuietStreams()
	n.regulate()
	if n.depart(); !n.dozing {
		n.ship()
	} else if len(n.out) > 0 {
		n.interrupt()
	}

	if n.closed && len(n.calls)+n.sends == 0 {
		return actor.Done
	}
	if !n.ticking && n.open() && (n.busy() || n.awaiting || len(n.paused) > 0) {
		n.ticking = true
		n.c.After(n.server.cfg.PeerTimeout/ticks, n.turn(n.onTick))
	}
	return nil
}

// regulate squares the connection with the budget. A peer that is behind with its
// replies, or has sent more than there is room for, is not read from.
func (n *connection) regulate() {
	n.used += n.unwritten - n.charged
	n.charged = n.unwritten
	shortfall := n.balance()
	n.setCongested(n.unwritten > allowance && (shortfall > 0 || n.unwritten > n.backlog()))
	if n.open() && (n.Congested() || shortfall > 0 && n.sends > 0) {
		return
	}
	for _, b := range n.paused {
		n.recycle(b)
	}
	n.paused = n.paused[:0]
}

func (n *connection) busy() bool {
	return len(n.calls)+n.sends+n.inquiries > 0 || n.partial || n.unwritten >= reportEvery || n.finishing && n.unwritten > 0
}

func (n *connection) onTick() {
	n.ticking = false
	if !n.open() || n.dozing {
		return
	}
	if !n.busy() && !n.awaiting && len(n.paused) == 0 {
		n.silent = 0
		return
	}
	n.reportAdmitted()
	if err := n.tick(len(n.paused) == batches || n.gathering != nil); err != nil {
		n.hangUp(err)
	} else if n.stalled >= 2*ticks {
		n.hangUp(errors.New("the peer does not read its replies"))
	}
}

// hangUp ends the socket. Calls are cancelled; sends go on.
func (n *connection) hangUp(cause error) {
	if n.closed {
		return
	}
	if !n.finishing && !ordinary(cause) {
		n.server.warn(n.c.Scope).Stringer("peer", n.raw.RemoteAddr()).Err(cause).Msg("closing a connection")
	}
	if errors.Is(cause, dispatch.Unauthenticated) {
		n.totals.Denied++
	}
	if v, ok := errors.AsType[violation](cause); ok && !n.finishing {
		n.send(&codec.Frame{Kind: codec.GoAway, Flags: codec.End, ID: n.highest, Fault: v.cause.Fault()})
		n.closeGently()
		return
	}
	for _, j := range n.calls { // first, since the close releases those that congestion has held
		n.origin.Abandon(j)
	}
	n.close()
	<-n.server.slots
	if n.gathering != nil {
		n.gathering()
	}
	n.used, n.claimed = n.used-n.claimed, 0
	dismiss(n.reader.Handle)
}

// ordinary reports whether err is just how connections end.
func ordinary(err error) bool {
	for _, usual := range []error{io.EOF, net.ErrClosed, io.ErrClosedPipe, syscall.ECONNRESET, syscall.EPIPE} {
		if errors.Is(err, usual) {
			return true
		}
	}
	return false
}

// end runs once the reader, the responder and all tasks have ended.
func (n *connection) end() {
	for _, o := range n.outboxes.all {
		o.deliver(&o.earlier) // an actor that has been told to stop starts no task
		o.deliver(&o.jobs)
	}
	if len(n.gathered) > 0 {
		n.held += <-n.gathered
	}
	n.give(n.held)
	if n.record.key.number != 0 {
		n.record.history.Trim()
		_ = n.server.archive.Send(context.Background(), archiveMessage{closed: n.record}) // it fails only when all is stopping
	}
	if n.origin != nil {
		n.origin.Close()
	}
}

func (n *connection) stats() ConnStats {
	s := ConnStats{Totals: n.totals, Path: n.c.Path(), Peer: n.peer, InFlight: len(n.calls) + n.sends, Unwritten: n.unwritten}
	if s.Peer.Addr = n.raw.RemoteAddr(); !n.busy() {
		s.Idle = n.now.Sub(n.active)
	}
	return s
}
