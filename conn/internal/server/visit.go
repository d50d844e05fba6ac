package server

import (
	"context"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/flow"
	"github.com/stagecoach/stagecoach/conn/internal/socket"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
	"github.com/stagecoach/stagecoach/internal/transport"
)

// smallReply is the size up to which a reply is taken for written once its exchange has it.
const smallReply = 8 << 10

// stillTimeouts is for how many times PeerTimeout an unwatched duplex may stand still.
const stillTimeouts = 12

// visit is an Exchange as the gateway sees it. To the connection it acts as a client
// would: it keeps to a stream's window, and gives credit for the items that it passes on.
type visit struct {
	visitor  *visitor
	request  *socket.Inbound
	reserved int // for a body that has yet to arrive
	started  bool

	unwatched  bool      // as in the Exchange
	stillSince time.Time // of an unwatched duplex; zero while it moves

	// From the service.
	accepted  bool   // the stream is open
	pending   output // what the exchange has yet to take
	unwritten int    // bytes that it has taken, and may still be writing
	taker     answer // of its wait for more

	// To the service.
	room   transport.Credit
	sender answer // of its wait for room
}

// output is what an exchange gets from the gateway.
type output struct {
	items   [][]byte
	reply   []byte
	err     *dispatch.Error
	ended   bool
	settled bool // the exchange need not say when it ends
}

func (o *output) size() int {
	size := len(o.reply)
	for _, item := range o.items {
		size += len(item)
	}
	return size
}

// answer is zero while nobody waits.
type answer = actor.Reply[output]

func (v *visit) reserve(size int, to answer) {
	n, more := v.visitor.conn, max(size-v.reserved, 0)
	charged := n.requests.charge(v.request, more)
	switch {
	case charged:
		v.reserved += more
		to.Send(output{})
	case v.accepted:
		v.awaitRoom(more, to)
	default:
		to.Send(output{err: overBudget(size)})
	}
}

// awaitRoom has a large item wait for its lease, as a reader would.
func (v *visit) awaitRoom(bytes int, to answer) {
	n, service := v.visitor.conn, v.request.Endpoint.Service()
	budget, id, err := n.account.budget, n.account.id, error(nil)
	n.Go(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, itemWait)
		defer cancel()
		err = budget.await(ctx, id, useOf(service, flow.Requests), bytes)
	}, func() {
		if err != nil {
			to.Send(output{err: overBudget(bytes)})
			return
		}
		n.account.add(&n.account.of(service).requests, bytes, bytes)
		v.reserved += bytes
		if v.visitor.visits[v.request.ID] != v { // it has ended meanwhile
			v.unreserve()
		}
		to.Send(output{})
	})
}

// unreserve leaves the lease with the connection, which is about to charge the body itself.
func (v *visit) unreserve() {
	if a := &v.visitor.conn.account; v.reserved > 0 {
		a.add(&a.of(v.request.Endpoint.Service()).requests, -v.reserved, 0)
		v.reserved = 0
	}
}

func (v *visit) start(body []byte, deadline time.Time, to answer) {
	n, f := v.visitor.conn, *v.request
	f.Body = body
	if !deadline.IsZero() {
		f.Timeout = max(deadline.Sub(n.Now), 1)
	}
	v.unreserve()
	v.started, v.taker = true, to
	n.receive(&f, 1)
}

// deliver gives the connection a frame of this visit.
func (v *visit) deliver(f codec.Frame) {
	f.ID = v.request.ID
	v.visitor.conn.receive(&socket.Inbound{Frame: f}, 1)
}

func (v *visit) feed(item []byte, to answer) {
	v.unreserve()
	v.room.Items--
	v.room.Bytes -= len(item)
	v.sender = to
	v.deliver(codec.Frame{Kind: codec.Item, Body: item})
	v.answerSender()
}

// answerSender lets the exchange read its next item, once the window and the budget have room.
func (v *visit) answerSender() {
	if len(v.visitor.conn.streams.waiting) > 0 && !v.pending.ended {
		v.visitor.heldUp = true
		return
	}
	if v.pending.ended || v.room.Items > 0 && v.room.Bytes > 0 {
		v.sender.Send(output{ended: v.pending.ended})
		v.sender = answer{}
	}
}

// endIfStill ends an unwatched duplex whose window is full, and whose handler has long
// neither received nor sent. Nobody then reads or writes its connection, so the handler
// could wait for ever for a caller who has left. A duplex that is merely quiet stays,
// since a read is waiting for its next item.
func (v *visit) endIfStill(now time.Time) {
	if !v.unwatched {
		return
	}
	n := v.visitor.conn
	stream, limit := n.streams.open[v.request.ID], stillTimeouts*n.server.cfg.PeerTimeout
	if stream == nil || v.sender == (answer{}) || v.taker == (answer{}) { // a read or a write is under way
		v.stillSince = time.Time{}
		return
	}
	read := stream.request.Stream().WasRead()
	if read || v.stillSince.IsZero() {
		v.stillSince = now
	}
	if now.Sub(v.stillSince) >= limit {
		stream.fail(dispatch.Errorf(dispatch.DeadlineExceeded, dispatch.Unknown,
			"the handler has neither received nor sent for %v, while items wait for it; to wait longer, set a deadline or use HTTP/2", limit))
	}
}

func (v *visit) next(to answer) {
	v.visitor.conn.socket.Wrote(v.unwritten)
	v.unwritten, v.taker = 0, to
	v.answerTaker()
}

// take takes a frame from the service.
func (v *visit) take(f *codec.Frame) {
	v.stillSince = time.Time{}
	if f.Kind != codec.Reply && !v.accepted {
		v.accepted = true
		v.taker.Send(output{})
		v.taker = answer{}
	}
	switch f.Kind {
	case codec.Item:
		v.pending.items = append(v.pending.items, f.Body)
	case codec.Credit:
		v.room.Items += int(f.Count)
		v.room.Bytes += int(f.Bytes)
	case codec.Reply:
		v.pending.reply, v.pending.ended = f.Body, true
		if f.Fault != nil {
			v.pending.err = bridge.FromFault(f.Fault)
		}
	}
	v.answerSender()
	v.answerTaker()
}

// answerTaker hands over what is pending. The credit for it lets the service prepare
// as much again, and no more, while that is being written.
func (v *visit) answerTaker() {
	out := v.pending
	if v.taker == (answer{}) || len(out.items) == 0 && !out.ended {
		return
	}
	v.pending.items, v.pending.reply = nil, nil
	v.unwritten += out.size()
	switch {
	case !out.ended:
		v.deliver(codec.Frame{Kind: codec.Credit, Count: uint32(len(out.items)), Bytes: uint32(out.size())})
	case v.request.Kind == codec.Call && v.unwritten <= smallReply:
		v.end()
		out.settled = true
	}
	v.taker.Send(out)
	v.taker = answer{}
}

// end runs a second time if the exchange had given up before its reply came.
func (v *visit) end() {
	n := v.visitor.conn
	if !v.started {
		n.totals.Refused++
	}
	v.unreserve()
	n.requests.cancel(v.request.ID)
	n.socket.Wrote(v.unwritten + v.pending.size())
	v.unwritten, v.pending = 0, output{ended: true}
	delete(v.visitor.visits, v.request.ID)
}

// remains is the last output of a visit whose gateway has ended.
func (v *visit) remains() output {
	switch {
	case !v.started:
		return output{ended: true, err: bridge.WithOutcome(errShuttingDown(), dispatch.NotRun)}
	case !v.pending.ended:
		return output{ended: true, err: errShuttingDown()}
	}
	return v.pending
}
