package client

import (
	"math/rand/v2"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/flow"
	"github.com/stagecoach/stagecoach/conn/internal/socket"
	"github.com/stagecoach/stagecoach/conn/internal/wire"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

const (
	// shortIDs is the limit on the ids of a format without wire.LongIDs.
	shortIDs = 1 << 30
	// costlyRefusal is the size from which a refused request holds back other large ones.
	costlyRefusal = 256 << 10
	// renewalPause is the age from which a connection may always be given up for a fresh
	// credential. A younger one costs a retry, since the next may well be refused too.
	renewalPause = time.Second
)

// connection is one of a client's connections. An old one may still be finishing its
// calls when the next has opened.
type connection struct {
	loop   *loop
	socket *socket.Socket
	outlet *socket.Outlet
	group  *actor.Supervisor // of the reader and the responder
	number uint64            // among those of its client
	limits flow.Limits
	phase  phase

	frame codec.Frame // of the request in hand; on the stack, it would escape to the heap

	pending map[uint64]*request
	streams int // how many of pending are open streams
	sends   unsettledSends
	follows int // lost connections whose receipts come on this one

	opened     time.Time
	active     time.Time
	unheard    time.Time // when a request first went out after the last bytes came in, or zero
	backlogged bool      // a request waits for the socket to have room
	unwritable bool      // what its streams have last been told of the socket
	revoked    bool      // it has cancelled an at-most-once call, which a close would leave running
}

// openStream is a stream whose caller has had its result.
type openStream struct {
	unwatch  func() bool
	activity socket.StreamActivity
}

// fits reports whether a request of size bytes may go out now.
func (n *connection) fits(w *window, size int) bool { return n.fitsWithin(n.limits, w, size) }

func (n *connection) fitsWithin(limits flow.Limits, w *window, size int) bool {
	if !n.socket.HasRoom(size) {
		n.backlogged = true
		return false
	}
	return w.Fits(size, limits, n.loop.Now)
}

// transmit puts a request on the connection.
func (n *connection) transmit(r *request) {
	f := &n.frame
	defer func() { *f = codec.Frame{} }()
	n.fill(f, r)
	err := n.socket.Session.Check(f)
	if limit := n.socket.Theirs.MaxBody; len(f.Body) > limit {
		err = socket.TooLarge("request", len(f.Body), limit, dispatch.NotRun)
	}
	if err != nil {
		n.loop.conclude(r, attemptResult{err: err})
		return
	}
	n.active = n.loop.Now
	if n.unheard.IsZero() {
		n.unheard = n.active
	}
	r.place = place{sentOn: n, size: len(r.body)}
	r.lastConn = n.socket.Raw
	r.method.window.Occupy(len(r.body))
	if r.stream != nil {
		r.stream.Attach(n.outlet, r.id)
		r.stream.Share(n.socket.StreamTerms(n.loop.client.growth))
		r.stream.SetWritable(!n.unwritable)
	}
	if r.call.OneWay {
		n.recordSend(r, f)
	} else {
		n.pending[r.id], r.body = r, nil
	}
	n.socket.Send(f)
}

// fill makes the zero frame f the next attempt of a request.
func (n *connection) fill(f *codec.Frame, r *request) {
	if r.id == 0 || r.stream != nil || r.call.OneWay {
		r.id = n.nextID()
	}
	if r.lost != nil && r.lost.missing {
		r.replay = r.lost.replay
	}
	r.lost = nil

	f.Kind, f.Lane, f.Key, f.Headers = kindOf(r.call), uint8(r.call.Lane), r.call.Key, r.call.Headers
	f.ID, f.Attempt, f.Route, f.Body = r.id, r.attempt, &r.method.route, r.body
	if r.replay {
		f.Flags |= codec.Replay
	}
	if f.Kind == codec.Call && r.call.Method.AtMostOnce && n.socket.Receipts() {
		f.Flags |= codec.Tracked
	}
	if !r.deadline.IsZero() {
		f.Timeout = max(r.deadline.Sub(n.loop.Now), 1)
	}
}

func kindOf(call *dispatch.Call) codec.Kind {
	switch {
	case call.OneWay:
		return codec.Send
	case call.Method.Shape != dispatch.Unary:
		return codec.Open
	}
	return codec.Call
}

func (n *connection) nextID() uint64 {
	l := n.loop
	l.lastID++
	for !n.socket.Has(wire.LongIDs) && (l.lastID >= shortIDs || n.pending[l.lastID] != nil) {
		l.lastID = l.lastID%shortIDs + 1
	}
	return l.lastID
}

// emit sends an item or credit from a stream's caller.
func (n *connection) emit(f *codec.Frame) {
	r := n.pending[f.ID]
	if r == nil || r.place.open == nil {
		return
	}
	r.stream.Emitted(f)
	r.place.open.activity.Last = n.loop.Now
	n.socket.Send(f)
}

// setWritable announces a change in whether the server keeps up, to the streams.
func (n *connection) setWritable(writable bool) {
	if was := !n.unwritable; writable == was {
		return
	}
	n.unwritable = !writable
	for _, r := range n.pending {
		if r.stream != nil {
			r.stream.SetWritable(writable)
		}
	}
}

func (n *connection) onWritten(m socket.Written) {
	n.socket.OnWritten(m)
	if n.backlogged {
		n.backlogged = false
		n.loop.methods.touchAll()
	}
}

func (n *connection) onBatch(b *socket.Batch) {
	n.socket.OnBatch(b)
	n.unheard = time.Time{}
	for i := 0; i < len(b.Frames) && n.phase != closed; i++ {
		n.receive(&b.Frames[i])
	}
	n.socket.Recycle(b)
}

func (n *connection) receive(f *socket.Inbound) {
	switch {
	case f.Refusal != nil:
		if r := n.pending[f.ID]; r != nil && (f.Kind == codec.Reply || f.Kind == codec.Item) {
			n.abort(r, f.Refusal)
		}
	case f.Kind == codec.Reply:
		n.onReply(&f.Frame)
	case f.Kind == codec.Credit && f.Route != nil:
		n.onCredit(&f.Frame)
	case f.Kind == codec.Credit || f.Kind == codec.Item || f.Kind == codec.Blocked:
		n.feed(&f.Frame)
	case f.Kind == codec.Receipt:
		n.active = n.loop.Now
		n.loop.recovery.onReceipt(n, &f.Frame)
	case f.Kind == codec.Ping:
		n.socket.Pong(&f.Frame)
	case f.Kind == codec.GoAway:
		n.onGoAway(&f.Frame)
	}
}

func (n *connection) onReply(f *codec.Frame) {
	l, r := n.loop, n.pending[f.ID]
	n.active = l.Now
	if f.Fault != nil {
		err := bridge.FromFault(f.Fault)
		n.onRefusedSend(f.ID, err)
		if r != nil {
			n.resolve(r, n.failure(r, err))
		}
		return
	}
	if r == nil {
		return
	}
	l.retries.Earn()
	if r.call.OneWay {
		n.sends.accept(r)
		l.permits.confirm(r.method, n)
	}
	n.resolve(r, attemptResult{body: f.Body})
}

// failure decides what follows the error that a server has answered r with.
func (n *connection) failure(r *request, err *dispatch.Error) attemptResult {
	l := n.loop
	if err.Code == dispatch.Overloaded && err.Outcome == dispatch.NotRun && r.place.size > costlyRefusal {
		pause := min(max(err.RetryAfter, 10*time.Millisecond), time.Second)
		r.method.window.Refused(r.place.size, pause+rand.N(pause/2), l.Now)
	}
	if !r.renewed {
		r.renewed = n.renewCredential(err)
		if r.renewed {
			return attemptResult{err: err, renew: true}
		}
	}
	safe := err.Outcome == dispatch.NotRun || err.Outcome == dispatch.Unknown && r.call.Method.Idempotent
	if !safe || !transient(err) {
		return attemptResult{err: err}
	}
	return attemptResult{err: err, retry: l.retries.Spend()}
}

// renewCredential gives up a connection whose credential has expired, and reports
// whether the request that err refuses should go again on the next one.
func (n *connection) renewCredential(err *dispatch.Error) bool {
	cfg := &n.loop.client.cfg
	renewable := cfg.Token != nil || cfg.TLS != nil && cfg.TLS.GetClientCertificate != nil
	if !renewable || err.Code != dispatch.Unauthenticated || err.Outcome != dispatch.NotRun {
		return false
	}
	if n.phase == open {
		allowed := n.loop.Now.Sub(n.opened) >= renewalPause
		if !allowed {
			allowed = n.loop.retries.Spend()
		}
		if allowed {
			n.advance(leaving)
		}
	}
	return n.phase > open
}

// resolve ends a pending request.
func (n *connection) resolve(r *request, result attemptResult) {
	delete(n.pending, r.id)
	if stream := r.place.open; stream != nil {
		stream.unwatch()
		r.place = place{}
		n.streams--
		bridge.EndStream(r.stream, result.err)
		return
	}
	if !r.call.OneWay { // a send leaves its window once it is handled
		r.method.window.Vacate(r.place.size)
	}
	n.loop.methods.touch(r.method.window)
	if r.stream != nil && result.err == nil {
		r.stream.End(nil)
	}
	n.loop.conclude(r, result)
}

// feed gives a stream a frame. The first opens it.
func (n *connection) feed(f *codec.Frame) {
	r := n.pending[f.ID]
	if r == nil || r.stream == nil {
		return
	}
	if r.place.open == nil {
		owner := n.loop.C.Self()
		r.place.open = &openStream{
			unwatch:  r.stream.OnDone(func() { socket.Tell(owner, cancellation{r}) }),
			activity: socket.StreamActivity{Watch: r.call.Method.Name == "$watch"},
		}
		r.method.window.Vacate(r.place.size)
		n.loop.methods.touch(r.method.window)
		n.streams++
		r.results <- attemptResult{}
	}
	r.place.open.activity.Last = n.loop.Now
	if allowed := r.stream.Deliver(f); !allowed {
		n.abort(r, dispatch.Errorf(dispatch.Invalid, dispatch.Unknown, "the server sent an item without credit"))
	}
}

// abort gives up on a pending request, and tells the server.
func (n *connection) abort(r *request, err *dispatch.Error) {
	if !r.call.OneWay {
		n.socket.Send(&codec.Frame{Kind: codec.Cancel, ID: r.id})
		n.revoked = n.revoked || r.call.Method.AtMostOnce
	}
	n.resolve(r, attemptResult{err: err})
	// Without pings a dead connection looks like a slow server. The calls on it go on,
	// and later ones get a new one.
	if !n.socket.Has(wire.Pings) && !n.unheard.IsZero() && n.loop.Now.Sub(n.unheard) >= n.loop.client.cfg.PeerTimeout {
		n.advance(leaving)
	}
}

// owed is how many requests and lost connections the server has yet to settle here.
func (n *connection) owed() int { return len(n.pending) + n.sends.Len() + n.follows }

func (n *connection) busy() bool {
	return n.phase > open || n.phase == open && (n.owed() > 0 || n.socket.Partial() || n.backlogged)
}

// watched says that the server owes a sign of life, even if every caller has
// given up before silence could tell.
func (n *connection) watched() bool {
	return n.busy() || !n.unheard.IsZero() && n.socket.Has(wire.Pings)
}
