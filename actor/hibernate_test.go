package actor_test

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/actor/actortest"
)

// hibernatingLoop starts a hibernating Loop that runs each of its messages.
func hibernatingLoop(t *testing.T, parent actor.Parent, init func(*actor.Scope)) actor.Ref[func()] {
	ref, err := actor.Loop(parent, actor.Spec{Mailbox: 2}, func(c *actor.Context[func()]) (func(context.Context) error, error) {
		c.Hibernate(true)
		init(c.Scope)
		return func(context.Context) error {
			for f, ok := c.Next(); ok; f, ok = c.Next() {
				f()
			}
			return nil
		}, nil
	})
	require.NoError(t, err)
	return ref
}

func TestHibernatingActorsHoldNoGoroutineAndWakeForEverything(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const actors = 100
		sys := actortest.NewSystem(t)
		events := make(chan string, 5*actors)
		tell := func(event string) func(context.Context) error {
			return func(context.Context) error { events <- event; return nil }
		}
		expect := func(event string) {
			synctest.Wait()
			require.Len(t, events, actors, event)
			for range actors {
				require.Equal(t, event, <-events)
			}
		}
		watched, end := context.WithCancel(t.Context())
		defer end()
		var refs []actor.Ref[func()]
		for range actors {
			refs = append(refs, hibernatingLoop(t, sys, func(s *actor.Scope) {
				s.After(time.Second, tell("timer"))
				s.Watch(watched, func(ctx context.Context, _ actor.Ended) error { return tell("task")(ctx) })
				s.Defer(func() { events <- "clean-up" })
			}))
		}
		time.Sleep(time.Second)
		expect("timer")
		end()
		expect("task")
		asleep := runtime.NumGoroutine()
		assert.Less(t, asleep, actors)
		for _, ref := range refs {
			require.NoError(t, ref.TrySend(func() { events <- "message" }))
		}
		expect("message")
		for i, ref := range refs {
			require.NoError(t, []func(context.Context) error{ref.Stop, ref.Shutdown}[i%2](t.Context()))
		}
		expect("clean-up")
	})
}

func TestCrashAfterHibernationRestartsTheActor(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		starts := 0
		ref := hibernatingLoop(t, fx.sys, func(*actor.Scope) { starts++ })
		synctest.Wait()
		fx.NoError(ref.TrySend(func() { panic("boom") }))
		seen := make(chan int)
		fx.NoError(ref.TrySend(func() { seen <- starts }))
		fx.Equal(2, <-seen)
	})
}

// Each message meets its actor on the way into hibernation, or just out of it.
func TestNoMessageIsLeftWithAHibernatingActor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const senders, each = 3, 10_000
		ref := hibernatingLoop(t, actortest.NewSystem(t), func(*actor.Scope) {})
		total := 0
		var wg sync.WaitGroup
		for range senders {
			wg.Go(func() {
				handled := make(chan struct{}, 1)
				for range each {
					assert.NoError(t, ref.Send(t.Context(), func() { total++; handled <- struct{}{} }))
					<-handled
				}
			})
		}
		wg.Wait()
		require.Equal(t, senders*each, total)
	})
}

func TestLoopGivenUpAsStuckOnItsWayToHibernateStillCleansUp(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		cleaned := make(chan struct{}, 1)
		ref, err := actor.Loop(fx.sys, actor.Spec{StopTimeout: time.Second}, func(c *actor.Context[int]) (func(context.Context) error, error) {
			c.Hibernate(true)
			c.Defer(func() { cleaned <- struct{}{} })
			return func(context.Context) error {
				c.Next()
				if c.Hibernating() {
					time.Sleep(time.Minute)
				}
				return nil
			}, nil
		})
		fx.NoError(err)
		synctest.Wait()
		fx.ErrorAs(ref.Stop(fx.ctx), new(*actor.StuckError))
		time.Sleep(time.Hour)
		fx.Len(cleaned, 1)
	})
}

func TestIdleActorsGiveUpTheirGoroutinesAndKeepTheirState(t *testing.T) {
	for _, mailbox := range []int{0, 1} {
		withFixture(t, func(fx *fixture) {
			const actors = 200
			var refs []ref
			for range actors {
				refs = append(refs, fx.spawn(fx.sys, actor.Spec{Mailbox: mailbox}))
			}
			for range 3 {
				for _, a := range refs {
					_, err := ask(fx.ctx, a, one)
					fx.NoError(err)
				}
				fx.Greater(runtime.NumGoroutine(), actors)
				time.Sleep(5 * time.Second)
				actor.Survey(fx.sys)
				synctest.Wait()
				fx.Less(runtime.NumGoroutine(), actors/2)
			}
			fx.Len(fx.trace.take(), actors, "each has started once")
		})
	}
}

func TestIdleCheckTakesNoSlotOfAMailboxWhoseSizeWasSet(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		a := fx.spawn(fx.sys, actor.Spec{Name: "a", Mailbox: 1})
		fx.send(a, untilStop)
		time.Sleep(time.Minute)
		fx.Equal(58*time.Second, fx.info("/a").Busy)
		fx.NoError(a.TrySend(nothing))
	})
}

func TestLoopStillHibernatesAfterALastLookThatFindsNothing(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		ref, err := actor.Loop(fx.sys, actor.Spec{}, func(c *actor.Context[int]) (func(context.Context) error, error) {
			c.Hibernate(true)
			return func(context.Context) error {
				c.Next()
				c.TryNext()
				return nil
			}, nil
		})
		fx.NoError(err)
		fx.False(ended(ref))
	})
}
