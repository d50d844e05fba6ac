package registry

import (
	"cmp"
	"context"
	"crypto/tls"
	"math/rand/v2"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/chans"
	"github.com/stagecoach/stagecoach/internal/retry"
	"github.com/stagecoach/stagecoach/registry/internal/naming"
)

// Config describes a proxy. The zero value works on loopback.
type Config struct {
	// Client is for the connections to providers, and in Lookup also for the one to
	// an embedded registry. Its Attempts bounds the tries of a call that meet an
	// overload or end in doubt; those that find a provider gone do not count. The
	// proxy sets its FailFast and Reroute.
	Client conn.ClientConfig
	// Balance is LessLoaded by default, but Sticky for a Fixed or DNS list of Hadoop or
	// HBase servers.
	Balance Balance
}

// Proxy is a dispatch.Target for all the providers of one name, and is safe for
// any goroutine. A call moves to another provider only if it did not run or is
// Idempotent. While there is no provider, calls wait.
//
// Sends are balanced as calls are, so one goroutine's sends keep their order at each
// provider, and not across them. With ByKey, those of one key go to one provider.
// Sends that are still unwritten when their provider fails move to another.
//
// Shutdown lets the calls in flight finish and delivers the queued sends.
type Proxy struct {
	actor.Handle

	// All fixed.
	ref      actor.Ref[update]
	name     string
	balance  Balance
	attempts int
	cursors  chan *cursor // a free list, which spares callers the trip to the actor
	retries  retry.Budget // for retries after an overload
}

// Lookup returns a proxy for a URL such as "stagecoach://host:1099/HelloService".
// Other schemes need their driver. Neither the registry nor a provider need be up yet.
func Lookup(parent actor.Parent, url string, cfg Config, drivers ...Driver) (*Proxy, error) {
	url, name, err := naming.Split(url)
	if err != nil {
		return nil, err
	}
	return newProxy(parent, name, cfg, func(parent actor.Parent) (Source, error) {
		client := cfg.Client
		client.Wire = conn.Native
		return Open(parent, url, client, drivers...)
	})
}

// LookupIn is Lookup in a registry that is already open, or in another source.
func LookupIn(parent actor.Parent, source Source, name string, cfg Config) (*Proxy, error) {
	cfg.Balance = cmp.Or(cfg.Balance, defaultBalance(source, cfg.Client.Wire))
	if dns, ok := source.(interface{ secure(*tls.Config) *tls.Config }); ok {
		cfg.Client.TLS = dns.secure(cfg.Client.TLS)
	}
	return newProxy(parent, name, cfg, func(actor.Parent) (Source, error) { return source, nil })
}

func newProxy(parent actor.Parent, name string, cfg Config, open func(actor.Parent) (Source, error)) (_ *Proxy, err error) {
	if err := naming.CheckName(name); err != nil {
		return nil, err
	}
	if cfg.Balance > Sticky || cfg.Client.Attempts < 0 {
		return nil, naming.Invalid("Config.Balance is unknown, or Client.Attempts is negative")
	}
	p := &Proxy{
		name: name, balance: cmp.Or(cfg.Balance, LessLoaded), attempts: cmp.Or(cfg.Client.Attempts, 5),
		cursors: make(chan *cursor, 256), retries: retry.NewBudget(),
	}
	cfg.Client.FailFast = true
	spec := actor.Spec{Name: "lookup " + name + "#", Mailbox: 256, Children: actor.Policy{Strategy: actor.Dynamic}}
	p.ref, err = actor.Spawn(parent, spec, func(c *actor.Context[update]) (actor.Receive[update], error) {
		return startProxyActor(c, p, open, cfg.Client)
	})
	if err != nil {
		return nil, err
	}
	p.Handle = p.ref.Handle
	return p, nil
}

// Address returns the name that the proxy looks up, for traces and logs.
func (p *Proxy) Address() string { return p.name }

// cursor is a view and a place in the round robin. One caller has it at a time,
// and only while it picks a provider.
type cursor struct {
	view *view
	turn uint
}

// currentView returns the view for call's next attempt, and a turn in the round robin.
func (p *Proxy) currentView(ctx context.Context, call *dispatch.Call) (*view, uint, *dispatch.Error) {
	c, ok := chans.Poll(p.cursors)
	if !ok {
		c = &cursor{turn: uint(rand.Uint32())}
	}
	keyedSend := call.OneWay && p.balance.routesByKey(call)
	if c.view == nil || chans.IsClosed(c.view.stale) || keyedSend && !c.view.ordersSends {
		var err error
		c.view, err = p.ask(ctx, func(a *proxyActor) {
			if keyedSend {
				a.providers.orderSends()
			}
		})
		if err == nil && c.view.shuttingDown {
			err = actor.ErrStopped
		}
		if err != nil && ctx.Err() != nil {
			return nil, 0, p.noProvider(ctx, err)
		}
		if err != nil {
			return nil, 0, p.stopped(err)
		}
	}
	c.turn++
	v, turn := c.view, c.turn
	chans.Offer(p.cursors, c)
	return v, turn, nil
}

// ask runs u on the actor's turn, and returns the view after it.
func (p *Proxy) ask(ctx context.Context, u update) (*view, error) {
	return actor.Ask(ctx, p.ref, func(reply actor.Reply[*view]) update {
		return func(a *proxyActor) {
			u(a)
			reply.Send(a.currentView())
		}
	})
}

func (p *Proxy) stopped(cause error) *dispatch.Error {
	return dispatch.Errorf(dispatch.Unavailable, dispatch.NotRun, "the look-up of %s: %w", p.name, cause)
}
