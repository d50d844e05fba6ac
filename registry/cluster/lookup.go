package cluster

import (
	"context"
	"errors"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
)

// Proxy is a dispatch.Target for all the keys of a durable service, and is safe for any
// goroutine. It calls each key's owner directly, and follows the key when it moves.
// Shutdown lets the calls in flight finish and delivers the queued sends.
type Proxy struct {
	actor.Handle
	router *router
}

// Lookup returns a proxy for the durable service with that name. It needs source only to
// find one node, and again if it loses touch with all. No node need be up yet.
// cfg.Balance has no effect.
func Lookup(parent actor.Parent, source registry.Source, name string, cfg registry.Config) (*Proxy, error) {
	if source == nil {
		return nil, errors.New("cluster: the source is nil; registry.Fixed makes one from a node's address")
	}
	cfg.Balance = registry.RoundRobin
	r, err := startRouter(parent, actor.Spec{Name: "lookup " + name + "#"}, name, cfg.Client, nil, func(parent actor.Parent) (dispatch.Target, error) {
		return registry.LookupIn(parent, source, name, cfg)
	})
	if err != nil {
		return nil, err
	}
	return &Proxy{r.ref.Handle, r}, nil
}

// Do implements dispatch.Target.
func (p *Proxy) Do(ctx context.Context, call *dispatch.Call) error { return p.router.Do(ctx, call) }
