package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/stagecoach/stagecoach/dispatch"
)

const (
	// maxGroup keeps the receipts of a group well within maxReceiptBytes.
	maxGroup = 64
	// groupTime is how long a group goes on, so that slow handlers leave few sends unconfirmed.
	groupTime = 50 * time.Millisecond
	// confirmPause is the time between attempts to confirm a group.
	confirmPause = 50 * time.Millisecond
)

// sendGroup lets sends to one key share commits. They go one after another to one owner in
// one epoch, which answers all but the last early: once the handler has succeeded. An owner
// commits in order, so the last answer confirms them all.
type sendGroup struct {
	*router
	from  *view
	place *place // in from
	begun []*groupedSend
}

// groupedSend is a send and its attempts. While last is nil, none has failed.
type groupedSend struct {
	delivery
	send queuedSend
}

// deliverSends returns the results of the first sends, and at least one. The others have not run.
func (r *router) deliverSends(ctx context.Context, sends []queuedSend) (results []error) {
	v, err := r.view(ctx)
	if err != nil {
		return []error{err}
	}
	if p := &v.places[shardOf(sends[0].call.Key)]; len(sends) > 1 && p.target != nil {
		g := sendGroup{router: r, from: v, place: p}
		results = g.deliverAll(ctx, sends)
	}
	if len(results) == 0 {
		return []error{r.deliverSend(ctx, sends[0])}
	}
	return results
}

func (g *sendGroup) deliverAll(ctx context.Context, sends []queuedSend) []error {
	defer func() {
		for _, s := range g.begun {
			s.end()
		}
	}()
	early := g.attemptAll(ctx, sends)
	if early == 0 {
		return g.settle(ctx)
	}
	if confirmed := g.confirm(ctx, sends[0]); !confirmed {
		for _, s := range g.begun[:early] {
			s.last = dispatch.Errorf(dispatch.Unavailable, dispatch.Unknown, "the key's owner ran the send, but did not confirm its commit")
			s.doubt.Record(dispatch.Unknown)
		}
	}
	return g.settle(ctx)
}

// attemptAll stops at the first failure, and returns how many early answers that leaves unconfirmed.
func (g *sendGroup) attemptAll(ctx context.Context, sends []queuedSend) (early int) {
	until := time.Now().Add(groupTime)
	for i, send := range sends {
		s := g.newSend(send)
		last := i == len(sends)-1 || time.Now().After(until)
		// Without a receipt, a repeat could run again after the sends behind it.
		forOrder := !last && send.call.Method.Idempotent && !send.call.Method.AtMostOnce
		begin := s.begin
		if forOrder {
			begin = s.askForReceipt
		}
		if err := begin(ctx); err != nil {
			return i
		}
		g.begun = append(g.begun, s)

		headers := s.headers
		if !last {
			s.headers = withHeader(headers, earlyHeader, "")
		}
		succeeded := g.attempt(ctx, s)
		s.headers = headers
		if !succeeded && forOrder { // none has run behind it, so it repeats like any Idempotent call
			s.end()
			s.ticket, s.headers = ticket{}, send.call.Headers
		}
		if !succeeded {
			return i
		}
		if last {
			break
		}
	}
	return 0
}

func (g *sendGroup) newSend(send queuedSend) *groupedSend {
	return &groupedSend{delivery{router: g.router, call: send.call, headers: send.call.Headers, origin: send.origin}, send}
}

func (g *sendGroup) attempt(ctx context.Context, s *groupedSend) (succeeded bool) {
	err := s.asCall(ctx, func(ctx context.Context) error {
		if succeeded := s.attempt(ctx, g.from, g.place); !succeeded {
			return s.last
		}
		return nil
	})
	s.last, _ = errors.AsType[*dispatch.Error](err)
	return err == nil
}

// confirm reports whether the early answers have become durable. It asks the owner with a
// call like the given send, or sees that the shard was handed over, which commits all first.
func (g *sendGroup) confirm(ctx context.Context, like queuedSend) bool {
	ctx, cancel := context.WithTimeout(ctx, dispatch.DefaultTimeout)
	defer cancel()
	question := g.newSend(like)
	question.headers = withHeader(question.headers, confirmHeader, "")
	for {
		v, err := g.view(ctx)
		if err != nil || ctx.Err() != nil || v.store != g.from.store {
			return false
		}
		if now := &v.places[g.place.Shard]; now.Epoch != g.place.Epoch {
			return now.Evicted == g.place.Evicted
		}
		if confirmed := g.attempt(ctx, question); confirmed || v.cutOff || v.strands(g.place.Shard) {
			return confirmed
		}
		select {
		case <-v.stale:
		case <-time.After(confirmPause):
		case <-ctx.Done():
		}
	}
}

// settle repeats in order the sends in doubt that allow it. It gives no result for a
// send that was refused, which can only be the last.
func (g *sendGroup) settle(ctx context.Context) (results []error) {
	var repeats []int
	for i, s := range g.begun {
		switch {
		case s.last == nil:
			results = append(results, nil)
		case s.last.Outcome != dispatch.NotRun:
			results = append(results, s.last)
			if repeat := s.mayRepeat(g.place.Epoch); repeat {
				repeats = append(repeats, i)
			}
		}
	}
	for _, i := range repeats {
		s := g.begun[i]
		v, err := g.view(ctx)
		if err != nil {
			break
		}
		err = s.asCall(ctx, func(ctx context.Context) error { return s.persist(ctx, v) })
		if dispatch.OutcomeOf(err) != dispatch.NotRun { // else the doubt stands
			results[i] = err
		}
	}
	return results
}

// asCall runs f while the delivery has a call with the send's request and a deadline.
func (s *groupedSend) asCall(ctx context.Context, f func(context.Context) error) error {
	return callEncoded(ctx, targetFunc(func(ctx context.Context, call *dispatch.Call) error {
		s.call = call
		return f(ctx)
	}), s.send.call, s.send.request)
}
