package zookeeper

import (
	"context"
	"time"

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
	work    func(*session) error
	session chan *session // has room for the one that work gets
	done    chan error    // has room for the result
}

func newJob(work func(*session) error) job {
	return job{work: work, session: make(chan *session, 1), done: make(chan error, 1)}
}

// Undelivered implements actor.Parcel.
func (j job) Undelivered() []any {
	j.done <- actor.ErrStopped
	return nil
}

func startClient(parent actor.Parent, e ensemble) (*client, error) {
	ref, err := actor.Spawn(parent, actor.Spec{Name: "zookeeper#"}, func(c *actor.Context[job]) (actor.Receive[job], error) {
		m := &sessionManager{c: c, ensemble: e}
		return m.receive, m.renew()
	})
	return &client{e, ref}, err
}

// sessionManager is a client's actor.
type sessionManager struct {
	c        *actor.Context[job]
	ensemble ensemble
	session  *session
	jobs     int
	warned   bool
}

// renew starts a session, and the next one when that ends.
func (m *sessionManager) renew() error {
	s, err := newSession(m.ensemble, m.c.Log())
	if err != nil {
		return err
	}
	m.session = s
	background(m.c.Scope, s.logIn, func(error) {})
	actor.Go(m.c.Scope, func(ctx context.Context) (*session, error) { return s, s.run(ctx) }, m.ended)
	return nil
}

func (m *sessionManager) ended(_ context.Context, s *session, cause error) error {
	if chans.IsClosed(s.ready) || !m.warned {
		m.c.Log().Warn().Err(cause).Strs("servers", s.hosts).Msg("no ZooKeeper session; starting another")
	}
	m.warned = true
	if !refused(cause) {
		return m.renew()
	}
	// Until then, operations fail at once with the refusal.
	m.c.After(s.SessionTimeout, func(context.Context) error { return m.renew() })
	return nil
}

func (m *sessionManager) receive(_ context.Context, j job) error {
	if m.jobs >= maxJobs {
		j.done <- dispatch.Errorf(dispatch.Overloaded, dispatch.NotRun, "%d operations are in progress, which is the limit", maxJobs)
		return nil
	}
	m.jobs++
	s := m.session
	j.session <- s
	background(m.c.Scope, func(context.Context) error {
		err := actor.ErrCrashed
		defer func() { j.done <- err }()
		err = j.work(s)
		return nil
	}, func(error) { m.jobs-- })
	return nil
}

// background is actor.Go for work that has no result.
func background(s *actor.Scope, work func(context.Context) error, then func(error)) {
	actor.Go(s,
		func(ctx context.Context) (struct{}, error) { return struct{}{}, work(ctx) },
		func(_ context.Context, _ struct{}, err error) error { then(err); return nil })
}

// start runs work with the current session, which may have no server yet. When ctx ends,
// it waits for work only as long as patience; the end of the session interrupts that at
// the latest.
func (c *client) start(ctx context.Context, patience time.Duration, work func(*session) error) error {
	j := newJob(work)
	if err := c.ref.Send(ctx, j); err != nil {
		return c.explain(err)
	}
	select {
	case err := <-j.done:
		if ctx.Err() == nil || err == nil {
			return c.explain(err)
		}
	case <-c.ref.Done():
		return c.explain(actor.ErrStopped)
	case <-ctx.Done():
		select {
		case <-j.done:
		case <-time.After(patience):
		}
	}
	if s, started := chans.Poll(j.session); started {
		return c.explain(withOutage(ctx.Err(), s.whyWaiting()))
	}
	return c.explain(ctx.Err())
}

// do is start for work that waits until the session is ready.
func (c *client) do(ctx context.Context, patience time.Duration, work func(*session) error) error {
	return c.start(ctx, patience, func(s *session) error {
		if err := await(ctx, s, s.ready); err != nil {
			return err
		}
		return work(s)
	})
}
