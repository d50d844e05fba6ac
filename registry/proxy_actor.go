package registry

import (
	"context"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
)

// update is a message to a proxy's actor, which runs it on its turn.
type update func(*proxyActor)

// proxyActor owns all of a proxy that changes. Callers see it through views.
type proxyActor struct {
	c            *actor.Context[update]
	providers    *providerSet
	backlog      *backlog
	streams      streamSet
	view         *view // nil until somebody asks
	shuttingDown bool
}

func startProxyActor(c *actor.Context[update], p *Proxy, open func(actor.Parent) (Source, error), cfg conn.ClientConfig) (actor.Receive[update], error) {
	a, self := &proxyActor{c: c}, c.Self()
	a.backlog = &backlog{scope: c.Scope, proxy: p, changed: a.changed}
	a.providers = newProviderSet(c, p.balance, cfg, a.changed)
	c.Defer(func() {
		a.dropView()
		a.backlog.discard(p.stopped(actor.ErrStopped))
	})
	c.OnShutdown(func(context.Context) error {
		a.shuttingDown = true
		a.changed()
		return nil
	})
	names, err := actor.Supervise(c, actor.Spec{Name: "names"}) // stops the watch before its source
	if err != nil {
		return nil, err
	}
	source, err := open(names)
	if err != nil {
		return nil, err
	}
	_, err = Watch(names, source, p.name, func(ctx context.Context, change Change, err error) {
		_ = self.Send(ctx, func(a *proxyActor) { a.providers.apply(change, err) }) // fails only as the proxy ends
	})
	return func(_ context.Context, u update) error {
		u(a)
		return nil
	}, err
}

func (a *proxyActor) currentView() *view {
	if a.view == nil {
		a.view = a.providers.view()
		a.view.backlogKeys = a.backlog.keys()
		a.view.strayStreams = a.streams.strays > 0
		a.view.shuttingDown = a.shuttingDown
	}
	return a.view
}

func (a *proxyActor) dropView() {
	if a.view != nil {
		close(a.view.stale)
		a.view = nil
	}
}

// changed follows each change to the providers or the backlog, and moves on whatever
// waited for it.
func (a *proxyActor) changed() {
	if a.shuttingDown {
		a.advanceShutdown()
	}
	if len(a.streams.byKey) > 0 {
		a.streams.rehash(a.providers.view())
	}
	a.dropView()
	if !a.backlog.empty() && a.providers.clients == clientsOpen {
		a.backlog.resume(a.currentView())
	}
}

// advanceShutdown shuts the clients down. Those that cannot connect hand their sends
// back, and then it takes new clients to deliver them, and shuts those down in turn.
func (a *proxyActor) advanceShutdown() {
	if a.providers.clients == clientsOpen && a.backlog.empty() {
		a.providers.closeClients()
	}
	switch {
	case a.providers.clients != clientsClosed:
	case a.backlog.empty():
		a.c.After(0, func(context.Context) error { return actor.Done })
	default:
		a.providers.reopenClients()
	}
}
