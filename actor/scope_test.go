package actor_test

import (
	"context"
	"fmt"
	"net"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/actor/actortest"
)

// with makes a job of f.
func with(f func(self)) job {
	return func(_ context.Context, c self) error { f(c); return nil }
}

func TestTimersFireUntilCancelledAndEndAtACrash(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		a := fx.named(fx.sys, "a")
		fx.send(a, with(func(c self) {
			c.After(3*time.Second, fx.tick("once"))
			c.Every(2*time.Second, fx.tick("tick"))
			c.After(time.Second, fx.tick("cancelled"))()
			c.After(5*time.Second, func(context.Context) error { return errBoom })
		}))
		time.Sleep(time.Minute)
		fx.expectTrace("+a tick once tick -a +a")
	})
}

func TestTimerThatIsAlreadyDueCanBeCancelled(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		fx.send(fx.named(fx.sys, "a"), with(func(c self) {
			cancel := c.After(time.Second, fx.tick("cancelled"))
			c.Every(time.Second, fx.tick("tick"))
			time.Sleep(time.Minute)
			cancel()
		}))
		time.Sleep(time.Minute)
		fx.expectTrace("+a tick") // and ticks did not pile up
	})
}

func TestTooManyTimersCrashTheActor(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		fx.send(fx.named(fx.sys, "a"), with(func(c self) {
			for range 1<<17 + 1 {
				c.After(time.Hour, nil)
			}
		}))
		fx.ErrorIs(fx.info("/a").LastCrash, actor.ErrFull)
	})
}

func TestIdleFiresOnceInEachQuietSpell(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		a := fx.named(fx.sys, "a", func(c self) error {
			c.WhenIdle(10*time.Second, fx.tick("idle"))
			c.Every(time.Second, func(context.Context) error { return nil })
			return nil
		})
		time.Sleep(9 * time.Second)
		fx.send(a, nothing)
		time.Sleep(9 * time.Second)
		fx.expectTrace("+a")
		time.Sleep(time.Second)
		fx.expectTrace("idle")
		time.Sleep(time.Minute)
		fx.expectTrace("")
		fx.send(a, nothing)
		time.Sleep(10 * time.Second)
		fx.expectTrace("idle")
		fx.send(a, with(func(c self) { c.WhenIdle(0, nil) }))
		time.Sleep(time.Minute)
		fx.expectTrace("")
	})
}

func TestStashIsBoundedReplaysFirstAndIsAccountedFor(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		a := fx.spawn(fx.sys, actor.Spec{Name: "a", Mailbox: 2})
		stash := func(text string) job {
			return with(func(c self) {
				if err := c.Stash(fx.note(text)); err != nil {
					fx.ErrorIs(err, actor.ErrFull)
					fx.trace.add("full")
				}
			})
		}
		fx.send(a, stash("1"), stash("2"), stash("3"), with(self.Unstash), fx.note("4"))
		fx.expectTrace("+a full 1 2 4")
		fx.send(a, stash("lost"), crash, with(self.Unstash))
		fx.expectTrace("-a +a")
		fx.Equal(1, fx.deadLetters())
	})
}

func TestTheDefaultStashHoldsABurst(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		a := fx.named(fx.sys, "a")
		fx.send(a, with(func(c self) {
			held := 0
			for c.Stash(with(func(self) {})) == nil {
				held++
			}
			fx.trace.add(fmt.Sprint(held))
			c.Unstash()
		}))
		fx.expectTrace("+a 16384")
	})
}

func TestGoWorksOffTheTurnAndEndsAtACrash(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		a := fx.named(fx.sys, "a")
		then := func(ctx context.Context, n int, err error) error { return fx.tick(fmt.Sprint(n, ":", err))(ctx) }
		slow := func(ctx context.Context) (int, error) {
			select {
			case <-time.After(time.Second):
				return 7, errBoom
			case <-ctx.Done():
				fx.trace.add("cancelled")
				return 0, nil
			}
		}
		start := with(func(c self) { actor.Go(c.Scope, slow, then) })
		fx.send(a, start, fx.note("meanwhile"))
		time.Sleep(time.Second)
		fx.expectTrace("+a meanwhile 7:boom")
		fx.send(a, with(func(c self) { actor.Go(c.Scope, slow, then)() }))
		fx.expectTrace("cancelled")
		fx.send(a, start, crash)
		fx.expectTrace("cancelled -a +a")
		for _, die := range []func(){func() { panic(errBoom) }, runtime.Goexit} {
			fx.send(a, with(func(c self) { actor.Go(c.Scope, func(context.Context) (int, error) { die(); return 0, nil }, then) }))
			time.Sleep(time.Second)
			fx.expectTrace("-a +a")
		}
	})
}

func TestWatchGivesOneNoticeAfterTheLastMessage(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		want := "+watcher"
		watcher := fx.named(fx.sys, "watcher")
		watched, err := actor.Spawn(fx.sys, actor.Spec{}, runJobs)
		fx.NoError(err)
		watch := with(func(c self) {
			notice := func(_ context.Context, e actor.Ended) error {
				fx.trace.add(fmt.Sprint(e.Who == watched, ":", e.Err))
				return nil
			}
			c.Watch(watched, notice)
			c.Watch(watched, notice)()
		})
		fx.send(watcher, watch)
		fx.send(watched, crash) // a restart is not an end
		for i := range 1000 {
			want += fmt.Sprint(" ", i)
			fx.NoError(watched.Send(fx.ctx, func(ctx context.Context, _ self) error { return watcher.Send(ctx, fx.note(fmt.Sprint(i))) }))
		}
		// The watcher is held while the last messages and the notice all wait for it.
		gate := make(chan struct{})
		synctest.Wait()
		fx.send(watcher, until(gate))
		for i := range 20 {
			want += fmt.Sprint(" last", i)
			fx.send(watched, func(ctx context.Context, _ self) error { return watcher.Send(ctx, fx.note(fmt.Sprint("last", i))) })
		}
		fx.send(watched, finish)
		close(gate)
		fx.expectTrace(want + " true:<nil>")
		fx.send(watcher, watch)
		fx.expectTrace("true:<nil>")
	})
}

func TestAWatchOfAContextGivesOneNoticeUnlessItIsCancelled(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		watcher := fx.named(fx.sys, "watcher")
		watched, end := context.WithCancel(fx.ctx)
		fx.send(watcher, with(func(c self) {
			notice := func(_ context.Context, e actor.Ended) error {
				fx.trace.add(fmt.Sprint(e.Who == watched, ":", e.Err))
				return nil
			}
			c.Watch(watched, notice)
			c.Watch(context.Background(), notice)
			cancel := c.Watch(watched, notice)
			end()
			cancel()
		}))
		fx.expectTrace("+watcher true:context canceled")
	})
}

func TestCleanUpFollowsChildrenInReverseAndSurvivesPanics(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		a := fx.named(fx.sys, "a", func(c self) error {
			c.Defer(func() { fx.trace.add("last") })
			c.Defer(func() { panic("ouch") })
			c.Defer(runtime.Goexit)
			fx.named(c, "x")
			fx.named(c, "y")
			return nil
		})
		fx.send(a, crash)
		fx.expectTrace("+x +y +a -y -x -a last +x +y +a")
		fx.Contains(fmt.Sprint(fx.logs.take()), `panic: ouch","message":"clean-up panicked`)
	})
}

func TestOnShutdownKeepsTheMailboxOpenUntilDone(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		a := fx.named(fx.sys, "a", func(c self) error { c.OnShutdown(fx.tick("begin")); return nil })
		down := fx.begin(a.Shutdown)
		fx.send(a, fx.note("late"))
		fx.Empty(down)
		fx.send(a, finish)
		fx.NoError(<-down)
		fx.expectTrace("+a begin late -a")
	})
}

func TestInterruptBreaksALoopOutOfASocketRead(t *testing.T) {
	for _, end := range []func(actor.Handle, context.Context) error{actor.Handle.Stop, actor.Handle.Shutdown} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer listener.Close()
		socket, err := net.Dial("tcp", listener.Addr().String())
		require.NoError(t, err)
		peer, err := listener.Accept()
		require.NoError(t, err)
		defer peer.Close()

		sys := actortest.NewSystem(t)
		probe := actortest.NewProbe[byte](t, sys)
		reader, err := actor.Loop(sys, actor.Spec{}, func(c self) (func(context.Context) error, error) {
			c.Interrupt(func() { socket.Close() })
			return func(context.Context) error {
				for b := []byte{0}; ; _ = probe.TrySend(b[0]) {
					if _, err := socket.Read(b); err != nil {
						return err
					}
				}
			}, nil
		})
		require.NoError(t, err)
		_, err = peer.Write([]byte{7})
		require.NoError(t, err)
		require.EqualValues(t, 7, probe.Expect())
		require.NoError(t, end(reader.Handle, t.Context()))
		require.NoError(t, reader.Err())
	}
}

func TestTryNextLetsALoopTakeABatch(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		gate := make(chan struct{})
		a, err := actor.Loop(fx.sys, actor.Spec{}, func(c *actor.Context[string]) (func(context.Context) error, error) {
			return func(context.Context) error {
				<-gate
				for batch, ok := c.Next(); ok; batch, ok = c.Next() {
					for m, more := c.TryNext(); more; m, more = c.TryNext() {
						batch += m
					}
					fx.trace.add(batch)
				}
				return nil
			}, nil
		})
		fx.NoError(err)
		fx.NoError(a.TrySend("a"))
		fx.NoError(a.TrySend("b"))
		close(gate)
		fx.expectTrace("ab")
	})
}

func TestPendingCountsOneShotTimersAndTasks(t *testing.T) {
	pending := func(c self) string {
		all, forMessages := c.Pending()
		return fmt.Sprint(all, "/", forMessages)
	}
	withFixture(t, func(fx *fixture) {
		a := fx.named(fx.sys, "a", func(c self) error {
			idle := func(context.Context) error { return nil }
			c.Every(time.Hour, idle)
			c.WhenIdle(time.Hour, idle)
			c.Watch(fx.sys, func(context.Context, actor.Ended) error { return nil })
			c.After(time.Second, idle)
			cancel := c.After(time.Second, idle)
			cancel()
			cancel()
			work := func(context.Context) (int, error) { time.Sleep(time.Minute); return 0, nil }
			actor.Go(c.Scope, work, func(context.Context, int, error) error { return nil })
			for _, name := range []string{"outer", "inner"} {
				c.WrapTasks(func(ctx context.Context, run func(context.Context) error) error {
					defer func() { fx.trace.add(name + pending(c)) }()
					return run(ctx)
				})
			}
			return nil
		})
		fx.send(a, with(func(c self) { fx.trace.add(pending(c)) }))
		time.Sleep(time.Minute)
		fx.expectTrace("+a 2/0 inner1/0 outer1/0 inner0/0 outer0/0")
	})
}

func TestScopeContextEndsAtACrashAndDoesNotMarkTheTurn(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		a, contexts := fx.named(fx.sys, "a"), make(chan context.Context, 1)
		fx.send(a, with(func(c self) { contexts <- c.Context() }))
		ctx := <-contexts
		_, err := ask(ctx, a, one)
		fx.NoError(err)
		fx.send(a, crash)
		fx.Error(ctx.Err())
	})
}
