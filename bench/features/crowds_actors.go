package features

import (
	"context"
	"errors"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/bench/harness"
)

// children are the actors of one supervisor.
func children(n int) (crowd, error) {
	parent, err := actor.Supervise(harness.System(), actor.Spec{})
	refs := make([]actor.Ref[actor.Reply[int]], n)
	return crowd{
		add: func(_ context.Context, i int) (err error) {
			refs[i], err = actor.Spawn(parent, actor.Spec{}, func(*actor.Context[actor.Reply[int]]) (actor.Receive[actor.Reply[int]], error) {
				return func(_ context.Context, r actor.Reply[int]) error { r.Send(i); return nil }, nil
			})
			return err
		},
		use: func(ctx context.Context, i int) error {
			got, err := actor.Ask(ctx, refs[i], func(r actor.Reply[int]) actor.Reply[int] { return r })
			return harness.Expect(got, i, err)
		},
		remove: func(ctx context.Context, i int) error { return refs[i].Stop(ctx) },
	}, err
}

// timers wait in one actor. To use one is to replace it, once a further timer has fired.
func timers(n int) (crowd, error) {
	type task func(*actor.Scope)
	owner, err := actor.Spawn(harness.System(), actor.Spec{}, func(c *actor.Context[task]) (actor.Receive[task], error) {
		return func(_ context.Context, t task) error { t(c.Scope); return nil }, nil
	})
	onTurn := func(do func(s *actor.Scope, i int, done func())) step {
		return func(ctx context.Context, i int) error {
			got, err := actor.Ask(ctx, owner, func(r actor.Reply[int]) task {
				return func(s *actor.Scope) { do(s, i, func() { r.Send(i) }) }
			})
			return harness.Expect(got, i, err)
		}
	}
	cancels := make([]func(), n)
	set := func(s *actor.Scope, i int, done func()) {
		cancels[i] = s.After(time.Hour, func(context.Context) error { return errors.New("a timer fired early") })
		done()
	}
	return crowd{
		add: onTurn(set),
		use: onTurn(func(s *actor.Scope, i int, done func()) {
			s.After(0, func(context.Context) error { cancels[i](); set(s, i, done); return nil })
		}),
		remove: onTurn(func(_ *actor.Scope, i int, done func()) { cancels[i](); done() }),
	}, err
}
