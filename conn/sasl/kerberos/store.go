package kerberos

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
)

const (
	maxTickets = 1 << 14
	// maxAuthenticators bounds each of the two generations of the replay cache. With
	// the default clock skew, it allows 1,700 handshakes a second.
	maxAuthenticators = 1 << 20
	renewalTimeout    = 10 * time.Second
)

var errReplay = errors.New("the authenticator is a replay")

// store is what a login's connections share. The login's actor owns it. Each
// connection talks to the KDC itself, so that none waits for another.
type store struct {
	tickets map[principal]ticket
	replays replayCache
}

type request func(*store)

// Undelivered makes no dead letter of a request to a login that has ended.
func (request) Undelivered() []any { return nil }

func start(parent actor.Parent, l *Login) (_ *Login, err error) {
	// A restart would forget the authenticators, and so let them be replayed.
	spec := actor.Spec{Name: "kerberos#", Restart: actor.Temporary}
	_, err = actor.Spawn(parent, spec, func(c *actor.Context[request]) (actor.Receive[request], error) {
		l.store = c.Self()
		s := &store{tickets: make(map[principal]ticket), replays: replayCache{period: 2 * l.settings.skew}}
		if l.cache != "" {
			l.renewAfter(c.Scope, 0)
		}
		return func(_ context.Context, r request) error {
			r(s)
			return nil
		}, nil
	})
	if err != nil {
		return nil, err
	}
	return l, nil
}

// ask runs f on the actor's turn.
func ask[T any](ctx context.Context, l *Login, f func(*store) T) (T, error) {
	v, err := actor.Ask(ctx, l.store, func(r actor.Reply[T]) request {
		return func(s *store) { r.Send(f(s)) }
	})
	if err != nil {
		return v, dispatch.Errorf(dispatch.Unavailable, dispatch.NotRun, "the Kerberos login of %v: %w", l.name, err)
	}
	return v, nil
}

// renewAfter keeps kinit's ticket alive while no connection asks for it, since one
// that has expired cannot be renewed.
func (l *Login) renewAfter(scope *actor.Scope, pause time.Duration) {
	scope.After(pause, func(context.Context) error {
		actor.Go(scope, func(ctx context.Context) (ticket, error) {
			ctx, cancel := context.WithTimeout(ctx, renewalTimeout)
			defer cancel()
			return l.ticketFor(ctx, granting(l.name.realm, l.name.realm))
		}, func(_ context.Context, t ticket, _ error) error { // the next connection reports a failure
			l.renewAfter(scope, t.nextLook(time.Now()))
			return nil
		})
		return nil
	})
}

// nextLook is at most a minute away, since timers stand still while a machine sleeps.
func (t ticket) nextLook(now time.Time) time.Duration {
	switch {
	case now.Before(t.stale()):
		return min(t.stale().Sub(now), time.Minute)
	case now.Before(t.end):
		return min(max(t.end.Sub(now)/4, 100*time.Millisecond), time.Minute)
	}
	return time.Minute
}

// keep makes room by forgetting the tickets that the KDC can grant again.
func (s *store) keep(service principal, t ticket) ticket {
	if len(s.tickets) >= maxTickets {
		maps.DeleteFunc(s.tickets, func(p principal, _ ticket) bool { return p != granting(p.realm, p.realm) })
	}
	s.tickets[service] = t
	return t
}

// noteUse records that the ticket for a service has been sent, or has been taken.
func (l *Login) noteUse(ctx context.Context, service principal, taken bool) {
	_ = l.store.Send(ctx, func(s *store) { // a note that is lost costs one more ticket at most
		t, held := s.tickets[service]
		switch {
		case !held:
			return
		case taken:
			t.unanswered = time.Time{}
		case t.unanswered.IsZero():
			t.unanswered = time.Now()
		}
		s.tickets[service] = t
	})
}

// replayCache remembers each authenticator for at least a period, after which its
// time is too old to pass.
type replayCache struct {
	period       time.Duration
	since        time.Time // when young was new
	young, older map[[16]byte]struct{}
}

func (c *replayCache) admit(authenticator []byte, now time.Time) error {
	if c.young == nil || now.Sub(c.since) > c.period {
		c.young, c.older, c.since = make(map[[16]byte]struct{}), c.young, now
	}
	sum := sha256.Sum256(authenticator)
	id := [16]byte(sum[:])
	_, inYoung := c.young[id]
	_, inOlder := c.older[id]
	switch {
	case inYoung || inOlder:
		return errReplay
	case len(c.young) >= maxAuthenticators:
		return fmt.Errorf("%w: the server has had over %d Kerberos handshakes within %v", dispatch.Unavailable, maxAuthenticators, c.period)
	}
	c.young[id] = struct{}{}
	return nil
}
