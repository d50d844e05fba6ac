package actortest

import (
	"context"
	"testing"
	"time"

	"github.com/stagecoach/stagecoach/actor"
)

// Probe is an actor whose messages a test reads. Give its Ref to the code under
// test. Once 1,024 messages are unread, its mailbox starts to fill.
type Probe[M any] struct {
	actor.Ref[M]

	t      testing.TB
	unread chan M
}

// NewProbe starts a probe under parent.
func NewProbe[M any](t testing.TB, parent actor.Parent) *Probe[M] {
	t.Helper()
	p := &Probe[M]{t: t, unread: make(chan M, 1024)}
	var err error
	p.Ref, err = actor.Loop(parent, actor.Spec{Name: "probe#"}, func(c *actor.Context[M]) (func(context.Context) error, error) {
		return func(ctx context.Context) error {
			for m, ok := c.Next(); ok; m, ok = c.Next() {
				p.keep(ctx, m)
			}
			return nil
		}, nil
	})
	if err != nil {
		t.Fatalf("starting a probe: %v", err)
	}
	return p
}

// keep prefers room to a cancelled context, so a shutdown loses no message that fits.
func (p *Probe[M]) keep(ctx context.Context, m M) {
	if len(p.unread) < cap(p.unread) {
		p.unread <- m
		return
	}
	select {
	case p.unread <- m:
	case <-ctx.Done():
	}
}

// Expect returns the next message, or fails the test if none comes in 10 s.
func (p *Probe[M]) Expect() (m M) {
	p.t.Helper()
	select {
	case m = <-p.unread:
	case <-time.After(patience):
		p.t.Fatalf("%s: expected a message of type %T, but none came in %v", p.Path(), m, patience)
	}
	return m
}

// ExpectNone waits for d, and fails the test if a message is or becomes unread.
func (p *Probe[M]) ExpectNone(d time.Duration) {
	p.t.Helper()
	time.Sleep(d)
	if len(p.unread) > 0 {
		p.t.Fatalf("%s: expected no message for %v, but got %+v", p.Path(), d, <-p.unread)
	}
}
