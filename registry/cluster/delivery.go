package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/retry"
)

const (
	// doubtWait is how long an AtMostOnce call in doubt waits for its key to move.
	doubtWait = 5 * time.Second
	// A call that a node has made, and has tried for this many rounds, counts as a call
	// from a key. It may be from a key's task, for which a drain is waiting.
	patientRounds = 5
)

// delivery is the attempts of one call.
type delivery struct {
	*router
	call    *dispatch.Call
	headers map[string]string // for every attempt
	origin  origin            // of a forwarded call
	ticket  ticket            // of a call that leaves a receipt

	last       *dispatch.Error
	doubt      retry.Doubt
	doubtEpoch uint64    // of an AtMostOnce call's last attempt in doubt; a repeat needs a later one
	doubtUntil time.Time // when it gives up waiting for that
	counted    int       // attempts that met an overload or ended in doubt
}

// deliver makes attempts until one succeeds, or another would be unsafe or in vain.
func (r *router) deliver(ctx context.Context, call *dispatch.Call, from origin, v *view) error {
	d := delivery{router: r, call: call, headers: call.Headers, origin: from}
	if err := d.begin(ctx); err != nil {
		return err
	}
	defer d.end()
	return d.persist(ctx, v)
}

// begin gives an AtMostOnce call its ticket, which end returns.
func (d *delivery) begin(ctx context.Context) error {
	if method := d.call.Method; !method.AtMostOnce || method.Shape != dispatch.Unary {
		return nil
	}
	return d.askForReceipt(ctx)
}

func (d *delivery) askForReceipt(ctx context.Context) (err error) {
	d.ticket, err = d.takeTicket(ctx, d.call.Key)
	d.headers = withHeader(d.headers, callHeader, d.ticket.id.String())
	return err
}

func (d *delivery) end() {
	if d.ticket.id.Caller != "" {
		d.returnTicket(d.ticket)
	}
}

// persist makes the attempts that are left.
func (d *delivery) persist(ctx context.Context, v *view) (err error) {
	r, from, shard := d.router, d.origin, shardOf(d.call.Key)
	for round := 0; ; round++ {
		if _, marked := d.headers[chainHeader]; round == patientRounds && r.host != nil && !marked {
			d.headers = withHeader(d.headers, chainHeader, "")
		}
		pause, changed := time.Millisecond<<min(round, 7), v.stale
		switch p := &v.places[shard]; {
		case p.target == nil && v.lasting:
			return d.doubt.Apply(v.trouble)
		case p.target == nil:
			d.last = cmp.Or(v.trouble, d.last)
		case p.Epoch > d.doubtEpoch:
			if d.attempt(ctx, v, p) {
				return nil
			}
			if !d.mayRepeat(p.Epoch) {
				return d.doubt.Apply(d.last)
			}
			if d.last.Code == dispatch.Overloaded {
				pause, changed = retry.Pause(d.counted-1, d.last.RetryAfter), nil
			}
		case time.Now().After(d.doubtUntil):
			return d.doubt.Apply(d.last)
		}

		switch { // to wait would hold up the end of this node's service, or of its server
		case v.cutOff && v.closing:
			return d.doubt.Apply(r.stopped())
		case v.cutOff && from != nil:
			return d.doubt.Apply(dispatch.Errorf(dispatch.Unavailable, dispatch.NotRun, "this node of %s is out of its cluster, and reaches no other", r.name))
		case v.strands(shard):
			return d.doubt.Apply(dispatch.Errorf(dispatch.Unavailable, dispatch.NotRun, "all the nodes of %s are leaving, and the key's owner takes no more calls", r.name))
		}

		select {
		case <-changed:
		case <-time.After(pause):
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return d.doubt.Apply(d.timedOut(ctx))
		}
		v, err = r.view(context.WithoutCancel(ctx))
		if err != nil {
			return d.doubt.Apply(r.stopped())
		}
	}
}

func (d *delivery) attempt(ctx context.Context, v *view, p *place) (succeeded bool) {
	d.call.Service, d.call.Headers = v.service, p.headers
	if len(d.headers) > 0 || d.origin != nil {
		d.call.Headers = withHeader(d.headers, epochHeader, p.headers[epochHeader])
	}
	if d.origin != nil {
		d.call.Headers[originHeader] = v.secret.seal(d.call.Key, d.origin)
	}
	if d.doubtEpoch > 0 {
		d.call.Headers[repeatHeader] = fmt.Sprint(d.ticket.since.Epoch, d.ticket.since.Clock)
	}
	err := p.target.Do(ctx, d.call)
	if err == nil {
		d.budget.Earn()
		return true
	}
	d.last, _ = errors.AsType[*dispatch.Error](err) // services and clients return no other
	d.doubt.Record(d.last.Outcome)
	if d.origin != nil && d.refusedByStranger(ctx, p) {
		d.last = dispatch.Errorf(dispatch.Unavailable, dispatch.NotRun, "the key's owner is no longer at %s", p.Address)
	}
	return false
}

// refusedByStranger reports that the last refusal came from a process that has taken the
// owner's address. Until that has read the secret, its Authorize hook sees no identity.
func (d *delivery) refusedByStranger(ctx context.Context, p *place) bool {
	passing := d.last.Code == dispatch.Unavailable || d.last.Code == dispatch.Overloaded
	if d.last.Outcome != dispatch.NotRun || passing || p.target == d.host.local {
		return false
	}
	news, err := d.watchMethod.Call(ctx, p.target, position{})
	return errors.Is(err, dispatch.Unavailable) || err == nil && news.Node != p.Owner
}

// mayRepeat decides on the attempt that has just failed.
func (d *delivery) mayRepeat(epoch uint64) bool {
	err, method := d.last, d.call.Method
	switch {
	case err.Outcome == dispatch.Failed || errors.Is(err, errNoReceipt):
		return false
	case err.Outcome == dispatch.NotRun && err.Code == dispatch.Unavailable:
		return true
	}
	d.counted++
	switch {
	case d.counted >= d.attempts:
		return false
	case err.Outcome == dispatch.NotRun:
		return err.Code == dispatch.Overloaded && d.budget.Spend()
	case err.Code != dispatch.Unavailable:
		return false
	case d.ticket.id.Caller != "":
		d.doubtEpoch, d.doubtUntil = epoch, time.Now().Add(doubtWait)
		return true
	}
	return method.Idempotent
}

// timedOut returns an error that matches Unavailable and the context's error.
func (d *delivery) timedOut(ctx context.Context) *dispatch.Error {
	why := "no node has joined, or none is in touch"
	if d.last != nil {
		why = d.last.Message
	}
	err := dispatch.Errorf(dispatch.Unavailable, dispatch.NotRun, "no node of %s took the call: %s", d.name, why)
	err.Cause = ctx.Err()
	return err
}

// ticket names an AtMostOnce call, and a moment of its shard before its first attempt.
type ticket struct {
	id    callID
	since moment
}

func (r *router) takeTicket(ctx context.Context, key string) (ticket, error) {
	return ask(context.WithoutCancel(ctx), r, func(state *routing, reply actor.Reply[ticket]) {
		reply.Send(ticket{state.calls.begin(), state.lastHeard(shardOf(key))})
	})
}

func (r *router) returnTicket(t ticket) { r.tell(func(state *routing) { state.calls.end(t.id) }) }

// numbering gives a caller's AtMostOnce calls their ids.
type numbering struct {
	caller       string // only owners learn it, since it is all that a repeat needs to read a receipt
	next, oldest uint64
	inProgress   map[uint64]bool
}

func (n *numbering) begin() callID {
	for n.oldest < n.next && !n.inProgress[n.oldest] {
		n.oldest++
	}
	id := callID{Caller: n.caller, Number: n.next, Oldest: n.oldest}
	n.inProgress[n.next] = true
	n.next++
	return id
}

func (n *numbering) end(id callID) {
	if id.Caller == n.caller {
		delete(n.inProgress, id.Number)
	}
}
