package conn

import (
	"context"
	"errors"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
)

// trunk is one of a client's connections. An old one may still be finishing its
// calls when the next has opened. The agent owns it.
type trunk struct {
	*link
	group   *actor.Supervisor // of the reader and the responder
	pending map[uint64]*request
	number  uint64 // among the client's connections
	unsettled
	follows int // lost connections whose receipts come on this one
	streams int // how many of pending are open streams
	active  time.Time

	unheard bool // a request went out after the last bytes came in
	leaving bool // it takes no new request
	saidBye bool
	sealed  bool // the server has named the last request that it admitted
	revoked bool // it has cancelled an at-most-once call, which a close would leave running
}

func (t *trunk) ready() bool { return t != nil && t.open() && !t.leaving }

// jammed says that so much is unwritten that new requests must wait. Windows alone
// do not bound that, since a call leaves its window when its caller gives up.
func (t *trunk) jammed() bool { return t.unwritten-t.MaxBody() > windowBytes }

func (t *trunk) busy() bool {
	return t.open() && (len(t.pending)+t.sends.Len()+t.follows > 0 || t.partial || t.leaving || t.jammed())
}

// watched says that the server owes a sign of life, even if every caller has
// given up before silence could tell.
func (t *trunk) watched() bool { return t.busy() || t.unheard && t.has(Pings) }

func (a *agent) receive(t *trunk, f *codec.Frame) {
	if !t.open() {
		return
	}
	switch f.Kind {
	case codec.Reply:
		a.onReply(t, f)
	case codec.Credit, codec.Item:
		if f.Kind == codec.Credit && f.Route != nil {
			a.onCredit(t, a.windows[windowKeyOf(f.Route, dispatch.Lane(f.Lane))], int(f.Count))
		} else if r := t.pending[f.ID]; r != nil && r.call.Pipe != nil {
			a.feed(t, r, f)
		}
	case codec.Receipt:
		a.onReceipt(t, f)
	case codec.Ping:
		t.pong(f)
	case codec.GoAway:
		a.onGoAway(t, f)
	}
}

func (a *agent) onReply(t *trunk, f *codec.Frame) {
	t.active = a.now
	r := t.pending[f.ID]
	switch {
	case r == nil && f.Fault != nil:
		a.onRefusedSend(t, f)
	case r == nil:
	case f.Fault == nil:
		if a.retries.Earn(); r.call.OneWay {
			t.accept(r)
			a.confirm(t, r.route)
		}
		a.resolve(t, r, verdict{body: f.Body})
	default:
		a.pace(r, f.Fault)
		err := dispatch.FromFault(f.Fault)
		if r.call.OneWay {
			a.onRefusedSend(t, f)
		}
		if !r.renewed && a.renew(t, err) {
			r.renewed = true
			a.resolve(t, r, verdict{err: err, renew: true})
			return
		}
		safe := err.Outcome == dispatch.NotRun || err.Outcome == dispatch.Unknown && r.call.Method.Idempotent
		a.resolve(t, r, verdict{err: err, retry: passing(err) && safe && a.retries.Spend()})
	}
}

// renew gives up a connection whose credential has expired, and reports whether the
// request that err refuses should go again on the next one.
func (a *agent) renew(t *trunk, err *dispatch.Error) bool {
	cfg := &a.client.cfg
	renewable := cfg.Token != nil || cfg.TLS != nil && cfg.TLS.GetClientCertificate != nil
	if !renewable || err.Code != dispatch.Unauthenticated || err.Outcome != dispatch.NotRun {
		return false
	}
	if !t.leaving && a.retries.Spend() {
		a.leave(t)
	}
	return t.leaving
}

// resolve ends a pending request.
func (a *agent) resolve(t *trunk, r *request, v verdict) {
	delete(t.pending, r.id)
	pipe, unwatch := r.call.Pipe, r.place.unwatch
	if unwatch != nil { // an open stream, which has had its verdict
		unwatch()
		r.place = place{}
		t.streams--
		pipe.End(v.err)
		return
	}
	if !r.call.OneWay { // a send leaves its window by credit
		r.route.window.vacate(r.place.size)
		a.touch(r.route.window)
	}
	if pipe != nil && v.err == nil {
		pipe.End(nil)
	}
	a.conclude(r, v)
}

// feed gives a stream an item or credit. The first of them opens it.
func (a *agent) feed(t *trunk, r *request, f *codec.Frame) {
	pipe := r.call.Pipe
	if r.place.unwatch == nil {
		owner := t.owner
		r.place.unwatch = context.AfterFunc(pipe.Context(), func() { tell(owner, cancellation{r}) })
		r.route.window.vacate(r.place.size)
		a.touch(r.route.window)
		t.streams++
		r.verdicts <- verdict{}
	}
	r.place.active = a.now
	if !pipe.Deliver(f) {
		a.abort(t, r, dispatch.Errorf(dispatch.Invalid, dispatch.Unknown, "the server sent an item without credit"))
	}
}

// abort gives up on a pending call or stream, and tells the server.
func (a *agent) abort(t *trunk, r *request, err *dispatch.Error) {
	if !r.call.OneWay {
		t.send(&codec.Frame{Kind: codec.Cancel, ID: r.id})
		t.revoked = t.revoked || r.call.Method.AtMostOnce
	}
	a.resolve(t, r, verdict{err: err})
}

// onClaim allows memory only for a body that somebody waits for.
func (a *agent) onClaim(t *trunk, m *claim) bool {
	r := t.pending[m.frame.ID]
	if r == nil || m.frame.Kind != codec.Reply && m.frame.Kind != codec.Item {
		return false
	}
	if limit := a.client.cfg.MaxFrame; m.size > limit {
		a.abort(t, r, tooLarge("response", m.size, limit, dispatch.Failed))
		return false
	}
	return true
}

// drop ends a connection, and fails whatever was still on it.
func (a *agent) drop(t *trunk, cause error) {
	established := t.session != nil
	t.close()
	delete(a.trunks, t.link)
	dismiss(t.group.Handle)
	if len(a.trunks) == 0 {
		notify(a.culler, notice{leave: t.owner})
	}
	a.replace(t)
	if !established {
		a.dialFailed(cause)
		return
	}

	err := dispatch.Errorf(dispatch.Unavailable, dispatch.Unknown, "the connection to %s was lost: %w", a.client.address, cause)
	if stated, ok := errors.AsType[*dispatch.Error](cause); ok {
		err = stated.With(dispatch.Unknown)
	}
	again := passing(err) && !errors.Is(cause, actor.ErrStopped)
	lost := a.lose(t, err)
	for _, r := range t.pending {
		m := r.call.Method
		switch {
		case again && m.Idempotent:
			a.resolve(t, r, verdict{err: err, retry: true})
		case again && r.call.OneWay && t.receipts(): // it is accepted, and its fate comes with the others'
			lost.accept(r)
			a.resolve(t, r, verdict{})
		case again && m.AtMostOnce && t.has(Replays) && r.call.Pipe == nil && !r.call.OneWay:
			r.lost = lost.addCall(r)
			a.resolve(t, r, verdict{err: err, retry: true})
		default:
			a.resolve(t, r, verdict{err: err})
		}
	}
}

// replace makes way for a new connection.
func (a *agent) replace(t *trunk) {
	if a.current == t {
		a.withdraw()
		a.current = nil
	}
	a.touchAll()
}
