package actor_test

import (
	"context"
	"testing"
	"time"

	"github.com/stagecoach/stagecoach/actor"
)

func TestStopDropsTheMailboxAndShutdownHandlesIt(t *testing.T) {
	for dead, end := range []func(actor.Handle, context.Context) error{actor.Handle.Shutdown, actor.Handle.Stop} {
		inWorld(t, func(w *world) {
			sup, _, b, _ := w.trio(actor.Policy{})
			gate := make(chan struct{})
			w.send(b, until(gate), w.note("m"))
			down := w.begin(func(ctx context.Context) error { return end(sup.Handle, ctx) })
			w.ErrorIs(b.TrySend(nothing), actor.ErrStopped)
			close(gate)
			w.NoError(<-down)
			w.saw([]string{"-c m -b -a", "-c -b -a"}[dead])
			w.Equal(dead, w.dead())
		})
	}
}

func TestShutdownRestartsAnActorThatCrashesWithMessagesLeft(t *testing.T) {
	inWorld(t, func(w *world) {
		a, gate := w.named(w.sys, "a"), make(chan struct{})
		w.send(a, until(gate), crash, w.note("m"))
		down := w.begin(a.Shutdown)
		close(gate)
		w.NoError(<-down)
		w.saw("+a -a +a m -a")
	})
}

func TestShutdownKeepsAnOlderSiblingUpForAYoungerOne(t *testing.T) {
	for _, strategy := range strategies[:3] {
		inWorld(t, func(w *world) {
			sup, a, _, c := w.trio(actor.Policy{Strategy: strategy})
			gate := make(chan struct{})
			w.send(c, until(gate), func(ctx context.Context, _ self) error { _, err := ask(ctx, a, one); return err })
			down := w.begin(sup.Shutdown)
			w.send(a, crash)
			close(gate)
			w.NoError(<-down)
			w.saw("-a +a -c -b -a")
		})
	}
}

func TestShutdownDuringAGroupRestartLosesNoMessage(t *testing.T) {
	inWorld(t, func(w *world) {
		sup := w.supervise(w.sys, actor.Transient, actor.Policy{Strategy: actor.OneForAll})
		a, gate := w.named(sup, "a"), make(chan struct{})
		b := w.spawn(sup, actor.Spec{StopTimeout: -1})
		w.send(b, until(gate), func(ctx context.Context, _ self) error { _, err := ask(ctx, a, one); return err }, w.note("m"))
		w.send(a, crash)
		down := w.begin(sup.Shutdown)
		close(gate)
		w.NoError(<-down)
		w.Contains(w.trace.take(), "m")
	})
}

func TestActorThatSaidDoneStaysDone(t *testing.T) {
	inWorld(t, func(w *world) {
		sup := w.supervise(w.sys, actor.Transient, actor.Policy{Strategy: actor.OneForAll})
		queued, cleaning := make(chan struct{}), make(chan struct{})
		a := w.named(sup, "a", func(c self) error { c.Defer(func() { <-cleaning }); return nil })
		w.send(a, until(queued), finish, w.note("after done"))
		close(queued)
		w.saw("+a -a")
		w.ErrorIs(a.TrySend(nothing), actor.ErrStopped)
		w.send(w.named(sup, "b"), crash)
		down := w.begin(a.Shutdown)
		close(cleaning)
		w.NoError(<-down)
		w.saw("+b -b +b")
		w.Equal(1, w.dead())
	})
}

func TestCrashThatRacesWithStopIsNotRestarted(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.spawn(w.sys, actor.Spec{Name: "a", Restart: actor.Permanent})
		w.send(a, func(ctx context.Context, _ self) error { <-ctx.Done(); return errBoom })
		w.NoError(a.Stop(w.ctx))
		w.saw("+a -a")
		w.ErrorIs(a.Err(), errBoom)
	})
}

func TestStopWaitsWithoutLimitWhenToldTo(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.spawn(w.sys, actor.Spec{Name: "a", StopTimeout: -1})
		w.send(a, with(func(self) { time.Sleep(time.Hour) }))
		w.NoError(a.Stop(w.ctx))
		w.saw("+a -a")
	})
}

func TestStuckActorsAreNamedAndDynamicOnesShareOneTimeout(t *testing.T) {
	for strategy, took := range map[actor.Strategy]time.Duration{actor.OneForOne: 10 * time.Second, actor.Dynamic: 5 * time.Second} {
		inWorld(t, func(w *world) {
			sup, a, _, c := w.trio(actor.Policy{Strategy: strategy})
			gate, before := make(chan struct{}), time.Now()
			w.send(a, until(gate), w.note("never"))
			w.send(c, until(gate))
			down := w.begin(sup.Stop)
			w.Equal(actor.Stopping, w.info("/sup/c").State)
			var stuck *actor.StuckError
			w.ErrorAs(<-down, &stuck)
			w.ElementsMatch([]string{"/sup/a", "/sup/c"}, stuck.Paths)
			w.Equal(took, time.Since(before))
			close(gate)
			w.Equal(1, w.dead())
			w.ElementsMatch([]string{"-a", "-b", "-c"}, w.trace.take())
		})
	}
}

func TestStuckSiblingFailsAGroupRestartAndGetsNoSecondLife(t *testing.T) {
	inWorld(t, func(w *world) {
		sup, a, b, _ := w.trio(actor.Policy{Strategy: actor.OneForAll})
		gate := make(chan struct{})
		defer close(gate)
		w.send(b, until(gate))
		w.send(a, crash)
		<-sup.Done()
		w.ErrorContains(sup.Err(), "/sup/b cannot restart")
		w.saw("-a -c")
	})
}

func TestSpawnReturnsWhenAStopAbandonsItsInit(t *testing.T) {
	inWorld(t, func(w *world) {
		sup, gate := w.supervise(w.sys, actor.Transient, actor.Policy{}), make(chan struct{})
		defer close(gate)
		spawned := w.begin(func(context.Context) error {
			_, err := actor.Spawn(sup, actor.Spec{}, func(c self) (actor.Receive[job], error) { <-gate; return runJobs(c) })
			return err
		})
		w.ErrorAs(sup.Stop(w.ctx), new(*actor.StuckError))
		w.ErrorAs(<-spawned, new(*actor.StuckError))
	})
}

func TestShutdownStopsWhatOutlastsItsContext(t *testing.T) {
	inWorld(t, func(w *world) {
		sup, _, b, _ := w.trio(actor.Policy{})
		w.send(b, untilStop, nothing)
		before := time.Now()
		err := sup.Shutdown(w.ctx)
		w.Equal(30*time.Second, time.Since(before))
		w.ErrorIs(err, context.DeadlineExceeded)
		w.ErrorContains(err, "still running: /sup/a, /sup/b")
		w.True(ended(sup))
		w.Equal(1, w.dead())
	})
}

func TestDrainThatNobodyWaitsForIsBounded(t *testing.T) {
	inWorld(t, func(w *world) {
		var child ref
		parent := w.named(w.sys, "p", func(c self) error { child = w.named(c, "x"); return nil })
		w.send(child, untilStop)
		w.send(parent, finish)
		time.Sleep(29 * time.Second)
		w.saw("+x +p")
		time.Sleep(time.Second)
		w.saw("-x -p")
	})
}

func TestCleanUpThatHangsAfterACrashReportsBoth(t *testing.T) {
	inWorld(t, func(w *world) {
		gate := make(chan struct{})
		defer close(gate)
		a := w.spawn(w.sys, actor.Spec{Restart: actor.Temporary})
		w.send(a, with(func(c self) { c.Defer(func() { <-gate }) }), crash)
		<-a.Done()
		w.ErrorIs(a.Err(), errBoom)
		w.ErrorAs(a.Err(), new(*actor.StuckError))
	})
}
