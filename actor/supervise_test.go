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
	withFixture(t, func(fx *fixture) {
		sup := fx.supervise(fx.sys, actor.Permanent, actor.Policy{})
		fx.Equal(actor.Running, fx.info("/sup").State)
		fx.NoError(sup.Shutdown(fx.ctx))
		fx.NoError(sup.Stop(fx.ctx))
		fx.Empty(fx.paths())
	})
}

func TestFailedFirstStartLeavesNothingBehind(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		for want, fail := range map[string]func() error{
			"boom":        func() error { return errBoom },
			"done":        func() error { return actor.Done },
			"no function": func() error { return nil },
			"panic: ouch": func() error { panic("ouch") },
			"Goexit":      func() error { runtime.Goexit(); return nil },
		} {
			spec := actor.Spec{Name: "a", Restart: actor.Permanent, Significant: true}
			_, err := actor.Spawn(fx.sys, spec, func(c self) (actor.Receive[job], error) {
				c.Defer(func() { fx.trace.add("cleaned") })
				fx.named(c, "child")
				return nil, fail()
			})
			fx.ErrorContains(err, want)
			fx.expectTrace("+child -child cleaned")
			fx.Empty(fx.paths())
		}
	})
}

func TestBadSpecsAreRefusedAndDefaultsCanBeReadBack(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		for want, spec := range map[string]actor.Spec{
			"Mailbox is -1": {Mailbox: -1},
			"Restart is 9":  {Restart: 9},
			"Strategy is 9": {Children: actor.Policy{Strategy: 9}},
			"Window is -1s": {Children: actor.Policy{Window: -time.Second}},
		} {
			_, err := actor.Spawn(fx.sys, spec, runJobs)
			fx.ErrorContains(err, want)
			_, err = actor.Supervise(fx.sys, spec)
			fx.ErrorContains(err, want)
		}
		for _, none := range []actor.Parent{nil, (*actor.System)(nil), new(actor.System), (*actor.Supervisor)(nil), (*actor.Scope)(nil), self(nil)} {
			_, err := actor.Spawn(none, actor.Spec{}, runJobs)
			fx.ErrorContains(err, "parent is nil")
			fx.PanicsWithError(err.Error(), func() { actor.Survey(none) })
			_, err = actor.Supervise(none, actor.Spec{})
			fx.ErrorContains(err, "parent is nil")
		}
		_, err := actor.Loop[int](fx.sys, actor.Spec{}, nil)
		fx.ErrorContains(err, "init function is nil")

		fx.named(fx.sys, "a")
		fx.Equal(actor.Spec{Name: "a", Mailbox: 60, StopTimeout: 5 * time.Second, Children: actor.Policy{
			MaxRestarts: 10, Window: 10 * time.Second, Backoff: 10 * time.Millisecond,
		}}, fx.info("/a").Spec)
	})
}

func TestMisconfiguredSystemHasAlreadyEnded(t *testing.T) {
	sys := actor.NewSystem(actor.Config{Children: actor.Policy{Strategy: 9}})
	require.ErrorContains(t, sys.Err(), "Strategy is 9")
	_, err := actor.Spawn(sys, actor.Spec{}, runJobs)
	require.ErrorContains(t, err, "Strategy is 9")
}

func TestNameIsUniqueAmongLivingSiblings(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		a := fx.named(fx.sys, "a")
		_, err := actor.Spawn(fx.sys, actor.Spec{Name: "a"}, runJobs)
		fx.ErrorIs(err, actor.ErrNameTaken)
		fx.named(fx.supervise(fx.sys, actor.Transient, actor.Policy{}), "a")
		fx.NoError(a.Stop(fx.ctx))
		for _, name := range []string{"a", "n#", "n#", ""} {
			fx.named(fx.sys, name)
		}
		fx.Equal([]string{"/sup", "/sup/a", "/a", "/n#1", "/n#2", "/#3"}, fx.paths())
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
			withFixture(t, func(fx *fixture) {
				a := fx.spawn(fx.sys, actor.Spec{Name: "a", Restart: restart})
				fx.send(a, ending)
				fx.expectTrace(want[i])
				fx.Equal(want[i] == gone, ended(a))
				fx.Equal(want[i] == gone, len(fx.paths()) == 0)
				fx.Equal(restart == actor.Temporary && i == 0, a.Err() != nil)
			})
		}
	}
}

func TestEachStrategyRestartsTheRightSetInOrder(t *testing.T) {
	for i, want := range []string{"-b +b", "-b -c -a +a +b +c", "-b -c +b +c", "-b +b"} {
		withFixture(t, func(fx *fixture) {
			_, _, b, _ := fx.threeChildren(actor.Policy{Strategy: strategies[i]})
			fx.send(b, crash, fx.note("kept"))
			fx.Equal([]string{"/sup", "/sup/a", "/sup/b", "/sup/c"}, fx.paths())
			var starts []string
			for _, step := range fx.trace.take() {
				if step != "kept" {
					starts = append(starts, step)
				}
			}
			fx.Equal("["+want+"]", fmt.Sprint(starts))
			fx.Zero(fx.deadLetters() + b.Len())
		})
	}
}

func TestEachStrategyEscalatesPastItsLimitAndStopsSiblingsOnce(t *testing.T) {
	for _, strategy := range strategies {
		withFixture(t, func(fx *fixture) {
			sup, a, b, _ := fx.threeChildren(actor.Policy{Strategy: strategy, MaxRestarts: 1})
			fx.send(b, crash)
			fx.trace.take()
			fx.send(b, crash)
			if strategy == actor.Dynamic {
				fx.ElementsMatch([]string{"-a", "-b", "-c"}, fx.trace.take())
			} else {
				fx.expectTrace("-b -c -a")
			}
			fx.ErrorIs(sup.Err(), actor.ErrRestartLimit)
			fx.ErrorIs(sup.Err(), errBoom)
			fx.ErrorIs(a.TrySend(nothing), actor.ErrRestartLimit)
		})
	}
}

func TestTemporarySiblingIsNotRevivedByAGroupRestart(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		sup := fx.supervise(fx.sys, actor.Transient, actor.Policy{Strategy: actor.OneForAll})
		a, temp := fx.named(sup, "a"), fx.spawn(sup, actor.Spec{Name: "t", Restart: actor.Temporary})
		fx.send(a, crash)
		fx.expectTrace("+a +t -a -t +a")
		fx.True(ended(temp))
	})
}

func TestGroupRestartsAgainWhenASiblingFailsToStart(t *testing.T) {
	for strategy, want := range map[actor.Strategy]string{
		actor.OneForAll:  "+a +b +c -a -c -b +a -a +a +b +c",
		actor.RestForOne: "+a +b +c -a -c -b +a +b +c",
	} {
		withFixture(t, func(fx *fixture) {
			sup := fx.supervise(fx.sys, actor.Transient, actor.Policy{Strategy: strategy})
			a := fx.named(sup, "a")
			fx.named(sup, "b", failOn(func(start int) bool { return start == 2 }))
			fx.named(sup, "c")
			fx.send(a, crash)
			fx.expectTrace(want)
		})
	}
}

func TestOnlyRestartsWithinTheWindowCount(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		sup, a, _, _ := fx.threeChildren(actor.Policy{MaxRestarts: 2, Window: 10 * time.Second})
		for range 20 {
			time.Sleep(6 * time.Second)
			fx.send(a, crash)
		}
		time.Sleep(time.Second)
		fx.Equal(20, fx.info("/sup/a").Restarts)
		fx.send(a, crash)
		fx.ErrorIs(sup.Err(), actor.ErrRestartLimit)
	})
}

func TestRestartStormBacksOffAndEndsTheSystemAtAnExplicitLimit(t *testing.T) {
	withConfig(t, actor.Config{Children: actor.Policy{MaxRestarts: 10}}, func(fx *fixture) {
		var pauses []int64
		last := time.Now()
		fx.send(fx.named(fx.sys, "a", func(self) error {
			pauses, last = append(pauses, time.Since(last).Milliseconds()), time.Now()
			return nil
		}, failOn(restarts)), crash)
		<-fx.sys.Done()
		fx.Equal([]int64{0, 0, 10, 20, 40, 80, 160, 320, 640, 1000, 1000}, pauses)
		fx.ErrorIs(fx.sys.Err(), actor.ErrRestartLimit)
	})
}

func TestSupervisorAnswersAndStopsDuringARestartStorm(t *testing.T) {
	for _, strategy := range strategies {
		for _, end := range []func(actor.Handle, context.Context) error{actor.Handle.Stop, actor.Handle.Shutdown} {
			withFixture(t, func(fx *fixture) {
				sup := fx.supervise(fx.sys, actor.Transient, actor.Policy{Strategy: strategy, MaxRestarts: -1, Backoff: -1})
				fx.send(fx.named(sup, "a", failOn(restarts)), crash, nothing)
				time.Sleep(time.Minute)
				fx.Equal(actor.Restarting, fx.info("/sup/a").State)
				fx.named(sup, "b")
				fx.Len(fx.paths(), 3)
				before := time.Now()
				fx.NoError(end(sup.Handle, fx.ctx))
				fx.Zero(time.Since(before))
				fx.Equal(1, fx.deadLetters())
			})
		}
	}
}

func TestNestedTreeRecoversAndItsRefsStayGood(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		inner := fx.supervise(fx.supervise(fx.sys, actor.Transient, actor.Policy{}), actor.Transient, actor.Policy{MaxRestarts: 1})
		a, b := fx.named(inner, "a"), fx.named(inner, "b")
		fx.send(a, crash, crash)
		fx.send(b, fx.note("served"))
		fx.expectTrace("+a +b -a +a -a -b +a +b served")
		fx.Equal(1, fx.info("/sup/sup").Restarts)
		fx.Zero(fx.info("/sup").Restarts)
	})
}

func TestActorRestartsWithFreshChildrenWhenOneEscalates(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		children := make(chan ref, 2)
		fx.spawn(fx.sys, actor.Spec{Name: "p", Children: actor.Policy{MaxRestarts: 1}}, func(c self) error {
			children <- fx.named(c, "x")
			return nil
		})
		old := <-children
		fx.send(old, crash, crash)
		fx.expectTrace("+x +p -x +x -x -p +x +p")
		fx.True(ended(old))
		fx.False(ended(<-children))
	})
}

func TestSignificantChildEndsItsParent(t *testing.T) {
	for i, ending := range []job{finish, crash} {
		withFixture(t, func(fx *fixture) {
			sup := fx.supervise(fx.sys, actor.Permanent, actor.Policy{})
			fx.named(sup, "a")
			fx.send(fx.spawn(sup, actor.Spec{Name: "s", Significant: true, Restart: actor.Temporary}), ending)
			fx.expectTrace("+a +s -s -a")
			fx.True(ended(sup))
			fx.Equal(i == 1, sup.Err() != nil)
		})
	}
}

func TestSupervisorDoesNotRestartWithoutItsSignificantChild(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		sup, gate := fx.supervise(fx.sys, actor.Transient, actor.Policy{MaxRestarts: 1}), make(chan struct{})
		vital, slow := fx.spawn(sup, actor.Spec{Significant: true}), fx.named(sup, "slow")
		fx.send(slow, until(gate))
		fx.send(fx.named(sup, "a"), crash, crash)
		fx.send(vital, finish)
		close(gate)
		fx.True(ended(sup))
	})
}

func TestSpawnIsRefusedByAParentThatIsGoingDown(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		refused := func(parent actor.Parent) {
			_, err := actor.Spawn(parent, actor.Spec{}, runJobs)
			fx.ErrorIs(err, actor.ErrStopped)
		}
		sup, a, _, _ := fx.threeChildren(actor.Policy{})
		var earlier self
		fx.send(a, with(func(c self) { earlier = c }), crash)
		refused(earlier)

		gate := make(chan struct{})
		fx.send(a, until(gate))
		stopped := fx.begin(fx.sys.Stop)
		refused(sup)
		close(gate)
		fx.NoError(<-stopped)
		refused(fx.sys)
	})
}
