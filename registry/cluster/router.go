package cluster

import (
	"cmp"
	"context"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
	"github.com/stagecoach/stagecoach/internal/chans"
	"github.com/stagecoach/stagecoach/internal/retry"
)

const maxKey = 1024

// router is the dispatch.Target that takes calls to their keys' owners, for a node or
// for a Proxy. It is fixed, and its methods run on the caller's goroutine. What changes
// belongs to its actor; see routing.
type router struct {
	name        string
	host        *host // nil for a Proxy
	ref         actor.Ref[func(*routing)]
	client      conn.ClientConfig
	attempts    int
	watchMethod dispatch.Method[position, shardMap]
	budget      retry.Budget
	views       chan *view    // a free list, which spares callers the trip to the actor
	queued      chan struct{} // a token for each queued send
}

func startRouter(parent actor.Parent, spec actor.Spec, name string, client conn.ClientConfig, h *host, seed func(actor.Parent) (dispatch.Target, error)) (*router, error) {
	r := &router{
		name: name, host: h, client: client, attempts: cmp.Or(client.Attempts, 5), budget: retry.NewBudget(),
		watchMethod: watchMethod(name), views: make(chan *view, 64), queued: make(chan struct{}, maxQueuedSends),
	}
	r.client.FailFast = true
	spec.Mailbox, spec.Children = 256, actor.Policy{Strategy: actor.Dynamic}
	var err error
	r.ref, err = actor.Spawn(parent, spec, func(c *actor.Context[func(*routing)]) (actor.Receive[func(*routing)], error) {
		return startRouting(c, r, seed)
	})
	return r, err
}

// tell waits briefly at most, since the actor waits for nothing.
func (r *router) tell(f func(*routing)) { _ = r.ref.Send(context.Background(), f) }

// ask runs f on the router's actor, and waits for its reply.
func ask[T any](ctx context.Context, r *router, f func(*routing, actor.Reply[T])) (T, error) {
	v, err := actor.Ask(ctx, r.ref, func(reply actor.Reply[T]) func(*routing) {
		return func(state *routing) { f(state, reply) }
	})
	switch {
	case err == nil:
		return v, nil
	case ctx.Err() != nil:
		return v, bridge.ContextError(ctx, dispatch.NotRun)
	}
	return v, r.stopped()
}

// run is tell, but waits for f. Its error says that the router has stopped, or that f failed.
func (r *router) run(f func(*routing) error) error {
	_, err := ask(context.Background(), r, func(state *routing, reply actor.Reply[struct{}]) {
		if err := f(state); err != nil {
			reply.Fail(err)
			return
		}
		reply.Send(struct{}{})
	})
	return err
}

// spawn runs work on a task of the actor.
func (r *router) spawn(work func(context.Context)) error {
	return r.run(func(state *routing) error {
		state.background(work)
		return nil
	})
}

func (r *router) stopped() *dispatch.Error {
	return dispatch.Errorf(dispatch.Unavailable, dispatch.NotRun, "the target for %s: %w", r.name, actor.ErrStopped)
}

// view returns the current view.
func (r *router) view(ctx context.Context) (v *view, err error) {
	v, _ = chans.Poll(r.views)
	for v != nil && chans.IsClosed(v.stale) {
		v, _ = chans.Poll(r.views)
	}
	if v == nil {
		v, err = ask(ctx, r, func(state *routing, reply actor.Reply[*view]) { reply.Send(state.current) })
	}
	if err == nil {
		chans.Offer(r.views, v)
	}
	return v, err
}

// Do implements dispatch.Target.
func (r *router) Do(ctx context.Context, call *dispatch.Call) error {
	switch {
	case call.Key == "" && r.host != nil:
		return r.host.local.Do(ctx, call) // a monitor, or else refused there
	case call.Key == "" || len(call.Key) > maxKey:
		return dispatch.Errorf(dispatch.Invalid, dispatch.NotRun, "%v needs a key of 1 to %d bytes and got %d; use dispatch.Key", call.Method, maxKey, len(call.Key))
	case call.OneWay:
		return r.send(ctx, call)
	}

	headers := call.Headers
	defer func() { call.Headers = headers }()
	if t, ok := ctx.Value(turnKey{}).(*turn); ok {
		if err := r.extendChain(t, call); err != nil {
			return err
		}
	}
	return r.deliverAfterSends(ctx, call, nil)
}

func (r *router) deliverAfterSends(ctx context.Context, call *dispatch.Call, from origin) error {
	v, err := r.view(ctx)
	if err == nil && v.sending {
		err = r.awaitSends(ctx, call.Key)
	}
	if err != nil {
		return err
	}
	return r.deliver(ctx, call, from, v)
}

// extendChain marks a call from a key, and refuses one that would wait for itself.
func (r *router) extendChain(t *turn, call *dispatch.Call) error {
	waiting := t.chain
	if t.holdsKey {
		waiting += link(t.key.host.name, t.key.name)
	}
	switch {
	case waiting.has(link(r.name, call.Key)):
		return dispatch.Errorf(dispatch.Invalid, dispatch.NotRun, "%v: the key %q is waiting for this call: %w", call.Method, call.Key, actor.ErrSelf)
	case waiting.len() > maxChain:
		return dispatch.Errorf(dispatch.Invalid, dispatch.NotRun, "%v: more than %d keys wait for each other; use a reminder or a send", call.Method, maxChain)
	}
	call.SetHeader(chainHeader, string(waiting))
	return nil
}
