package actor_test

import (
	"context"
	"errors"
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
	withFixture(t, func(fx *fixture) {
		gate := make(chan struct{})
		a := fx.spawn(fx.sys, actor.Spec{Name: "a", Mailbox: 10})
		fx.send(a, until(gate))
		for range 10 {
			fx.NoError(a.TrySend(fx.note("m")))
		}
		fx.ErrorIs(a.TrySend(fx.note("refused")), actor.ErrFull)
		fx.Equal(10, a.Len())
		close(gate)
		fx.expectTrace("+a" + strings.Repeat(" m", 10)) // returns only once every goroutine is blocked
		fx.Zero(fx.deadLetters())
	})
}

func TestSendWaitsForRoomOrItsContextOrTheEnd(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		gate := make(chan struct{})
		a := fx.spawn(fx.sys, actor.Spec{Mailbox: 1})
		fx.send(a, until(gate), untilStop)
		send := func(ctx context.Context) error { return a.Send(ctx, nothing) }

		ctx, cancel := context.WithTimeout(fx.ctx, time.Second)
		defer cancel()
		fx.ErrorIs(send(ctx), context.DeadlineExceeded)

		waiting := fx.begin(send)
		fx.Empty(waiting)
		close(gate)
		fx.NoError(<-waiting)

		waiting = fx.begin(send)
		fx.NoError(a.Stop(fx.ctx))
		fx.ErrorIs(<-waiting, actor.ErrStopped)
		fx.ErrorIs(a.TrySend(nothing), actor.ErrStopped)
		fx.Equal(1, fx.deadLetters())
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
	withFixture(t, func(fx *fixture) {
		a := fx.named(fx.sys, "a")
		_, err := ask(fx.ctx, a, func(r actor.Reply[int]) error { r.Fail(errBoom); r.Send(2); return nil })
		fx.Equal(errBoom, err)
		_, err = ask(fx.ctx, a, func(r actor.Reply[int]) error { r.Fail(nil); return nil })
		fx.ErrorContains(err, "nil error")
		n, err := ask(fx.ctx, a, func(r actor.Reply[int]) error { r.Send(1); r.Send(2); return actor.Done })
		fx.NoError(err)
		fx.Equal(1, n)
	})
}

func TestCrashFailsTheAskerAndKeptRepliesButNotQueuedOnes(t *testing.T) {
	for name, die := range map[string]func() error{
		"boom":           func() error { return errBoom },
		"panic: boom":    func() error { panic(errBoom) },
		"runtime.Goexit": func() error { runtime.Goexit(); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			withFixture(t, func(fx *fixture) {
				a, gate := fx.named(fx.sys, "a"), make(chan struct{})
				asking := func(f func(actor.Reply[int]) error) <-chan error {
					return fx.begin(func(ctx context.Context) error { _, err := ask(ctx, a, f); return err })
				}
				var failing []<-chan error
				for range 20 {
					failing = append(failing, asking(func(actor.Reply[int]) error { return nil }))
					fx.NoError(<-asking(one))
				}
				failing = append(failing, asking(func(actor.Reply[int]) error { <-gate; return die() }))
				queued := asking(one)
				close(gate)
				for _, result := range failing {
					err := <-result
					fx.ErrorIs(err, actor.ErrCrashed)
					fx.ErrorContains(err, name)
				}
				fx.NoError(<-queued)
				fx.expectTrace("+a -a +a")
			})
		})
	}
}

func TestEndFailsKeptAndQueuedAsks(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		a := fx.named(fx.sys, "a")
		mute := func(ctx context.Context) error {
			_, err := ask(ctx, a, func(actor.Reply[int]) error { return nil })
			return err
		}
		kept := fx.begin(mute)
		fx.send(a, untilStop)
		queued := fx.begin(mute)
		fx.NoError(a.Stop(fx.ctx))
		fx.ErrorIs(<-kept, actor.ErrStopped)
		fx.ErrorIs(<-queued, actor.ErrStopped)
	})
}

func TestLateAnswerNeverReachesALaterAsk(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		a := fx.named(fx.sys, "a")
		var kept actor.Reply[int]
		ctx, cancel := context.WithTimeout(fx.ctx, time.Second)
		defer cancel()
		_, err := ask(ctx, a, func(r actor.Reply[int]) error { kept = r; return nil })
		fx.ErrorIs(err, context.DeadlineExceeded)
		n, err := ask(fx.ctx, a, func(r actor.Reply[int]) error { kept.Send(99); return one(r) })
		fx.NoError(err)
		fx.Equal(1, n)
	})
}

func TestActorNeverWaitsForItself(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		var asked, sent, stopped error
		a := fx.spawn(fx.sys, actor.Spec{Mailbox: 1})
		fx.send(a, func(ctx context.Context, c self) error {
			derived, cancel := context.WithTimeout(ctx, time.Hour)
			defer cancel()
			_, asked = ask(derived, c.Self(), one)
			_ = c.Self().TrySend(nothing)
			sent = c.Self().Send(ctx, nothing)
			stopped = fx.sys.Stop(ctx)
			return nil
		})
		fx.True(ended(fx.sys))
		fx.ErrorIs(asked, actor.ErrSelf)
		fx.ErrorIs(sent, actor.ErrSelf)
		fx.NoError(stopped)
	})
}

type bundle []any

func (p bundle) Undelivered() []any { return p }

func TestDeadLettersAreCountedObservedAndLogged(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		gate := make(chan struct{})
		a, err := actor.Spawn(fx.sys, actor.Spec{Name: "a"}, func(c *actor.Context[any]) (actor.Receive[any], error) {
			c.Defer(func() { c.DeadLetters(errBoom, "own") })
			return func(context.Context, any) error { <-gate; return actor.Done }, nil
		})
		fx.NoError(err)
		for _, m := range []any{"handled", "plain", bundle{1, 2}} {
			fx.NoError(a.Send(fx.ctx, m))
		}
		close(gate)
		fx.Equal(4, fx.deadLetters())
		var letters []any
		for _, e := range fx.events.take() {
			if e.Kind == actor.DeadLetter {
				fx.Equal("/a", e.Path)
				letters = append(letters, e.Message)
			}
		}
		fx.Equal([]any{"own", "plain", 1, 2}, letters)
		fx.Contains(fx.logs.take()[1], `"actor":"/a","error":"actor: stopped: /a","count":3`)
		fx.NoError(fx.sys.Stop(fx.ctx))
		fx.Equal(4, fx.deadLetters())
	})
}

func TestEventsAndLogsNameAnActorByItsPath(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		a := fx.named(fx.supervise(fx.sys, actor.Temporary, actor.Policy{MaxRestarts: 1}), "a")
		fx.send(a, nothing)
		fx.Empty(fx.logs.take())
		fx.send(a, func(context.Context, self) error { panic("ouch") })
		fx.Regexp(`"actor":"/sup/a","stack":".*send_test.go.*"error":"panic: ouch"`, fx.logs.take()[0])
		fx.send(a, crash)
		fx.Regexp(`"actor":"/sup",.*restart limit.*escalated`, fx.logs.take()[1])
		var story []string
		for _, e := range fx.events.take() {
			story = append(story, string(e.Kind)+" "+e.Path)
		}
		fx.Equal([]string{"started /sup", "started /sup/a", "crashed /sup/a", "started /sup/a",
			"crashed /sup/a", "escalated /sup", "stopped /sup/a", "stopped /sup"}, story)
	})
}

func TestSlowObserverLosesCountedEventsAndHoldsUpNoActor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fx, gate, seen := &fixture{Assertions: require.New(t), ctx: t.Context()}, make(chan struct{}), 0
		log := zerolog.New(fx)
		fx.sys = actor.NewSystem(actor.Config{Logger: &log, Observe: func(actor.Event) { <-gate; seen++ }})
		fx.send(fx.named(fx.sys, "a"), func(_ context.Context, c self) error {
			c.DeadLetters(errBoom, make([]any, 70_000)...)
			return nil
		})
		fx.Equal(70_000, fx.deadLetters())
		close(gate)
		synctest.Wait()
		fx.InDelta(1<<16, seen, 2)
		fx.Regexp(`"count":446\d,"message":"events dropped`, strings.Join(fx.logs.take(), ""))
		fx.NoError(fx.sys.Stop(fx.ctx))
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

// pausingContext runs pause when a Send that has found the mailbox full is about to wait.
type pausingContext struct {
	context.Context
	pause func()
}

func (c pausingContext) Done() <-chan struct{} {
	c.pause()
	return nil
}

// Such a Send finds both room and a closed mailbox, and picks one at random.
func TestSendAcceptedAfterTheLastSweepIsADeadLetter(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		const rounds = 64
		accepted := 0
		for range rounds {
			a := fx.spawn(fx.sys, actor.Spec{Mailbox: 1})
			fx.send(a, untilStop, nothing)
			end := func() {
				fx.NoError(a.Stop(fx.ctx))
				synctest.Wait()
			}
			if err := a.Send(pausingContext{fx.ctx, end}, nothing); err == nil {
				accepted++
			}
		}
		fx.Positive(accepted)
		fx.Equal(rounds+accepted, fx.deadLetters())
	})
}

// forward is a job that passes r on to worker, as a job that runs f.
func forward(worker ref, r actor.Reply[int], f func(actor.Reply[int]) error) error {
	return actor.Forward(context.Background(), worker, r, func(r actor.Reply[int]) job {
		return func(context.Context, self) error { return f(r) }
	})
}

func TestAskerHearsWhatBecomesOfAForwardedQuestion(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		router, middle, worker := fx.named(fx.sys, "router"), fx.named(fx.sys, "middle"), fx.named(fx.sys, "worker")
		asking := func(f func(actor.Reply[int]) error) <-chan error {
			return fx.begin(func(ctx context.Context) error {
				_, err := ask(ctx, router, func(r actor.Reply[int]) error {
					return forward(middle, r, func(r actor.Reply[int]) error { return forward(worker, r, f) })
				})
				return err
			})
		}
		fx.NoError(<-asking(one))
		err := <-asking(func(actor.Reply[int]) error { return errBoom })
		fx.ErrorIs(err, actor.ErrCrashed)
		fx.ErrorContains(err, "/worker")

		gate := make(chan struct{})
		defer close(gate)
		stuck := asking(func(actor.Reply[int]) error { <-gate; return nil })
		queued := asking(one)
		fx.ErrorAs(worker.Stop(fx.ctx), new(*actor.StuckError))
		fx.ErrorIs(<-stuck, actor.ErrStopped)
		fx.ErrorIs(<-queued, actor.ErrStopped)
		fx.Zero(fx.info("/router").Restarts)
	})
}

func TestForwardTakesAnyReplyAndLeavesItUnansweredAfterAnError(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		worker, heard := fx.named(fx.sys, "worker"), make(chan error, 2)
		reply := actor.ReplyTo(func(_ int, err error) { heard <- err })
		fx.NoError(forward(worker, actor.Reply[int]{}, one))
		fx.NoError(forward(worker, reply, func(actor.Reply[int]) error { return actor.Done }))
		fx.ErrorIs(<-heard, actor.ErrStopped)
		fx.True(ended(worker))
		fx.ErrorIs(forward(worker, reply, one), actor.ErrStopped)
		synctest.Wait()
		fx.Empty(heard)
	})
}

func TestAForwardedAnswerComesBeforeTheRoutersEnd(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		worker := fx.named(fx.sys, "worker")
		for range 200 {
			router, answered := fx.spawn(fx.sys, actor.Spec{}), make(chan struct{})
			_, err := ask(fx.ctx, router, func(r actor.Reply[int]) error {
				err := forward(worker, r, func(r actor.Reply[int]) error {
					defer close(answered)
					return one(r)
				})
				<-answered
				return errors.Join(err, actor.Done)
			})
			fx.NoError(err)
		}
	})
}
