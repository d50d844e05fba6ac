package registry

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
	"github.com/stagecoach/stagecoach/internal/chans"
)

// shutdownPatience is how long a proxy that is shutting down keeps a backlog for
// which it can reach no provider.
const shutdownPatience = time.Second

// rerouteFrom returns the conn.ClientConfig.Reroute of one provider's client.
func rerouteFrom(proxy actor.Ref[update], p *provider) func(context.Context, []*dispatch.Call) error {
	return func(ctx context.Context, sends []*dispatch.Call) error {
		// Whoever receives from handover owns the sends, so they are reported once even
		// if the proxy is ending.
		handover := make(chan []*dispatch.Call, 1)
		handover <- sends
		_, err := actor.Ask(ctx, proxy, func(reply actor.Reply[struct{}]) update {
			return func(a *proxyActor) {
				if sends, ok := chans.Poll(handover); ok {
					a.reroute(p, sends)
				}
				reply.Send(struct{}{})
			}
		})
		if _, refused := chans.Poll(handover); refused {
			return err
		}
		return nil
	}
}

func (a *proxyActor) reroute(from *provider, sends []*dispatch.Call) {
	a.backlog.pushFront(sends)
	if from.listed && from.health != ejected {
		a.providers.eject(from, dispatch.Errorf(dispatch.Unavailable, dispatch.NotRun, "%w to %s", errCannotConnect, from.address))
	}
	a.providers.endFlush(from)
	a.changed()
}

// backlog is the sends that clients have handed back, which it gives to other
// providers one at a time. New sends wait until it is empty, so it never holds more
// than the clients had accepted. The proxy's actor owns it.
type backlog struct {
	scope   *actor.Scope
	proxy   *Proxy
	changed func() // follows when it has become empty

	sends    []*reroutedSend // the oldest of each key first
	view     *view
	turn     uint
	stepping bool          // a task has one of the sends
	stalled  time.Time     // since when providers have refused every send
	patience time.Duration // after which a timer discards the sends; 0 if there is none
	expiry   func()        // cancels that timer
}

// reroutedSend belongs to the task while that makes a step with it.
type reroutedSend struct {
	call     *dispatch.Call
	attempts attempts
	taken    bool
	err      *dispatch.Error // why it is given up
}

func (b *backlog) empty() bool { return len(b.sends) == 0 }

func (b *backlog) keys() map[string]bool {
	if b.empty() {
		return nil
	}
	keys := make(map[string]bool)
	for _, s := range b.sends {
		keys[s.call.Key] = true
	}
	return keys
}

// pushFront puts calls first: a client accepted them before any of their key that wait here.
func (b *backlog) pushFront(calls []*dispatch.Call) {
	if b.empty() {
		b.turn, b.stalled = uint(rand.Uint32()), time.Time{}
	}
	sends := make([]*reroutedSend, len(calls))
	for i, call := range calls {
		sends[i] = &reroutedSend{call: call, attempts: attempts{accepted: true}}
	}
	b.sends = append(sends, b.sends...)
}

// resume goes on in a new view.
func (b *backlog) resume(v *view) {
	b.view = v
	b.setExpiry()
	b.step()
}

// setExpiry limits the wait for a provider. While one is listed but out of reach,
// sends wait for it until the proxy ends, as they would in its client.
func (b *backlog) setExpiry() {
	var patience time.Duration
	switch {
	case b.empty(), b.view.hasProviders():
	case b.view.shuttingDown:
		patience = shutdownPatience
	case b.view.ejected == 0:
		patience = absentGrace
	}
	if patience == b.patience {
		return
	}
	if b.patience > 0 {
		b.expiry()
	}
	b.patience = patience
	if patience > 0 {
		b.expiry = b.scope.After(patience, b.expire)
	}
}

func (b *backlog) expire(ctx context.Context) error {
	b.patience = 0
	if b.stepping {
		b.setExpiry()
		return nil
	}
	b.discard(b.proxy.noProvider(ctx, b.view.why))
	b.changed()
	return nil
}

// step starts a task that makes one attempt with the first send, or one pause.
func (b *backlog) step() {
	s, v := b.sends[0], b.view
	if !v.hasProviders() {
		b.stalled = time.Time{}
	}
	if b.stepping || !v.hasProviders() || v.awaitsFlush(s.call.Key) {
		return
	}
	b.stepping = true
	b.turn++
	turn := b.turn
	s.attempts.firstPause = b.stalled
	actor.Go(b.scope, func(ctx context.Context) (struct{}, error) {
		took, err := b.proxy.step(ctx, v, turn, s.call, &s.attempts)
		s.taken, s.err = took != nil, err
		return struct{}{}, nil
	}, func(context.Context, struct{}, error) error {
		b.stepped(s)
		return nil
	})
}

func (b *backlog) stepped(s *reroutedSend) {
	b.stepping, b.stalled = false, s.attempts.firstPause
	if s.taken {
		b.stalled = time.Time{}
	}
	if s.err != nil {
		b.report(s, s.err)
	}
	if s.taken || s.err != nil {
		i := slices.Index(b.sends, s) // 0, unless others were handed back meanwhile
		copy(b.sends[1:], b.sends[:i])
		b.sends[0], b.sends = nil, b.sends[1:]
	}
	if b.empty() {
		b.setExpiry()
		b.changed()
	} else {
		b.step()
	}
}

// discard reports all the sends as dead letters. No task may be running.
func (b *backlog) discard(cause *dispatch.Error) {
	for _, s := range b.sends {
		if !s.taken {
			b.report(s, cause)
		}
	}
	b.sends = nil
}

func (b *backlog) report(s *reroutedSend, cause *dispatch.Error) {
	b.scope.DeadLetters(s.attempts.doubt.Apply(cause), bridge.Letter(s.call))
}
