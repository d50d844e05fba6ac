package server

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/socket"
	"github.com/stagecoach/stagecoach/conn/internal/wire"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

// connection is the server's actor for one socket. It owns the requests in flight and
// the bytes that they hold, and outlives the socket until all have completed. Only
// that actor touches it, and its parts.
type connection struct {
	socket.Loop
	server    *Server
	socket    *socket.Socket
	link      *link // nil until the peer is accepted
	handshake *handshake

	requests requests
	streams  streams
	outboxes outboxes
	receipts receipts
	account  account
	idler    idler
	closer   closer

	paused       []*socket.Batch // kept from the reader
	stopAwaiting func()          // set while it awaits a lease for sends or items that it has had to take
	active       time.Time       // when it last had work
	ticker       *socket.Alarm
	totals       Totals
}

func (s *Server) startConnection(raw net.Conn) error {
	spec := actor.Spec{Name: "connection#", Mailbox: 16, Restart: actor.Temporary, Children: actor.Policy{Strategy: actor.Dynamic}}
	_, err := actor.Loop(s.connections, spec, func(c *actor.Context[socket.Event]) (func(context.Context) error, error) {
		n := newConnection(s, c, raw)
		if err := n.socket.StartReader(c, &readerPolicy{handshake: n.handshake, owner: c.Self()}); err != nil {
			return nil, err
		}
		s.culler.Join(c.Self())
		c.OnShutdown(n.Turn(n.closer.drain))
		c.Defer(n.cleanUp)
		return n.run, nil
	})
	return err
}

func newConnection(s *Server, c *actor.Context[socket.Event], raw net.Conn) *connection {
	n := &connection{server: s, socket: socket.New(c.Self(), s.buffers, s.cfg.MaxFrame), active: time.Now()}
	n.Loop = socket.Loop{C: c, Handler: n}
	n.socket.Raw = raw
	n.handshake = &handshake{server: s, conn: socket.Conn{Raw: raw}, record: &record{connection: c.Self()}}
	n.requests.conn, n.streams.conn, n.receipts.conn, n.idler.conn, n.closer.conn = n, n, n, n, n
	n.receipts.history = &n.handshake.record.history
	n.account.budget = s.budget
	return n
}

func (n *connection) run(context.Context) error {
	defer func() {
		if n.C.Hibernating() {
			return
		}
		n.closer.hangUp(net.ErrClosed)
		s, totals := n.server, n.totals // it answers no inspection from here on
		s.culler.Leave(n.C.Self(), func() { s.departed.add(totals) })
	}()
	return n.Run()
}

// Handle takes one event.
func (n *connection) Handle(e socket.Event) {
	switch m := e.Message.(type) {
	case *socket.Batch:
		n.socket.OnBatch(m)
		for i := range m.Frames {
			n.receive(&m.Frames[i], len(m.Frames)-i)
		}
		n.paused = append(n.paused, m)
	case completed:
		for r := m.requests.Pop(); r != nil; r = m.requests.Pop() {
			n.requests.finish(r)
		}
	case socket.Written:
		n.socket.OnWritten(m)
	case *socket.Emitted:
		n.streams.emit(&m.Frame)
	case streamQuestion:
		m.reply.Send(n.streams.endpointOf(m.id))
	case reserved:
		n.account.add(&n.account.of(m.service).replies, 0, m.bytes)
	case *socket.Opened:
		n.onOpened(m.Conn)
	case socket.Failed:
		n.closer.hangUp(m.Err)
	case socket.Cull:
		n.closer.onCull(m)
	case interrupted:
		n.idler.onInterrupted(m)
	case inquiry:
		n.receipts.onInquirer(m)
	case inspection:
		m.reply.Send(n.stats())
	}
}

func (n *connection) onOpened(c socket.Conn) {
	if n.closer.phase == closed {
		return
	}
	n.idler.checkAfter(n.server.cfg.PeerTimeout)
	if n.closer.phase != handshaking { // a reader has resumed
		return
	}
	if err := n.socket.Establish(n.C, c); err != nil {
		n.closer.hangUp(err)
		return
	}
	n.active, n.account.id = n.Now, n.handshake.account
	n.link = newLink(n, nil)
	session := bridge.NewSession(n.link, n.handshake.peer, c.Theirs.Client)
	if r, ok := c.Session.(wire.Refuser); ok {
		session.Refusal = r.Refusal
	}
	n.requests.session = session
	n.closer.advance(serving)
}

// receive takes one frame; left is how many more its batch has, itself included.
func (n *connection) receive(f *socket.Inbound, left int) {
	if !n.socket.Open() {
		return
	}
	if f.Leased > 0 {
		n.account.add(&n.account.of(f.Endpoint.Service()).requests, 0, f.Leased)
	}
	n.totals.BytesIn += uint64(len(f.Body))
	switch {
	case f.IsRequest():
		n.requests.admit(f, left)
	case f.Kind == codec.Item || f.Kind == codec.Credit || f.Kind == codec.Blocked:
		n.streams.feed(f)
	case f.Refusal != nil:
	case f.Kind == codec.Cancel:
		n.requests.cancel(f.ID)
	case f.Kind == codec.Reply && n.socket.Has(wire.Answers):
		n.active = n.Now
		n.socket.Send(&f.Frame)
	case f.Kind == codec.Ping:
		n.socket.Pong(&f.Frame)
	case f.Kind == codec.GoAway:
		n.closer.advance(sealed)
	case f.Kind == codec.Inquiry:
		n.receipts.onInquiry(&f.Frame)
	}
}

// send queues a frame from a service, whose share of the budget it counts against.
func (n *connection) send(from *holdings, f *codec.Frame) {
	before := n.socket.Unwritten()
	n.socket.Send(f)
	n.account.queued(&from.replies, n.socket.Unwritten()-before)
	n.totals.BytesOut += uint64(len(f.Body))
}

// Expecting implements loop.Actor.
func (n *connection) Expecting() bool { return n.socket.Filling() && len(n.streams.open) > 0 }

// Flush ends a burst of events.
func (n *connection) Flush() error {
	n.outboxes.submit(&n.Loop)
	n.receipts.flush()
	n.closer.step()
	n.regulate()
	if !n.idler.released {
		n.socket.Flush()
	} else if n.socket.Queued() {
		n.idler.interrupt()
	}
	if n.closer.phase == closed && n.requests.inFlight() == 0 {
		return actor.Done
	}
	if !n.ticker.IsSet() && (n.account.leasing || n.socket.Open() && n.watched()) {
		n.Set(&n.ticker, n.server.cfg.PeerTimeout/socket.Ticks, n.onTick)
	}
	return nil
}

// regulate squares the connection with the budget. A peer that is behind with its
// replies, or has sent more than there is room for, is not read from.
func (n *connection) regulate() {
	n.account.matchUnwritten(n.socket.Unwritten())
	short := n.account.settle()
	writable := n.account.keepsUp()
	n.setWritable(writable)
	if short == nil {
		n.streams.endWait()
		if n.stopAwaiting != nil { // or its place in the budget's queue would hold up others
			n.stopAwaiting()
		}
	} else if n.requests.sends+len(n.streams.waiting) > 0 && n.socket.Open() {
		n.awaitLease(short)
		return
	}
	if writable {
		for _, b := range n.paused {
			n.socket.Recycle(b)
		}
		n.paused = n.paused[:0]
	}
}

// setWritable announces a change in whether the peer keeps up, to its services and streams.
func (n *connection) setWritable(writable bool) {
	if was := !n.outboxes.unwritable; writable == was {
		return
	}
	n.outboxes.announce(n.requests.session, writable)
	n.outboxes.submit(&n.Loop)
	for _, s := range n.streams.open {
		s.request.Stream().SetWritable(writable)
	}
}

// awaitLease has a task wait for the bytes that h lacks, unless one is waiting already.
func (n *connection) awaitLease(h *holding) {
	if n.stopAwaiting != nil {
		return
	}
	budget, id := n.account.budget, n.account.id
	service, use, bytes := h.service, h.use, h.uncovered()
	var err error
	ctx, cancel := context.WithCancel(n.C.Context())
	n.stopAwaiting = cancel
	n.Go(func(context.Context) { err = budget.await(ctx, id, use, bytes) }, func() {
		cancel()
		n.stopAwaiting = nil
		if err == nil {
			n.account.add(&n.account.of(service).requests, 0, bytes)
		}
	})
}

// busy reports that the connection has work, and so must not be closed as idle.
func (n *connection) busy() bool {
	return n.requests.inFlight()+n.receipts.inquiries > 0 || n.socket.Partial() || n.socket.Behind() ||
		n.closer.phase == flushing
}

// watched reports that the peer must show signs of life.
func (n *connection) watched() bool { return n.busy() || n.socket.Awaiting() || len(n.paused) > 0 }

func (n *connection) onTick() {
	n.account.trim()
	if !n.socket.Open() || n.idler.released {
		return
	}
	if !n.watched() {
		n.socket.TickIdle()
		return
	}
	n.receipts.reportAdmitted()
	if err := n.socket.Tick(len(n.paused) == socket.ReadBatches); err != nil {
		n.closer.hangUp(err)
	} else if n.socket.Stalled() {
		n.closer.hangUp(errors.New("the peer does not read its replies"))
	}
}

// cleanUp runs once the reader, the responder and all tasks have ended.
func (n *connection) cleanUp() {
	if n.outboxes.unwritable {
		n.outboxes.announce(n.requests.session, true)
	}
	n.outboxes.deliverAll()
	if h := n.handshake; h.account != nil {
		n.server.budget.close(h.account)
	}
	if record := n.handshake.record; record.key.number != 0 {
		record.history.Trim()
		_ = n.server.archive.Send(context.Background(), archiveMessage{closed: record}) // it fails only when all is stopping
	}
}
