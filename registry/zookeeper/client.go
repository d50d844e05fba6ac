package zookeeper

import (
	"context"
	"errors"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/chans"
)

// maxJobs bounds the bindings, watches and other operations of one client.
const maxJobs = 50_000

// client is a registry.Registry. Its actor always has one session, and runs each
// operation as a task, because the calls of package zk take no context.
type client struct {
	ensemble
	ref actor.Ref[job]
}

type job struct {
	work func(*session) error
	done chan error // has room for the result
}

// Undelivered implements actor.Parcel.
func (j job) Undelivered() []any {
	j.done <- actor.ErrStopped
	return nil
}

func startClient(parent actor.Parent, e ensemble) (*client, error) {
	ref, err := actor.Spawn(parent, actor.Spec{Name: "zookeeper#"}, func(c *actor.Context[job]) (actor.Receive[job], error) {
		k := &keeper{c: c, ensemble: e}
		return k.receive, k.renew()
	})
	return &client{e, ref}, err
}

// keeper is a client's actor.
type keeper struct {
	c        *actor.Context[job]
	ensemble ensemble
	session  *session
	jobs     int
	warned   bool
}

// renew starts a session, and the next one when that ends.
func (k *keeper) renew() error {
	s, err := newSession(k.ensemble, k.c.Log())
	if err != nil {
		return err
	}
	k.session = s
	background(k.c.Scope, s.logIn, func(error) {})
	actor.Go(k.c.Scope, func(ctx context.Context) (*session, error) { return s, s.keep(ctx) }, k.ended)
	return nil
}

func (k *keeper) ended(_ context.Context, s *session, cause error) error {
	if chans.IsClosed(s.ready) || !k.warned {
		k.c.Log().Warn().Err(cause).Strs("servers", s.hosts).Msg("no ZooKeeper session; starting another")
	}
	k.warned = true
	return k.renew()
}

func (k *keeper) receive(_ context.Context, j job) error {
	if k.jobs >= maxJobs {
		j.done <- dispatch.Errorf(dispatch.Overloaded, dispatch.NotRun, "%d operations are in progress, which is the limit", maxJobs)
		return nil
	}
	k.jobs++
	s := k.session
	background(k.c.Scope, func(context.Context) error {
		err := actor.ErrCrashed
		defer func() { j.done <- err }()
		err = j.work(s)
		return nil
	}, func(error) { k.jobs-- })
	return nil
}

// background is actor.Go for work that has no result.
func background(s *actor.Scope, work func(context.Context) error, then func(error)) {
	actor.Go(s,
		func(ctx context.Context) (struct{}, error) { return struct{}{}, work(ctx) },
		func(_ context.Context, _ struct{}, err error) error { then(err); return nil })
}

// do runs work once there is a session. When ctx ends, do waits for work only as
// long as patience; the end of the session interrupts it at the latest.
func (c *client) do(ctx context.Context, patience time.Duration, work func(*session) error) error {
	j := job{done: make(chan error, 1), work: func(s *session) error {
		if err := await(ctx, s, s.ready); err != nil {
			return err
		}
		return work(s)
	}}
	if err := c.ref.Send(ctx, j); err != nil {
		return c.explain(err)
	}
	select {
	case err := <-j.done:
		return c.explain(err)
	case <-c.ref.Done():
		return c.explain(actor.ErrStopped)
	case <-ctx.Done():
	}
	select {
	case <-j.done:
	case <-time.After(patience):
	}
	return c.explain(ctx.Err())
}

func (c *client) explain(err error) error {
	code, hint := dispatch.Unavailable, ""
	switch {
	case err == nil:
		return nil
	case errors.Is(err, zk.ErrNoAuth):
		code, hint = dispatch.Denied, "; an ACL under "+c.root+" forbids this, so check Config.User and Password"
	case errors.Is(err, zk.ErrAuthFailed):
		code = dispatch.Unauthenticated
	case errors.Is(err, zk.ErrInvalidACL):
		code, hint = dispatch.Invalid, "; check Config.ACL"
	}
	outcome := dispatch.Unknown
	if answered(err) {
		outcome = dispatch.Failed
	}
	return dispatch.Errorf(code, outcome, "%v: %w%s", c.ensemble, err, hint)
}
