package actor_test

import (
	"context"
	"fmt"
	"net"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/actor/actortest"
)

// with makes a job of f.
func with(f func(self)) job {
	return func(_ context.Context, c self) error { f(c); return nil }
}

func TestTimersFireUntilCancelledAndDieWithTheLife(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.named(w.sys, "a")
		w.send(a, with(func(c self) {
			c.After(3*time.Second, w.tick("once"))
			c.Every(2*time.Second, w.tick("tick"))
			c.After(time.Second, w.tick("cancelled"))()
			c.After(5*time.Second, func(context.Context) error { return errBoom })
		}))
		time.Sleep(time.Minute)
		w.saw("+a tick once tick -a +a")
	})
}

func TestTimerThatIsAlreadyDueCanBeCancelled(t *testing.T) {
	inWorld(t, func(w *world) {
		w.send(w.named(w.sys, "a"), with(func(c self) {
			cancel := c.After(time.Second, w.tick("cancelled"))
			c.Every(time.Second, w.tick("tick"))
			time.Sleep(time.Minute)
			cancel()
		}))
		time.Sleep(time.Minute)
		w.saw("+a tick") // and ticks did not pile up
	})
}

func TestTooManyTimersCrashTheActor(t *testing.T) {
	inWorld(t, func(w *world) {
		w.send(w.named(w.sys, "a"), with(func(c self) {
			for range 1<<17 + 1 {
				c.After(time.Hour, nil)
			}
		}))
		w.ErrorIs(w.info("/a").LastCrash, actor.ErrFull)
	})
}

func TestIdleFiresOnceInEachQuietSpell(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.named(w.sys, "a", func(c self) error {
			c.WhenIdle(10*time.Second, w.tick("idle"))
			c.Every(time.Second, func(context.Context) error { return nil })
			return nil
		})
		time.Sleep(9 * time.Second)
		w.send(a, nothing)
		time.Sleep(9 * time.Second)
		w.saw("+a")
		time.Sleep(time.Second)
		w.saw("idle")
		time.Sleep(time.Minute)
		w.saw("")
		w.send(a, nothing)
		time.Sleep(10 * time.Second)
		w.saw("idle")
		w.send(a, with(func(c self) { c.WhenIdle(0, nil) }))
		time.Sleep(time.Minute)
		w.saw("")
	})
}

func TestStashIsBoundedReplaysFirstAndIsAccountedFor(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.spawn(w.sys, actor.Spec{Name: "a", Mailbox: 2})
		stash := func(text string) job {
			return with(func(c self) {
				if err := c.Stash(w.note(text)); err != nil {
					w.ErrorIs(err, actor.ErrFull)
					w.trace.add("full")
				}
			})
		}
		w.send(a, stash("1"), stash("2"), stash("3"), with(self.Unstash), w.note("4"))
		w.saw("+a full 1 2 4")
		w.send(a, stash("lost"), crash, with(self.Unstash))
		w.saw("-a +a")
		w.Equal(1, w.dead())
	})
}

func TestGoWorksOffTheTurnAndEndsWithTheLife(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.named(w.sys, "a")
		then := func(ctx context.Context, n int, err error) error { return w.tick(fmt.Sprint(n, ":", err))(ctx) }
		slow := func(ctx context.Context) (int, error) {
			select {
			case <-time.After(time.Second):
				return 7, errBoom
			case <-ctx.Done():
				w.trace.add("cancelled")
				return 0, nil
			}
		}
		start := with(func(c self) { actor.Go(c.Scope, slow, then) })
		w.send(a, start, w.note("meanwhile"))
		time.Sleep(time.Second)
		w.saw("+a meanwhile 7:boom")
		w.send(a, with(func(c self) { actor.Go(c.Scope, slow, then)() }))
		w.saw("cancelled")
		w.send(a, start, crash)
		w.saw("cancelled -a +a")
		for _, die := range []func(){func() { panic(errBoom) }, runtime.Goexit} {
			w.send(a, with(func(c self) { actor.Go(c.Scope, func(context.Context) (int, error) { die(); return 0, nil }, then) }))
			time.Sleep(time.Second)
			w.saw("-a +a")
		}
	})
}

func TestWatchGivesOneNoticeAfterTheLastMessage(t *testing.T) {
	inWorld(t, func(w *world) {
		want := "+watcher"
		watcher := w.named(w.sys, "watcher")
		watched, err := actor.Spawn(w.sys, actor.Spec{}, runJobs)
		w.NoError(err)
		watch := with(func(c self) {
			notice := func(_ context.Context, e actor.Ended) error {
				w.trace.add(fmt.Sprint(e.Who == watched, ":", e.Err))
				return nil
			}
			c.Watch(watched, notice)
			c.Watch(watched, notice)()
		})
		w.send(watcher, watch)
		w.send(watched, crash) // a restart is not an end
		for i := range 1000 {
			want += fmt.Sprint(" ", i)
			w.NoError(watched.Send(w.ctx, func(ctx context.Context, _ self) error { return watcher.Send(ctx, w.note(fmt.Sprint(i))) }))
		}
		w.send(watched, finish)
		w.saw(want + " true:<nil>")
		w.send(watcher, watch)
		w.saw("true:<nil>")
	})
}

func TestCleanUpFollowsChildrenInReverseAndSurvivesPanics(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.named(w.sys, "a", func(c self) error {
			c.Defer(func() { w.trace.add("last") })
			c.Defer(func() { panic("ouch") })
			c.Defer(runtime.Goexit)
			w.named(c, "x")
			w.named(c, "y")
			return nil
		})
		w.send(a, crash)
		w.saw("+x +y +a -y -x -a last +x +y +a")
		w.Contains(fmt.Sprint(w.logs.take()), `panic: ouch","message":"clean-up panicked`)
	})
}

func TestOnShutdownKeepsTheMailboxOpenUntilDone(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.named(w.sys, "a", func(c self) error { c.OnShutdown(w.tick("begin")); return nil })
		down := w.begin(a.Shutdown)
		w.send(a, w.note("late"))
		w.Empty(down)
		w.send(a, finish)
		w.NoError(<-down)
		w.saw("+a begin late -a")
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
	inWorld(t, func(w *world) {
		gate := make(chan struct{})
		a, err := actor.Loop(w.sys, actor.Spec{}, func(c *actor.Context[string]) (func(context.Context) error, error) {
			return func(context.Context) error {
				<-gate
				for batch, ok := c.Next(); ok; batch, ok = c.Next() {
					for m, more := c.TryNext(); more; m, more = c.TryNext() {
						batch += m
					}
					w.trace.add(batch)
				}
				return nil
			}, nil
		})
		w.NoError(err)
		w.NoError(a.TrySend("a"))
		w.NoError(a.TrySend("b"))
		close(gate)
		w.saw("ab")
	})
}
