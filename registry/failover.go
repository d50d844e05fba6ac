package registry

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry/internal/wait"
)

const (
	// maxRound is how many providers a call tries before it pauses.
	maxRound = 16
	// Retries after an overload are kept to one for every retryPrice successes, after
	// a reserve, so that they cannot multiply it.
	retryReserve, retryPrice = 100, 10
)

// journey is what one call has met so far.
type journey struct {
	last    *dispatch.Error
	unknown bool // an attempt may have run
	spent   int  // attempts that count against the limit
	rounds  int
	since   time.Time // of its first pause

	// Of this round.
	tried      []*provider
	unfit      int // of those, how many cannot serve it as they are set up
	retryAfter time.Duration
}

// Do implements dispatch.Target.
func (p *Proxy) Do(ctx context.Context, call *dispatch.Call) error {
	var j journey
	for {
		v, to, err := p.pick(ctx, call, j.tried)
		switch {
		case err != nil:
		case to == nil:
			err = p.pause(ctx, v, &j)
		default:
			if err = p.try(ctx, to, call); err == nil {
				return nil
			}
			if p.mayRepeat(call, to, err, &j) {
				continue
			}
		}
		if err == nil {
			continue
		}
		if j.unknown && err.Outcome == dispatch.NotRun {
			return err.With(dispatch.Unknown)
		}
		return err
	}
}

// pick returns the current view, and a provider in it unless the round is over.
func (p *Proxy) pick(ctx context.Context, call *dispatch.Call, tried []*provider) (*view, *provider, *dispatch.Error) {
	t := p.ticket()
	if t.view == nil || wait.Poll(t.view.stale) {
		var err error
		t.view, err = actor.Ask(ctx, p.ref, func(r actor.Reply[*view]) news { return news{ask: &r} })
		if err != nil && ctx.Err() != nil {
			return nil, nil, p.nobody(ctx, err)
		} else if err != nil {
			return nil, nil, dispatch.Errorf(dispatch.Unavailable, dispatch.NotRun, "the look-up of %s: %w", p.name, err)
		}
	}
	t.turn++
	v, turn := t.view, t.turn
	wait.Offer(p.spare, t)

	if len(tried) >= maxRound {
		return v, nil, nil
	}
	to := p.balance.pick(v.healthy, tried, call.Key, turn)
	if to == nil {
		to = p.balance.pick(v.refusing, tried, call.Key, turn)
	}
	return v, to, nil
}

func (p *Proxy) try(ctx context.Context, to *provider, call *dispatch.Call) *dispatch.Error {
	to.load <- struct{}{}
	defer func() { <-to.load }()
	err := to.client.Do(ctx, call)
	if err == nil {
		if len(p.retries) > 0 && rand.N(retryPrice) == 0 {
			wait.Poll(p.retries)
		}
		return nil
	}
	e, _ := errors.AsType[*dispatch.Error](err) // a client returns no other kind
	switch {
	case e.Outcome == dispatch.Failed:
	case e.Code == dispatch.Unavailable:
		// Waits for the ejection, or this caller's next call could stall at the same provider.
		_, _ = actor.Ask(ctx, p.ref, func(r actor.Reply[*view]) news { return news{provider: to, failure: e, ask: &r} })
	case e.Code == dispatch.DeadlineExceeded, e.Code == dispatch.Overloaded && p.balance != ByKey:
		_ = p.ref.TrySend(news{provider: to, failure: e}) // if there is no room, the next failure tells
	}
	return e
}

// mayRepeat records a failed attempt, and says whether another is safe and worth making.
func (p *Proxy) mayRepeat(call *dispatch.Call, to *provider, err *dispatch.Error, j *journey) bool {
	unknown, overloaded := err.Outcome == dispatch.Unknown, err.Code == dispatch.Overloaded
	j.last, j.unknown, j.tried = err, j.unknown || unknown, append(j.tried, to)
	switch {
	case err.Outcome == dispatch.Failed, unknown && !call.Method.Idempotent:
		return false
	case !overloaded && err.Code != dispatch.Unavailable:
		// A client that could not connect says when it will dial again.
		refused := !unknown && (err.Code == dispatch.Unauthenticated || err.RetryAfter > 0)
		j.unfit++
		return refused || lacking(err.Code)
	case !overloaded && !unknown:
		return true
	}
	// The call itself may be what overloads or kills its providers.
	if j.spent++; j.spent >= p.attempts || overloaded && !wait.Offer(p.retries, struct{}{}) {
		return false
	}
	if overloaded {
		j.retryAfter = max(j.retryAfter, err.RetryAfter, wait.Backoff(j.rounds))
		for p.balance == ByKey && call.Key != "" && len(j.tried) < maxRound {
			j.tried = append(j.tried, to) // ends the round: a key does not leave a live provider
		}
	}
	return true
}

// pause ends a round in which nobody took the call. It returns nil when another
// round may begin.
func (p *Proxy) pause(ctx context.Context, v *view, j *journey) *dispatch.Error {
	why, news, delay := v.why, v.stale, dispatch.DefaultTimeout
	deadline, limited := ctx.Deadline()
	switch {
	case j.retryAfter > 0:
		why, news, delay = j.last, nil, j.retryAfter+rand.N(j.retryAfter/2+1)
		if limited && time.Until(deadline) <= delay {
			return j.last
		}
	case len(j.tried) > 0 && j.unfit == len(j.tried) && v.ejected == 0:
		return j.last
	case len(j.tried) > 0:
		why, delay = j.last, wait.Backoff(j.rounds)
	case lasting(why):
		return p.nobody(ctx, why)
	}
	if j.since.IsZero() {
		j.since = time.Now()
	}
	if !limited { // a send
		left := dispatch.DefaultTimeout - time.Since(j.since)
		if delay = min(delay, left); left <= 0 {
			return p.nobody(ctx, why)
		}
	}
	select {
	case <-news:
	case <-time.After(delay):
	case <-ctx.Done():
		return p.nobody(ctx, why)
	}
	j.rounds, j.tried, j.unfit, j.retryAfter = j.rounds+1, j.tried[:0], 0, 0
	return nil
}

// nobody is the error of a call that no provider took. If ctx has ended, it also
// matches the context's error.
func (p *Proxy) nobody(ctx context.Context, why error) *dispatch.Error {
	cause := dispatch.Flatten(why, dispatch.Unavailable, dispatch.NotRun)
	err := &dispatch.Error{Code: dispatch.Unavailable, Outcome: dispatch.NotRun, Cause: ctx.Err()}
	err.Message = "no provider of " + p.name + " is available: " + cause.Message
	if errors.Is(ctx.Err(), context.Canceled) {
		err.Code = dispatch.Canceled
	} else if lasting(why) {
		err.Code = cause.Code
	}
	return err
}
