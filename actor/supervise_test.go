package actor_test

import (
	"context"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
)

var strategies = []actor.Strategy{actor.OneForOne, actor.OneForAll, actor.RestForOne, actor.Dynamic}

func TestEmptySupervisorStartsAndStops(t *testing.T) {
	inWorld(t, func(w *world) {
		sup := w.supervise(w.sys, actor.Permanent, actor.Policy{})
		w.Equal(actor.Running, w.info("/sup").State)
		w.NoError(sup.Shutdown(w.ctx))
		w.NoError(sup.Stop(w.ctx))
		w.Empty(w.paths())
	})
}

func TestFailedFirstStartLeavesNothingBehind(t *testing.T) {
	inWorld(t, func(w *world) {
		for want, fail := range map[string]func() error{
			"boom":        func() error { return errBoom },
			"done":        func() error { return actor.Done },
			"no function": func() error { return nil },
			"panic: ouch": func() error { panic("ouch") },
			"Goexit":      func() error { runtime.Goexit(); return nil },
		} {
			spec := actor.Spec{Name: "a", Restart: actor.Permanent, Significant: true}
			_, err := actor.Spawn(w.sys, spec, func(c self) (actor.Receive[job], error) {
				c.Defer(func() { w.trace.add("cleaned") })
				w.named(c, "child")
				return nil, fail()
			})
			w.ErrorContains(err, want)
			w.saw("+child -child cleaned")
			w.Empty(w.paths())
		}
	})
}

func TestBadSpecsAreRefusedAndDefaultsCanBeReadBack(t *testing.T) {
	inWorld(t, func(w *world) {
		for want, spec := range map[string]actor.Spec{
			"Mailbox is -1": {Mailbox: -1},
			"Restart is 9":  {Restart: 9},
			"Strategy is 9": {Children: actor.Policy{Strategy: 9}},
			"Window is -1s": {Children: actor.Policy{Window: -time.Second}},
		} {
			_, err := actor.Spawn(w.sys, spec, runJobs)
			w.ErrorContains(err, want)
			_, err = actor.Supervise(w.sys, spec)
			w.ErrorContains(err, want)
		}
		for _, none := range []actor.Parent{nil, (*actor.System)(nil), new(actor.System), (*actor.Supervisor)(nil), (*actor.Scope)(nil), self(nil)} {
			_, err := actor.Spawn(none, actor.Spec{}, runJobs)
			w.ErrorContains(err, "parent is nil")
			w.PanicsWithError(err.Error(), func() { actor.Survey(none) })
			_, err = actor.Supervise(none, actor.Spec{})
			w.ErrorContains(err, "parent is nil")
		}
		_, err := actor.Loop[int](w.sys, actor.Spec{}, nil)
		w.ErrorContains(err, "init function is nil")

		w.named(w.sys, "a")
		w.Equal(actor.Spec{Name: "a", Mailbox: 60, StopTimeout: 5 * time.Second, Children: actor.Policy{
			MaxRestarts: 10, Window: 10 * time.Second, Backoff: 10 * time.Millisecond,
		}}, w.info("/a").Spec)
	})
}

func TestMisconfiguredSystemHasAlreadyEnded(t *testing.T) {
	sys := actor.NewSystem(actor.Config{Children: actor.Policy{Strategy: 9}})
	require.ErrorContains(t, sys.Err(), "Strategy is 9")
	_, err := actor.Spawn(sys, actor.Spec{}, runJobs)
	require.ErrorContains(t, err, "Strategy is 9")
}

func TestNameIsUniqueAmongLivingSiblings(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.named(w.sys, "a")
		_, err := actor.Spawn(w.sys, actor.Spec{Name: "a"}, runJobs)
		w.ErrorIs(err, actor.ErrNameTaken)
		w.named(w.supervise(w.sys, actor.Transient, actor.Policy{}), "a")
		w.NoError(a.Stop(w.ctx))
		for _, name := range []string{"a", "n#", "n#", ""} {
			w.named(w.sys, name)
		}
		w.Equal([]string{"/sup", "/sup/a", "/a", "/n#1", "/n#2", "/#3"}, w.paths())
	})
}

func TestRestartKindDecidesWhichEndingsRestart(t *testing.T) {
	const again, gone = "+a -a +a", "+a -a"
	for restart, want := range map[actor.Restart][3]string{
		actor.Permanent: {again, again, gone},
		actor.Transient: {again, gone, gone},
		actor.Temporary: {gone, gone, gone},
	} {
		stop := func(ctx context.Context, c self) error { return c.Self().Stop(ctx) }
		for i, ending := range []job{crash, finish, stop} {
			inWorld(t, func(w *world) {
				a := w.spawn(w.sys, actor.Spec{Name: "a", Restart: restart})
				w.send(a, ending)
				w.saw(want[i])
				w.Equal(want[i] == gone, ended(a))
				w.Equal(want[i] == gone, len(w.paths()) == 0)
				w.Equal(restart == actor.Temporary && i == 0, a.Err() != nil)
			})
		}
	}
}

func TestEachStrategyRestartsTheRightSetInOrder(t *testing.T) {
	for i, want := range []string{"-b +b", "-b -c -a +a +b +c", "-b -c +b +c", "-b +b"} {
		inWorld(t, func(w *world) {
			_, _, b, _ := w.trio(actor.Policy{Strategy: strategies[i]})
			w.send(b, crash, w.note("kept"))
			w.Equal([]string{"/sup", "/sup/a", "/sup/b", "/sup/c"}, w.paths())
			var lives []string
			for _, step := range w.trace.take() {
				if step != "kept" {
					lives = append(lives, step)
				}
			}
			w.Equal("["+want+"]", fmt.Sprint(lives))
			w.Zero(w.dead() + b.Len())
		})
	}
}

func TestEachStrategyEscalatesPastItsLimitAndStopsSiblingsOnce(t *testing.T) {
	for _, strategy := range strategies {
		inWorld(t, func(w *world) {
			sup, a, b, _ := w.trio(actor.Policy{Strategy: strategy, MaxRestarts: 1})
			w.send(b, crash)
			w.trace.take()
			w.send(b, crash)
			if strategy == actor.Dynamic {
				w.ElementsMatch([]string{"-a", "-b", "-c"}, w.trace.take())
			} else {
				w.saw("-b -c -a")
			}
			w.ErrorIs(sup.Err(), actor.ErrRestartLimit)
			w.ErrorIs(sup.Err(), errBoom)
			w.ErrorIs(a.TrySend(nothing), actor.ErrRestartLimit)
		})
	}
}

func TestTemporarySiblingIsNotRevivedByAGroupRestart(t *testing.T) {
	inWorld(t, func(w *world) {
		sup := w.supervise(w.sys, actor.Transient, actor.Policy{Strategy: actor.OneForAll})
		a, temp := w.named(sup, "a"), w.spawn(sup, actor.Spec{Name: "t", Restart: actor.Temporary})
		w.send(a, crash)
		w.saw("+a +t -a -t +a")
		w.True(ended(temp))
	})
}

func TestGroupRestartsAgainWhenASiblingFailsToStart(t *testing.T) {
	for strategy, want := range map[actor.Strategy]string{
		actor.OneForAll:  "+a +b +c -a -c -b +a -a +a +b +c",
		actor.RestForOne: "+a +b +c -a -c -b +a +b +c",
	} {
		inWorld(t, func(w *world) {
			sup := w.supervise(w.sys, actor.Transient, actor.Policy{Strategy: strategy})
			a := w.named(sup, "a")
			w.named(sup, "b", failOn(func(start int) bool { return start == 2 }))
			w.named(sup, "c")
			w.send(a, crash)
			w.saw(want)
		})
	}
}

func TestOnlyRestartsWithinTheWindowCount(t *testing.T) {
	inWorld(t, func(w *world) {
		sup, a, _, _ := w.trio(actor.Policy{MaxRestarts: 2, Window: 10 * time.Second})
		for range 20 {
			time.Sleep(6 * time.Second)
			w.send(a, crash)
		}
		time.Sleep(time.Second)
		w.Equal(20, w.info("/sup/a").Restarts)
		w.send(a, crash)
		w.ErrorIs(sup.Err(), actor.ErrRestartLimit)
	})
}

func TestRestartStormBacksOffAndEndsTheSystemAtItsLimit(t *testing.T) {
	inWorld(t, func(w *world) {
		var pauses []int64
		last := time.Now()
		w.send(w.named(w.sys, "a", func(self) error {
			pauses, last = append(pauses, time.Since(last).Milliseconds()), time.Now()
			return nil
		}, failOn(restarts)), crash)
		<-w.sys.Done()
		w.Equal([]int64{0, 0, 10, 20, 40, 80, 160, 320, 640, 1000, 1000}, pauses)
		w.ErrorIs(w.sys.Err(), actor.ErrRestartLimit)
	})
}

func TestSupervisorAnswersAndStopsDuringARestartStorm(t *testing.T) {
	for _, strategy := range strategies {
		for _, end := range []func(actor.Handle, context.Context) error{actor.Handle.Stop, actor.Handle.Shutdown} {
			inWorld(t, func(w *world) {
				sup := w.supervise(w.sys, actor.Transient, actor.Policy{Strategy: strategy, MaxRestarts: -1, Backoff: -1})
				w.send(w.named(sup, "a", failOn(restarts)), crash, nothing)
				time.Sleep(time.Minute)
				w.Equal(actor.Restarting, w.info("/sup/a").State)
				w.named(sup, "b")
				w.Len(w.paths(), 3)
				before := time.Now()
				w.NoError(end(sup.Handle, w.ctx))
				w.Zero(time.Since(before))
				w.Equal(1, w.dead())
			})
		}
	}
}

func TestNestedTreeRecoversAndItsRefsStayGood(t *testing.T) {
	inWorld(t, func(w *world) {
		inner := w.supervise(w.supervise(w.sys, actor.Transient, actor.Policy{}), actor.Transient, actor.Policy{MaxRestarts: 1})
		a, b := w.named(inner, "a"), w.named(inner, "b")
		w.send(a, crash, crash)
		w.send(b, w.note("served"))
		w.saw("+a +b -a +a -a -b +a +b served")
		w.Equal(1, w.info("/sup/sup").Restarts)
		w.Zero(w.info("/sup").Restarts)
	})
}

func TestActorRestartsWithFreshChildrenWhenOneEscalates(t *testing.T) {
	inWorld(t, func(w *world) {
		children := make(chan ref, 2)
		w.spawn(w.sys, actor.Spec{Name: "p", Children: actor.Policy{MaxRestarts: 1}}, func(c self) error {
			children <- w.named(c, "x")
			return nil
		})
		old := <-children
		w.send(old, crash, crash)
		w.saw("+x +p -x +x -x -p +x +p")
		w.True(ended(old))
		w.False(ended(<-children))
	})
}

func TestSignificantChildEndsItsParent(t *testing.T) {
	for i, ending := range []job{finish, crash} {
		inWorld(t, func(w *world) {
			sup := w.supervise(w.sys, actor.Permanent, actor.Policy{})
			w.named(sup, "a")
			w.send(w.spawn(sup, actor.Spec{Name: "s", Significant: true, Restart: actor.Temporary}), ending)
			w.saw("+a +s -s -a")
			w.True(ended(sup))
			w.Equal(i == 1, sup.Err() != nil)
		})
	}
}

func TestSupervisorDoesNotRestartWithoutItsSignificantChild(t *testing.T) {
	inWorld(t, func(w *world) {
		sup, gate := w.supervise(w.sys, actor.Transient, actor.Policy{MaxRestarts: 1}), make(chan struct{})
		vital, slow := w.spawn(sup, actor.Spec{Significant: true}), w.named(sup, "slow")
		w.send(slow, until(gate))
		w.send(w.named(sup, "a"), crash, crash)
		w.send(vital, finish)
		close(gate)
		w.True(ended(sup))
	})
}

func TestSpawnIsRefusedByAParentThatIsGoingDown(t *testing.T) {
	inWorld(t, func(w *world) {
		refused := func(parent actor.Parent) {
			_, err := actor.Spawn(parent, actor.Spec{}, runJobs)
			w.ErrorIs(err, actor.ErrStopped)
		}
		sup, a, _, _ := w.trio(actor.Policy{})
		var earlierLife self
		w.send(a, with(func(c self) { earlierLife = c }), crash)
		refused(earlierLife)

		gate := make(chan struct{})
		w.send(a, until(gate))
		stopped := w.begin(w.sys.Stop)
		refused(sup)
		close(gate)
		w.NoError(<-stopped)
		refused(w.sys)
	})
}
