package zookeeper

import (
	"context"
	"fmt"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
	"github.com/stagecoach/stagecoach/registry"
	"github.com/stagecoach/stagecoach/registry/internal/naming"
)

// Election is one server's part in choosing the owner of a name. The owner is the
// name's only provider, and the others stand by.
//
// Start it before the service that it guards, under the same parent. A shutdown
// then finishes the owner's calls before it hands over.
type Election struct {
	actor.Handle
	ref  actor.Ref[func(*candidate)]
	name string
}

// Elect joins the election at a URL such as "zk://h1,h2,h3/registry/Counter". The
// server stands by until it has called Stand and won.
func Elect(parent actor.Parent, url string, cfg Config) (*Election, error) {
	url, name, err := naming.Split(url)
	if err != nil {
		return nil, err
	}
	candidacy := new(candidacy)
	spec := actor.Spec{Name: "election " + name + "#", Mailbox: 256}
	ref, err := actor.Loop(parent, spec, func(self *actor.Context[func(*candidate)]) (func(context.Context) error, error) {
		// The session is the election's own, so nobody else can end it during a term.
		client, err := cfg.open(self, url)
		c := &candidate{actor: self, client: client, candidacy: candidacy, withdraw: func() {}}
		return c.run, err
	})
	if err != nil {
		return nil, err
	}
	return &Election{ref.Handle, ref, name}, nil
}

// Stand makes the server at address a candidate, and returns at once. A wildcard
// host is treated as by registry.Bind.
//
// takeOver, unless it is nil, runs at the start of each term, before any call. It
// is the place to fence a store with the token, and to load state. Its context ends
// with the term. If it fails, the server goes to the back of the queue.
func (e *Election) Stand(ctx context.Context, address string, takeOver func(ctx context.Context, token int64) error) error {
	address, err := naming.Advertise(address)
	if err != nil {
		return err
	}
	if takeOver == nil {
		takeOver = func(context.Context, int64) error { return nil }
	}
	_, err = ask(ctx, e, func(c *candidate) (struct{}, error) {
		if c.takeOver != nil {
			return struct{}{}, naming.Invalid("this server already stands for %s", e.name)
		}
		*c.candidacy = candidacy{registry.Lease{Name: e.name, Address: address}, takeOver}
		c.campaign()
		return struct{}{}, nil
	})
	return err
}

// Guard is a dispatch.Interceptor. Outside this server's terms it refuses every
// call as Unavailable and NotRun, so that a registry.Proxy tries elsewhere. A
// stream's context ends with its term.
//
// An actor of dispatch.Spawn or dispatch.Keyed serves one term only. If its init began
// before the term did, it ends, and a new actor takes the call.
func (e *Election) Guard(ctx context.Context, info dispatch.Info, next func(context.Context) error) error {
	t, err := ask(ctx, e, func(c *candidate) (term, error) { return c.term, nil })
	// The clock has the last word: after a pause of the process, timers are late.
	if err != nil || t.openedAt.IsZero() || !time.Now().Before(t.until) {
		return fmt.Errorf("%w: this server does not own %s", dispatch.Unavailable, e.name)
	}
	if err := bridge.RequireInitAfter(ctx, t.openedAt); err != nil {
		return err
	}
	ctx = context.WithValue(ctx, tokenKey{}, t.token)
	if info.Method.Shape != dispatch.Unary {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		forget := context.AfterFunc(t.ctx, cancel)
		context.AfterFunc(ctx, func() { forget() })
	}
	return next(ctx)
}

type tokenKey struct{}

// Token returns the fencing token of the term in which Guard admitted a call, or 0.
// Each owner's is greater than that of all before it. Give it to the store with each
// write, and have the store refuse any below the greatest that it has seen.
func Token(ctx context.Context) int64 {
	token, _ := ctx.Value(tokenKey{}).(int64)
	return token
}

func ask[T any](ctx context.Context, e *Election, question func(*candidate) (T, error)) (T, error) {
	return actor.Ask(ctx, e.ref, func(reply actor.Reply[T]) func(*candidate) {
		return func(c *candidate) {
			if v, err := question(c); err != nil {
				reply.Fail(err)
			} else {
				reply.Send(v)
			}
		}
	})
}
