package actor_test

import (
	"context"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/actor/actortest"
)

func TestFullMailboxRefusesTrySendAndThenGoesQuiet(t *testing.T) {
	inWorld(t, func(w *world) {
		gate := make(chan struct{})
		a := w.spawn(w.sys, actor.Spec{Name: "a", Mailbox: 10})
		w.send(a, until(gate))
		for range 10 {
			w.NoError(a.TrySend(w.note("m")))
		}
		w.ErrorIs(a.TrySend(w.note("refused")), actor.ErrFull)
		w.Equal(10, a.Len())
		close(gate)
		w.saw("+a" + strings.Repeat(" m", 10)) // returns only once every goroutine is blocked
		w.Zero(w.dead())
	})
}

func TestSendWaitsForRoomOrItsContextOrTheEnd(t *testing.T) {
	inWorld(t, func(w *world) {
		gate := make(chan struct{})
		a := w.spawn(w.sys, actor.Spec{Mailbox: 1})
		w.send(a, until(gate), untilStop)
		send := func(ctx context.Context) error { return a.Send(ctx, nothing) }

		ctx, cancel := context.WithTimeout(w.ctx, time.Second)
		defer cancel()
		w.ErrorIs(send(ctx), context.DeadlineExceeded)

		waiting := w.begin(send)
		w.Empty(waiting)
		close(gate)
		w.NoError(<-waiting)

		waiting = w.begin(send)
		w.NoError(a.Stop(w.ctx))
		w.ErrorIs(<-waiting, actor.ErrStopped)
		w.ErrorIs(a.TrySend(nothing), actor.ErrStopped)
		w.Equal(1, w.dead())
	})
}

func TestZeroRefIsRefusedAndZeroReplyDiscards(t *testing.T) {
	var zero ref
	require.ErrorIs(t, zero.Send(t.Context(), nothing), actor.ErrStopped)
	require.ErrorIs(t, zero.Stop(t.Context()), actor.ErrStopped)
	_, err := ask(t.Context(), zero, one)
	require.ErrorContains(t, err, "zero Ref")
	require.NotPanics(t, func() { actor.Reply[int]{}.Send(1); actor.Reply[int]{}.Fail(errBoom) })
}

func TestAskTakesTheFirstAnswer(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.named(w.sys, "a")
		_, err := ask(w.ctx, a, func(r actor.Reply[int]) error { r.Fail(errBoom); r.Send(2); return nil })
		w.Equal(errBoom, err)
		_, err = ask(w.ctx, a, func(r actor.Reply[int]) error { r.Fail(nil); return nil })
		w.ErrorContains(err, "nil error")
		n, err := ask(w.ctx, a, func(r actor.Reply[int]) error { r.Send(1); r.Send(2); return actor.Done })
		w.NoError(err)
		w.Equal(1, n)
	})
}

func TestCrashFailsTheAskerAndKeptRepliesButNotQueuedOnes(t *testing.T) {
	for name, die := range map[string]func() error{
		"boom":           func() error { return errBoom },
		"panic: boom":    func() error { panic(errBoom) },
		"runtime.Goexit": func() error { runtime.Goexit(); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				a, gate := w.named(w.sys, "a"), make(chan struct{})
				asking := func(f func(actor.Reply[int]) error) <-chan error {
					return w.begin(func(ctx context.Context) error { _, err := ask(ctx, a, f); return err })
				}
				var failing []<-chan error
				for range 20 {
					failing = append(failing, asking(func(actor.Reply[int]) error { return nil }))
					w.NoError(<-asking(one))
				}
				failing = append(failing, asking(func(actor.Reply[int]) error { <-gate; return die() }))
				queued := asking(one)
				close(gate)
				for _, result := range failing {
					err := <-result
					w.ErrorIs(err, actor.ErrCrashed)
					w.ErrorContains(err, name)
				}
				w.NoError(<-queued)
				w.saw("+a -a +a")
			})
		})
	}
}

func TestEndFailsKeptAndQueuedAsks(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.named(w.sys, "a")
		mute := func(ctx context.Context) error {
			_, err := ask(ctx, a, func(actor.Reply[int]) error { return nil })
			return err
		}
		kept := w.begin(mute)
		w.send(a, untilStop)
		queued := w.begin(mute)
		w.NoError(a.Stop(w.ctx))
		w.ErrorIs(<-kept, actor.ErrStopped)
		w.ErrorIs(<-queued, actor.ErrStopped)
	})
}

func TestLateAnswerNeverReachesALaterAsk(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.named(w.sys, "a")
		var kept actor.Reply[int]
		ctx, cancel := context.WithTimeout(w.ctx, time.Second)
		defer cancel()
		_, err := ask(ctx, a, func(r actor.Reply[int]) error { kept = r; return nil })
		w.ErrorIs(err, context.DeadlineExceeded)
		n, err := ask(w.ctx, a, func(r actor.Reply[int]) error { kept.Send(99); return one(r) })
		w.NoError(err)
		w.Equal(1, n)
	})
}

func TestActorNeverWaitsForItself(t *testing.T) {
	inWorld(t, func(w *world) {
		var asked, sent, stopped error
		a := w.spawn(w.sys, actor.Spec{Mailbox: 1})
		w.send(a, func(ctx context.Context, c self) error {
			derived, cancel := context.WithTimeout(ctx, time.Hour)
			defer cancel()
			_, asked = ask(derived, c.Self(), one)
			_ = c.Self().TrySend(nothing)
			sent = c.Self().Send(ctx, nothing)
			stopped = w.sys.Stop(ctx)
			return nil
		})
		w.True(ended(w.sys))
		w.ErrorIs(asked, actor.ErrSelf)
		w.ErrorIs(sent, actor.ErrSelf)
		w.NoError(stopped)
	})
}

type parcel []any

func (p parcel) Undelivered() []any { return p }

func TestDeadLettersAreCountedObservedAndLogged(t *testing.T) {
	inWorld(t, func(w *world) {
		gate := make(chan struct{})
		a, err := actor.Spawn(w.sys, actor.Spec{Name: "a"}, func(c *actor.Context[any]) (actor.Receive[any], error) {
			c.Defer(func() { c.DeadLetters(errBoom, "own") })
			return func(context.Context, any) error { <-gate; return actor.Done }, nil
		})
		w.NoError(err)
		for _, m := range []any{"handled", "plain", parcel{1, 2}} {
			w.NoError(a.Send(w.ctx, m))
		}
		close(gate)
		w.Equal(4, w.dead())
		var letters []any
		for _, e := range w.events.take() {
			if e.Kind == actor.DeadLetter {
				w.Equal("/a", e.Path)
				letters = append(letters, e.Message)
			}
		}
		w.Equal([]any{"own", "plain", 1, 2}, letters)
		w.Contains(w.logs.take()[1], `"actor":"/a","error":"actor: stopped: /a","count":3`)
		w.NoError(w.sys.Stop(w.ctx))
		w.Equal(4, w.dead())
	})
}

func TestEventsAndLogsTellALifeByItsPath(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.named(w.supervise(w.sys, actor.Temporary, actor.Policy{MaxRestarts: 1}), "a")
		w.send(a, nothing)
		w.Empty(w.logs.take())
		w.send(a, func(context.Context, self) error { panic("ouch") })
		w.Regexp(`"actor":"/sup/a","stack":".*send_test.go.*"error":"panic: ouch"`, w.logs.take()[0])
		w.send(a, crash)
		w.Regexp(`"actor":"/sup",.*restart limit.*escalated`, w.logs.take()[1])
		var story []string
		for _, e := range w.events.take() {
			story = append(story, string(e.Kind)+" "+e.Path)
		}
		w.Equal([]string{"started /sup", "started /sup/a", "crashed /sup/a", "started /sup/a",
			"crashed /sup/a", "escalated /sup", "stopped /sup/a", "stopped /sup"}, story)
	})
}

func TestSlowObserverLosesCountedEventsAndHoldsUpNoActor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, gate, seen := &world{Assertions: require.New(t), ctx: t.Context()}, make(chan struct{}), 0
		log := zerolog.New(w)
		w.sys = actor.NewSystem(actor.Config{Logger: &log, Observe: func(actor.Event) { <-gate; seen++ }})
		w.send(w.named(w.sys, "a"), func(_ context.Context, c self) error {
			c.DeadLetters(errBoom, make([]any, 70_000)...)
			return nil
		})
		w.Equal(70_000, w.dead())
		close(gate)
		synctest.Wait()
		w.InDelta(1<<16, seen, 2)
		w.Regexp(`"count":446\d,"message":"events dropped`, strings.Join(w.logs.take(), ""))
		w.NoError(w.sys.Stop(w.ctx))
	})
}

func TestSendAllocatesNothing(t *testing.T) {
	a, err := actor.Spawn(actortest.NewSystem(t), actor.Spec{}, runJobs)
	require.NoError(t, err)
	require.Zero(t, testing.AllocsPerRun(20, func() {
		for range 1000 {
			err = a.Send(t.Context(), nothing)
		}
	}))
	require.NoError(t, err)
}

func TestReplyToForwardsAnswers(t *testing.T) {
	var got []any
	r := actor.ReplyTo(func(n int, err error) { got = append(got, n, err) })
	r.Send(1)
	r.Fail(errBoom)
	require.Equal(t, []any{1, nil, 0, errBoom}, got)
}
