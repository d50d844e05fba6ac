package cluster

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/chans"
)

// keeper is the actor on whose tasks a service's nodes run. It starts just after the service,
// so a Shutdown reaches it when the server has drained and the service still takes calls.
// A leaving node stays until then, and until the sends that were accepted have run.
type keeper struct {
	router *router
	c      *actor.Context[func(*keeper)]

	// Only the keeper touches these.
	node   *node // the latest, while it runs
	ending bool
}

func startKeeper(parent actor.Parent, r *router, service *dispatch.Service) (actor.Ref[func(*keeper)], error) {
	return actor.Spawn(parent, actor.Spec{Name: "keeper " + r.name + "#"}, func(c *actor.Context[func(*keeper)]) (actor.Receive[func(*keeper)], error) {
		k := &keeper{router: r, c: c}
		c.OnShutdown(k.deliverSendsAndEnd)
		c.Watch(service, func(context.Context, actor.Ended) error { return k.end() })
		return func(_ context.Context, f func(*keeper)) error {
			f(k)
			return nil
		}, nil
	})
}

// runNode returns when the node has ended, or when it has handed over what it can and
// the keeper's turn to end is coming. Until then, the end of ctx ends the node.
func (h *host) runNode(ctx context.Context, n *node) error {
	defer context.AfterFunc(ctx, func() { n.evict(ctx.Err()) })()
	result := make(chan error, 1)
	if err := h.keeper.Send(ctx, func(k *keeper) { k.start(n, result) }); err != nil {
		return err
	}
	for staying := n.staying; ; staying = nil {
		select {
		case err := <-result:
			return err
		case <-h.keeper.Done():
			return nil
		case <-staying:
		}
		if h.keeperIsEnding() {
			return nil
		}
		_ = h.keeper.Send(ctx, (*keeper).dismiss) // if it fails, the node is ending anyway
	}
}

// keeperIsEnding reports whether the keeper, or anything above it, is going down.
func (h *host) keeperIsEnding() bool {
	return slices.ContainsFunc(actor.Survey(h.parent).Actors, func(a actor.Info) bool {
		above := a.Depth == 0 || strings.HasPrefix(h.keeper.Path()+"/", a.Path+"/")
		return above && a.State == actor.Stopping
	})
}

func (k *keeper) start(n *node, result chan<- error) {
	if k.ending {
		result <- nil
		return
	}
	k.dismiss()
	k.node = n
	actor.Go(k.c.Scope, func(ctx context.Context) (struct{}, error) {
		defer context.AfterFunc(ctx, func() { n.evict(ctx.Err()) })()
		err := errors.New("cluster: the node crashed") // stands if the store panics
		defer func() {
			k.router.tell(func(r *routing) { r.loseNode(n) })
			result <- err
		}()
		err = n.run()
		return struct{}{}, nil
	}, func(_ context.Context, _ struct{}, crash error) error {
		if crash != nil {
			k.c.Log().Error().Err(crash).Msg("the node crashed")
		}
		if k.node == n {
			k.node = nil
		}
		return k.checkEnded()
	})
}

func (k *keeper) deliverSendsAndEnd(context.Context) error {
	k.ending = true
	if k.node == nil { // the router takes what is left to other nodes
		return actor.Done
	}
	actor.Go(k.c.Scope, func(ctx context.Context) (struct{}, error) {
		k.router.drainSends(ctx)
		return struct{}{}, nil
	}, func(context.Context, struct{}, error) error { return k.end() })
	return nil
}

func (k *keeper) end() error {
	k.ending = true
	k.dismiss()
	return k.checkEnded()
}

func (k *keeper) dismiss() {
	if k.node != nil && !chans.IsClosed(k.node.dismissed) {
		close(k.node.dismissed)
	}
}

func (k *keeper) checkEnded() error {
	if k.ending && k.node == nil {
		return actor.Done
	}
	return nil
}
