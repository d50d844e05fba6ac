package registry

import (
	"context"
	"errors"
	"time"

	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
	"github.com/stagecoach/stagecoach/internal/retry"
)

// maxRound is how many providers a call tries before it pauses.
const maxRound = 16

// attempts is what one call has met so far. A round is its attempts between two pauses.
type attempts struct {
	accepted   bool // it is a send whose sender has gone on, so no overload may shed it
	last       *dispatch.Error
	doubt      retry.Doubt
	counted    int // attempts that count against the limit
	rounds     int
	firstPause time.Time

	// Of this round.
	tried      []*provider
	unfit      int  // of those, how many cannot serve it as they are set up
	stays      bool // it must go to the same provider again, so the round is over
	retryAfter time.Duration
}

// Do implements dispatch.Target.
func (p *Proxy) Do(ctx context.Context, call *dispatch.Call) error {
	var err *dispatch.Error
	if bridge.Stream(call) != nil && p.balance.routesByKey(call) {
		err = p.openKeyedStream(ctx, call)
	} else {
		_, _, err = p.deliver(ctx, call)
	}
	if err != nil {
		return err
	}
	return nil
}

// deliver returns the provider that took call, and the view in which it was picked.
func (p *Proxy) deliver(ctx context.Context, call *dispatch.Call) (*provider, *view, *dispatch.Error) {
	var a attempts
	for {
		var took *provider
		v, turn, err := p.currentView(ctx, call)
		switch {
		case err != nil:
		case v.holdsBack(p.balance, call):
			err = p.awaitRerouting(ctx, v, &a)
		default:
			took, err = p.step(ctx, v, turn, call, &a)
		}
		if err != nil {
			return nil, nil, a.doubt.Apply(err)
		}
		if took == nil {
			continue
		}
		if p.balance.routesByKey(call) && !call.OneWay && (len(a.tried) > 0 || v.strayStreams) {
			p.servedAt(ctx, call, took)
		}
		return took, v, nil
	}
}

// step makes one attempt, or pauses if the round is over. It returns the provider
// that took call, or the error that ends it, or neither if another step must follow.
func (p *Proxy) step(ctx context.Context, v *view, turn uint, call *dispatch.Call, a *attempts) (*provider, *dispatch.Error) {
	if a.stays || len(a.tried) >= maxRound {
		return nil, p.pause(ctx, v, a)
	}
	to := v.pick(p.balance, a.tried, call.Key, turn)
	if to == nil {
		return nil, p.pause(ctx, v, a)
	}
	err := to.do(ctx, call)
	if err == nil {
		p.retries.Earn()
		return to, nil
	}
	a.last, a.tried, a.stays = err, append(a.tried, to), p.balance.stays(call, err)
	a.doubt.Record(err.Outcome)
	if !a.stays && !initFailed(err) {
		p.reportFailure(ctx, to, err)
	}
	if p.planRepeat(call, a) {
		return nil, nil
	}
	return nil, err
}

// reportFailure tells the actor of an error that may bear on a provider's health.
func (p *Proxy) reportFailure(ctx context.Context, at *provider, err *dispatch.Error) {
	report := func(a *proxyActor) { a.providers.onFailure(at, err) }
	switch {
	case err.Outcome == dispatch.Failed:
	case p.balance == ByKey && !isLocal(err) && err.Code != dispatch.DeadlineExceeded:
		// A refusal may be about one key, so it must not move the others.
	case err.Code == dispatch.Unavailable:
		// Waits for the ejection, or this caller's next call could stall at the same provider.
		_, _ = p.ask(ctx, report)
	case err.Code == dispatch.DeadlineExceeded, err.Code == dispatch.Overloaded:
		_ = p.ref.TrySend(report) // if there is no room, the next failure tells
	}
}

// planRepeat charges the last attempt, and reports whether another is safe and worth making.
func (p *Proxy) planRepeat(call *dispatch.Call, a *attempts) bool {
	err := a.last
	unknown, overloaded := err.Outcome == dispatch.Unknown, err.Code == dispatch.Overloaded
	switch {
	case err.Outcome == dispatch.Failed, unknown && !call.Method.Idempotent:
		return false
	case !overloaded && err.Code != dispatch.Unavailable:
		// A client that could not connect says when it will dial again.
		refused := !unknown && (err.Code == dispatch.Unauthenticated || err.RetryAfter > 0)
		a.unfit++
		return !a.stays && (refused || isNotOffered(err.Code))
	}
	// The call itself may be what overloads or kills its providers.
	if unknown || !a.accepted && (overloaded || initFailed(err)) {
		a.counted++
		if a.counted >= p.attempts {
			return false
		}
		if overloaded {
			if allowed := p.retries.Spend(); !allowed {
				return false
			}
		}
	}
	if overloaded || a.stays {
		a.retryAfter = max(a.retryAfter, retry.Pause(a.rounds, err.RetryAfter))
	}
	return true
}

// pause ends a round in which nobody took the call. It returns nil when another
// round may begin.
func (p *Proxy) pause(ctx context.Context, v *view, a *attempts) *dispatch.Error {
	switch {
	case a.retryAfter > 0:
		if deadline, limited := ctx.Deadline(); limited && time.Until(deadline) <= a.retryAfter {
			return a.last
		}
		return p.wait(ctx, a, nil, a.retryAfter, a.last)
	case len(a.tried) > 0 && a.unfit == len(a.tried) && v.ejected == 0:
		return a.last
	case len(a.tried) > 0:
		return p.wait(ctx, a, v.stale, retry.Backoff(a.rounds), a.last)
	case isPermanent(v.why):
		return p.noProvider(ctx, v.why)
	}
	return p.wait(ctx, a, v.stale, dispatch.DefaultTimeout, v.why)
}

func (p *Proxy) awaitRerouting(ctx context.Context, v *view, a *attempts) *dispatch.Error {
	why := errRerouting
	if !v.hasProviders() {
		why = v.why
	}
	return p.wait(ctx, a, v.stale, dispatch.DefaultTimeout, why)
}

// wait begins a new round after delay, or as soon as wake is closed. If the call's
// time runs out first, its error gives why as the reason.
func (p *Proxy) wait(ctx context.Context, a *attempts, wake <-chan struct{}, delay time.Duration, why error) *dispatch.Error {
	if a.firstPause.IsZero() {
		a.firstPause = time.Now()
	}
	if _, limited := ctx.Deadline(); !limited { // a send
		left := dispatch.DefaultTimeout - time.Since(a.firstPause)
		if left <= 0 {
			return p.noProvider(ctx, why)
		}
		delay = min(delay, left)
	}
	select {
	case <-wake:
	case <-time.After(delay):
	case <-ctx.Done():
		return p.noProvider(ctx, why)
	}
	a.rounds++
	a.tried, a.unfit, a.stays, a.retryAfter = a.tried[:0], 0, false, 0
	return nil
}

// noProvider is the error of a call that no provider took. If ctx has ended, it also
// matches the context's error.
func (p *Proxy) noProvider(ctx context.Context, why error) *dispatch.Error {
	cause := bridge.Flatten(why, dispatch.Unavailable, dispatch.NotRun)
	err := &dispatch.Error{Code: dispatch.Unavailable, Outcome: dispatch.NotRun, Cause: ctx.Err()}
	err.Message = "no provider of " + p.name + " is available: " + cause.Message
	if errors.Is(ctx.Err(), context.Canceled) {
		err.Code = dispatch.Canceled
	} else if isPermanent(why) {
		err.Code = cause.Code
	}
	return err
}
