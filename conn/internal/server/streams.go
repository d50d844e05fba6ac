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

// itemWait is how long an item may wait for room. The wait must end, since the credit
// that would let a handler free some may be behind the item.
const itemWait = 10 * time.Second

// streams is those that are open on one connection.
type streams struct {
	conn       *connection
	open       map[uint64]*serverStream
	quietTimer *socket.Alarm // one is set for the next stream to fall quiet

	// waiting is the streams with items that the budget has yet to cover. While there
	// are any, the connection takes in no more.
	waiting     map[*serverStream]struct{}
	stopWaiting func() // cancels the time limit of that wait
	// After a wait has run out, an item without room ends its stream at once until this
	// time. Otherwise each item that has piled up would stop the connection anew.
	noWaitUntil time.Time
}

type serverStream struct {
	request  *transport.Request
	endpoint bridge.Endpoint
	unread   int // bytes of items that the handler has yet to take
	queue    int // and of the queue that they have waited in
	activity socket.StreamActivity
	failure  *dispatch.Error // why the connection cut it short
}

// fail cancels the stream, and makes err its final error.
func (s *serverStream) fail(err *dispatch.Error) {
	if s.failure == nil {
		s.failure = bridge.WithOutcome(err, dispatch.Unknown)
		s.request.Cancel()
	}
}

func (all *streams) add(f *socket.Inbound, request *transport.Request) {
	if all.open == nil {
		all.open = make(map[uint64]*serverStream)
	}
	n := all.conn
	terms := n.socket.StreamTerms(n.account.budget.growth)
	terms.Budget = &streamBudget{n.link, f.Endpoint.Service(), request.Life.Context()}
	request.Stream().Share(terms)
	if n.outboxes.unwritable {
		request.Stream().SetWritable(false)
	}
	all.open[f.ID] = &serverStream{request: request, endpoint: f.Endpoint, activity: socket.StreamActivity{Last: n.Now, Watch: f.Endpoint.Builtin()}}
}

// streamQuestion asks a connection where a stream leads, so that its reader can lease
// an item's memory from that service's part of the budget.
type streamQuestion struct {
	id    uint64
	reply actor.Reply[bridge.Endpoint]
}

func (all *streams) endpointOf(id uint64) bridge.Endpoint {
	if s := all.open[id]; s != nil {
		return s.endpoint
	}
	return nil
}

// feed gives a stream a frame from the peer.
func (all *streams) feed(f *socket.Inbound) {
	s := all.open[f.ID]
	if s == nil || s.failure != nil {
		return
	}
	if f.Refusal != nil {
		s.fail(f.Refusal)
		return
	}
	s.activity.Last = all.conn.Now

	end := s.request.Stream()
	before := end.Footprint()
	if allowed := end.Deliver(&f.Frame); !allowed {
		s.fail(dispatch.Errorf(dispatch.Invalid, dispatch.Unknown, "the client sent an item without credit"))
		return
	}
	grown := end.Footprint() - before
	s.unread += len(f.Body)
	s.queue += grown
	all.charge(s, len(f.Body)+grown)
}

// charge counts the bytes of an item whether there is room or not, since its sender had
// credit for it and cannot repeat it. If there is none, the stream waits.
func (all *streams) charge(s *serverStream, bytes int) {
	if bytes == 0 {
		return
	}
	account := &all.conn.account
	held := &account.of(bridge.ServiceOf(s.request)).requests
	if charged := account.charge(held, bytes, 0); charged {
		return
	}
	account.add(held, bytes, 0)
	if all.conn.Now.Before(all.noWaitUntil) {
		s.fail(overBudget(bytes))
		return
	}
	if all.waiting == nil {
		all.waiting = make(map[*serverStream]struct{})
		all.stopWaiting = all.conn.After(itemWait, all.failWaiting)
	}
	all.waiting[s] = struct{}{}
}

func (all *streams) failWaiting() {
	for s := range all.waiting {
		s.fail(overBudget(s.unread))
	}
	all.noWaitUntil = all.conn.Now.Add(itemWait)
	all.endWait()
}

func (all *streams) endWait() {
	if all.waiting != nil {
		all.stopWaiting()
		all.waiting, all.stopWaiting = nil, nil
	}
}

// emit sends an item or credit from a stream's handler.
func (all *streams) emit(f *codec.Frame) {
	n, s := all.conn, all.open[f.ID]
	if s == nil {
		return
	}
	s.request.Stream().Emitted(f)
	s.activity.Last = n.Now
	held := n.account.of(bridge.ServiceOf(s.request))
	if taken := s.request.Stream().Taken(); taken > 0 {
		s.unread -= taken
		n.account.add(&held.requests, -taken, 0)
	}
	n.send(held, f)
}

// end frees a stream, and gives its reply the reason if the connection cut it short.
func (all *streams) end(reply *codec.Frame) {
	s, account := all.open[reply.ID], &all.conn.account
	delete(all.open, reply.ID)
	delete(all.waiting, s)
	if len(all.waiting) == 0 {
		all.endWait()
	}
	account.add(&account.of(bridge.ServiceOf(s.request)).requests, -s.unread-s.queue, 0)
	if s.failure != nil {
		reply.Fault = bridge.ToFault(s.failure)
	}
}

// streamBudget implements transport.Budget for one stream. Its fields are fixed.
type streamBudget struct {
	*link
	service *dispatch.Service
	life    context.Context
}

// reserved hands a connection the lease for an item that it has been given to write.
type reserved struct {
	service *dispatch.Service
	bytes   int
}

func (b *streamBudget) ReserveEncoded(ctx context.Context, bytes int) (release func(), err error) {
	return func() { b.tell(reserved{b.service, bytes}) }, b.await(ctx, flow.Replies, bytes)
}

func (b *streamBudget) ReserveDecoded(ctx context.Context, bytes int) (release func(), err error) {
	return func() { b.budget.give(b.account, useOf(b.service, flow.Items), bytes) }, b.await(ctx, flow.Items, bytes)
}

// await also gives up when the stream ends.
func (b *streamBudget) await(ctx context.Context, purpose flow.Purpose, bytes int) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(b.life, cancel)()
	return b.budget.await(ctx, b.account, useOf(b.service, purpose), bytes)
}

func errShuttingDown() *dispatch.Error {
	return dispatch.Errorf(dispatch.Unavailable, dispatch.Unknown, "the server is shutting down")
}

// endQuiet ends the streams that a drain need not wait for, once nothing else is left.
func (all *streams) endQuiet() {
	n := all.conn
	if all.quietTimer.IsSet() || len(all.open) == 0 || n.requests.inFlight() > len(all.open) {
		return
	}
	next := socket.StreamQuiet
	for _, s := range all.open {
		if left := s.activity.QuietIn(n.Now); left > 0 {
			next = min(next, left)
		} else {
			s.fail(errShuttingDown())
		}
	}
	n.Set(&all.quietTimer, next, func() {})
}

func (all *streams) endAll() {
	for _, s := range all.open {
		s.fail(errShuttingDown())
	}
}
