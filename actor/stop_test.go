package actor_test

import (
	"context"
	"testing"
	"time"

	"github.com/stagecoach/stagecoach/actor"
)

func TestStopDropsTheMailboxAndShutdownHandlesIt(t *testing.T) {
	for dead, end := range []func(actor.Handle, context.Context) error{actor.Handle.Shutdown, actor.Handle.Stop} {
		withFixture(t, func(fx *fixture) {
			sup, _, b, _ := fx.threeChildren(actor.Policy{})
			gate := make(chan struct{})
			fx.send(b, until(gate), fx.note("m"))
			down := fx.begin(func(ctx context.Context) error { return end(sup.Handle, ctx) })
			fx.ErrorIs(b.TrySend(nothing), actor.ErrStopped)
			close(gate)
			fx.NoError(<-down)
			fx.expectTrace([]string{"-c m -b -a", "-c -b -a"}[dead])
			fx.Equal(dead, fx.deadLetters())
		})
	}
}

func TestShutdownRestartsAnActorThatCrashesWithMessagesLeft(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		a, gate := fx.named(fx.sys, "a"), make(chan struct{})
		fx.send(a, until(gate), crash, fx.note("m"))
		down := fx.begin(a.Shutdown)
		close(gate)
		fx.NoError(<-down)
		fx.expectTrace("+a -a +a m -a")
	})
}

func TestShutdownKeepsAnOlderSiblingUpForAYoungerOne(t *testing.T) {
	for _, strategy := range strategies[:3] {
		withFixture(t, func(fx *fixture) {
			sup, a, _, c := fx.threeChildren(actor.Policy{Strategy: strategy})
			gate := make(chan struct{})
			fx.send(c, until(gate), func(ctx context.Context, _ self) error { _, err := ask(ctx, a, one); return err })
			down := fx.begin(sup.Shutdown)
			fx.send(a, crash)
			close(gate)
			fx.NoError(<-down)
			fx.expectTrace("-a +a -c -b -a")
		})
	}
}

func TestShutdownDuringAGroupRestartLosesNoMessage(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		sup := fx.supervise(fx.sys, actor.Transient, actor.Policy{Strategy: actor.OneForAll})
		a, gate := fx.named(sup, "a"), make(chan struct{})
		b := fx.spawn(sup, actor.Spec{StopTimeout: -1})
		fx.send(b, until(gate), func(ctx context.Context, _ self) error { _, err := ask(ctx, a, one); return err }, fx.note("m"))
		fx.send(a, crash)
		down := fx.begin(sup.Shutdown)
		close(gate)
		fx.NoError(<-down)
		fx.Contains(fx.trace.take(), "m")
	})
}

func TestActorThatSaidDoneStaysDone(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		sup := fx.supervise(fx.sys, actor.Transient, actor.Policy{Strategy: actor.OneForAll})
		queued, cleaning := make(chan struct{}), make(chan struct{})
		a := fx.named(sup, "a", func(c self) error { c.Defer(func() { <-cleaning }); return nil })
		fx.send(a, until(queued), finish, fx.note("after done"))
		close(queued)
		fx.expectTrace("+a -a")
		fx.ErrorIs(a.TrySend(nothing), actor.ErrStopped)
		fx.send(fx.named(sup, "b"), crash)
		down := fx.begin(a.Shutdown)
		close(cleaning)
		fx.NoError(<-down)
		fx.expectTrace("+b -b +b")
		fx.Equal(1, fx.deadLetters())
	})
}

func TestCrashThatRacesWithStopIsNotRestarted(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		a := fx.spawn(fx.sys, actor.Spec{Name: "a", Restart: actor.Permanent})
		fx.send(a, func(ctx context.Context, _ self) error { <-ctx.Done(); return errBoom })
		fx.NoError(a.Stop(fx.ctx))
		fx.expectTrace("+a -a")
		fx.ErrorIs(a.Err(), errBoom)
	})
}

func TestStopWaitsWithoutLimitWhenToldTo(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		a := fx.spawn(fx.sys, actor.Spec{Name: "a", StopTimeout: -1})
		fx.send(a, with(func(self) { time.Sleep(time.Hour) }))
		fx.NoError(a.Stop(fx.ctx))
		fx.expectTrace("+a -a")
	})
}

func TestStuckActorsAreNamedAndDynamicOnesShareOneTimeout(t *testing.T) {
	for strategy, took := range map[actor.Strategy]time.Duration{actor.OneForOne: 10 * time.Second, actor.Dynamic: 5 * time.Second} {
		withFixture(t, func(fx *fixture) {
			sup, a, _, c := fx.threeChildren(actor.Policy{Strategy: strategy})
			gate, before := make(chan struct{}), time.Now()
			fx.send(a, until(gate), fx.note("never"))
			fx.send(c, until(gate))
			down := fx.begin(sup.Stop)
			fx.Equal(actor.Stopping, fx.info("/sup/c").State)
			var stuck *actor.StuckError
			fx.ErrorAs(<-down, &stuck)
			fx.ElementsMatch([]string{"/sup/a", "/sup/c"}, stuck.Paths)
			fx.Equal(took, time.Since(before))
			close(gate)
			fx.Equal(1, fx.deadLetters())
			fx.ElementsMatch([]string{"-a", "-b", "-c"}, fx.trace.take())
		})
	}
}

func TestStuckSiblingFailsAGroupRestartAndGetsNoSecondGoroutine(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		sup, a, b, _ := fx.threeChildren(actor.Policy{Strategy: actor.OneForAll})
		gate := make(chan struct{})
		defer close(gate)
		fx.send(b, until(gate))
		fx.send(a, crash)
		<-sup.Done()
		fx.ErrorContains(sup.Err(), "/sup/b cannot restart")
		fx.expectTrace("-a -c")
	})
}

func TestSpawnReturnsWhenAStopAbandonsItsInit(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		sup, gate := fx.supervise(fx.sys, actor.Transient, actor.Policy{}), make(chan struct{})
		defer close(gate)
		spawned := fx.begin(func(context.Context) error {
			_, err := actor.Spawn(sup, actor.Spec{}, func(c self) (actor.Receive[job], error) { <-gate; return runJobs(c) })
			return err
		})
		fx.ErrorAs(sup.Stop(fx.ctx), new(*actor.StuckError))
		fx.ErrorAs(<-spawned, new(*actor.StuckError))
	})
}

func TestShutdownStopsWhatOutlastsItsContext(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		sup, _, b, _ := fx.threeChildren(actor.Policy{})
		fx.send(b, untilStop, nothing)
		before := time.Now()
		err := sup.Shutdown(fx.ctx)
		fx.Equal(30*time.Second, time.Since(before))
		fx.ErrorIs(err, context.DeadlineExceeded)
		fx.ErrorContains(err, "still running: /sup/a, /sup/b")
		fx.True(ended(sup))
		fx.Equal(1, fx.deadLetters())
	})
}

func TestDrainThatNobodyWaitsForIsBounded(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		var child ref
		parent := fx.named(fx.sys, "p", func(c self) error { child = fx.named(c, "x"); return nil })
		fx.send(child, untilStop)
		fx.send(parent, finish)
		time.Sleep(29 * time.Second)
		fx.expectTrace("+x +p")
		time.Sleep(time.Second)
		fx.expectTrace("-x -p")
	})
}

func TestCleanUpThatHangsAfterACrashReportsBoth(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		gate := make(chan struct{})
		defer close(gate)
		a := fx.spawn(fx.sys, actor.Spec{Restart: actor.Temporary})
		fx.send(a, with(func(c self) { c.Defer(func() { <-gate }) }), crash)
		<-a.Done()
		fx.ErrorIs(a.Err(), errBoom)
		fx.ErrorAs(a.Err(), new(*actor.StuckError))
	})
}
