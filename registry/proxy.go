package registry

import (
	"cmp"
	"math/rand/v2"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/registry/internal/naming"
)

// Config describes a proxy. The zero value works on loopback.
type Config struct {
	// Client is for the connections to providers, and in Lookup also for the one to
	// an embedded registry. Its Attempts bounds the tries of a call that meet an
	// overload or end in doubt; those that find a provider gone do not count.
	Client conn.ClientConfig
	// Balance is LessLoaded by default.
	Balance Balance
}

// Proxy is a dispatch.Target for all the providers of one name, and is safe for
// any goroutine. A call moves to another provider only if it did not run or is
// Idempotent. While there is no provider, calls wait.
//
// Sends are balanced as calls are, so one goroutine's sends keep their order at each
// provider, and not across them. With ByKey, those of one key go to one provider.
//
// Shutdown lets the calls in flight finish and delivers the queued sends.
type Proxy struct {
	actor.Handle

	// All fixed.
	ref      actor.Ref[news]
	name     string
	balance  Balance
	attempts int
	spare    chan *ticket  // a free list, which spares callers the trip to the actor
	retries  chan struct{} // one token for each retry after an overload that is not yet earned back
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
	return newProxy(parent, name, cfg, func(actor.Parent) (Source, error) { return source, nil })
}

func newProxy(parent actor.Parent, name string, cfg Config, open func(actor.Parent) (Source, error)) (_ *Proxy, err error) {
	if err := naming.CheckName(name); err != nil {
		return nil, err
	}
	if cfg.Balance > ByKey || cfg.Client.Attempts < 0 {
		return nil, naming.Invalid("Config.Balance is unknown, or Client.Attempts is negative")
	}
	p := &Proxy{
		name: name, balance: cfg.Balance, attempts: cmp.Or(cfg.Client.Attempts, 5),
		spare: make(chan *ticket, 256), retries: make(chan struct{}, retryReserve),
	}
	cfg.Client.FailFast = true
	spec := actor.Spec{Name: "lookup " + name + "#", Mailbox: 256, Children: actor.Policy{Strategy: actor.Dynamic}}
	p.ref, err = actor.Spawn(parent, spec, func(c *actor.Context[news]) (actor.Receive[news], error) {
		return startRoster(c, open, name, cfg.Client)
	})
	if err != nil {
		return nil, err
	}
	p.Handle = p.ref.Handle
	return p, nil
}

// ticket is a view and a place in the round robin. One caller has it at a time,
// and only while it picks a provider.
type ticket struct {
	view *view
	turn uint
}

func (p *Proxy) ticket() *ticket {
	select {
	case t := <-p.spare:
		return t
	default:
		return &ticket{turn: uint(rand.Uint32())}
	}
}
