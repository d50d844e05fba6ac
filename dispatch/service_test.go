package dispatch_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
)

func TestOrderHoldsAcrossCrashesAndNothingRunsTwice(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		seen := make(chan int, 6000)
		_, to := r.single(dispatch.Spec{}, recording(seen, func(_ context.Context, n int) (int, error) {
			if n%97 == 1 {
				panic("in the middle of a batch")
			}
			if n%250 == 0 {
				time.Sleep(5 * time.Millisecond) // the rest of its batch goes back
			}
			return n, nil
		}))
		r.send(to, upTo(3000)...)
		r.call(to, 3000)
		assert.Equal(r, upTo(3001), arrived(seen))
		assert.Empty(r, arrived(r.letters))
	})
}

func TestASenderWaitsAndNothingIsShed(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		seen := make(chan int, 1<<15)
		gate := make(chan struct{})
		_, to := r.single(dispatch.Spec{Queue: 10}, recording(seen, func(ctx context.Context, _ int) (int, error) {
			<-gate
			return 0, ctx.Err()
		}))
		sent, ctx := 0, r.within(time.Second)
		var err error
		for ; err == nil && sent < cap(seen); sent++ {
			err = labWork.Send(ctx, to, sent)
		}
		r.fails(err, dispatch.DeadlineExceeded, dispatch.NotRun)
		close(gate)
		assert.Equal(r, upTo(sent-1), arrived(seen), "the sends outlive their context")
	})
}

func TestASlowServiceHoldsUpNoOther(t *testing.T) {
	onRig(t, true, func(r *rig) {
		slow, _ := r.single(dispatch.Spec{Name: "slow"}, labWork.Handle(napping))
		quick, _ := r.single(dispatch.Spec{Name: "quick"}, labWork.Handle(napping))
		to := r.reach(slow, quick)
		for ctx := r.within(time.Second); labWork.Send(ctx, dispatch.Named(to, "slow"), 1e6) == nil; {
		}
		start := time.Now()
		r.call(dispatch.Named(to, "quick"), 0)
		assert.Zero(r, time.Since(start))
	})
}

func TestShutdownFinishesWhatWasAccepted(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		seen := make(chan int, 100)
		s, to := r.single(dispatch.Spec{}, recording(seen, napping))
		r.send(to, upTo(50)...)
		waiting := r.begin(r.ctx, to, 50)
		require.NoError(r, s.Shutdown(r.ctx))
		assert.NoError(r, <-waiting)
		assert.Equal(r, upTo(51), arrived(seen))
		r.fails(<-r.begin(r.ctx, to, 0), dispatch.Unavailable, dispatch.NotRun)
	})
}

func TestShutdownGivesKeptRepliesAMoment(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		s, to := r.spawn(dispatch.Spec{}, func(in *dispatch.Instance) dispatch.Routes {
			return dispatch.Routes{labWork.HandleLater(func(_ context.Context, n int, reply actor.Reply[int]) {
				in.After(time.Duration(n)*time.Millisecond, func(context.Context) error { reply.Send(n); return nil })
			})}
		})
		soon, late := r.begin(r.ctx, to, 500), r.begin(r.ctx, to, 20000)
		require.NoError(r, s.Shutdown(r.ctx))
		assert.NoError(r, <-soon)
		r.fails(<-late, dispatch.Unavailable, dispatch.Unknown)
	})
}

func TestStopCancelsTheRunningAndAccountsForTheRest(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		s, to := r.single(dispatch.Spec{}, labWork.Handle(napping))
		running := r.begin(r.ctx, to, 20000)
		r.send(dispatch.Key(to, "k"), 1, 2, 3)
		queued := r.begin(r.ctx, to, 0)
		start := time.Now()
		require.NoError(r, s.Stop(r.ctx))
		assert.Zero(r, time.Since(start))
		r.fails(<-running, dispatch.Unavailable, dispatch.Unknown)
		r.fails(<-queued, dispatch.Unavailable, dispatch.NotRun)

		letters := arrived(r.letters)
		require.Len(r, letters, 3)
		want := dispatch.Letter{Method: labWork.Signature(), Key: "k", Request: new(1)}
		if r.far {
			want.Request = []byte{1}
		}
		assert.Equal(r, want, letters[0])
	})
}

func TestAnUndecodableSendIsADeadLetterWithItsBody(t *testing.T) {
	onRig(t, true, func(r *rig) {
		_, to := r.single(dispatch.Spec{}, labWork.Handle(echoInt))
		require.NoError(r, dispatch.NewMethod[bool, int](lab, "work").Send(r.ctx, to, true))
		assert.Equal(r, []byte{0xf5}, (<-r.letters).Request)
	})
}

func TestAStuckHandlerIsReportedAndFreesItsCaller(t *testing.T) {
	for name, end := range map[string]func(actor.Handle, context.Context) error{"Stop": actor.Handle.Stop, "Shutdown": actor.Handle.Shutdown} {
		t.Run(name, func(t *testing.T) {
			nearAndFar(t, func(r *rig) {
				gate := make(chan struct{})
				defer close(gate)
				s, to := r.single(dispatch.Spec{StopTimeout: time.Second}, labWork.Handle(func(context.Context, int) (int, error) {
					<-gate
					return 0, nil
				}))
				running, queued := r.begin(r.ctx, to, 1), r.begin(r.ctx, to, 2)
				assert.Equal(r, 1, r.stats(s).Busy)
				var stuck *actor.StuckError
				require.ErrorAs(r, end(s.Handle, r.within(3*time.Second)), &stuck)
				assert.ErrorContains(r, stuck, "/handler#")
				r.fails(<-running, dispatch.Unavailable, dispatch.Unknown)
				r.fails(<-queued, dispatch.Unavailable, dispatch.NotRun)
				<-s.Done()
			})
		})
	}
}

func TestManyTimersDoNotHoldUpTheDispatcher(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		gate := make(chan struct{})
		s, to := r.spawn(dispatch.Spec{}, func(in *dispatch.Instance) dispatch.Routes {
			for range 20 {
				in.After(0, func(context.Context) error { <-gate; return nil })
			}
			return dispatch.Routes{labWork.Handle(echoInt)}
		})
		synctest.Wait()
		waiting := r.begin(r.ctx, to, 1)
		_, err := s.Stats(r.within(time.Second))
		assert.NoError(r, err)
		close(gate)
		assert.NoError(r, <-waiting)
	})
}

func TestATimerThatCrashesEveryLifeIsPaced(t *testing.T) {
	for _, sends := range []int{0, 100} {
		onRig(t, false, func(r *rig) {
			lives, healed := make(chan int, 1000), time.Now().Add(10*time.Second)
			seen := make(chan int, 101)
			_, to := r.spawn(dispatch.Spec{}, func(in *dispatch.Instance) dispatch.Routes {
				if time.Now().Before(healed) && len(lives) < cap(lives) {
					lives <- 1
					in.After(0, func(context.Context) error { return errors.New("again") })
					time.Sleep(time.Microsecond) // the timer comes before any call
				}
				return dispatch.Routes{recording(seen, echoInt)}
			})
			r.send(to, upTo(sends)...)
			r.call(to, sends)
			assert.Less(r, len(lives), 40)
			assert.Equal(r, upTo(sends+1), arrived(seen))
		})
	}
}

func TestATimerThatReturnsDoneEndsTheService(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		s, to := r.spawn(dispatch.Spec{}, func(in *dispatch.Instance) dispatch.Routes {
			in.After(time.Second, func(context.Context) error { return actor.Done })
			return dispatch.Routes{labWork.Handle(echoInt)}
		})
		r.call(to, 1)
		<-s.Done()
		assert.NoError(r, s.Err())
		r.fails(<-r.begin(r.ctx, to, 0), dispatch.Unavailable, dispatch.NotRun)
	})
}

// team returns a one-for-all supervisor, and a way to make it restart its children.
func (r *rig) team() (*actor.Supervisor, func()) {
	sup, err := actor.Supervise(r.sys, actor.Spec{Restart: actor.Temporary, Children: actor.Policy{Strategy: actor.OneForAll}})
	require.NoError(r, err)
	sibling, err := actor.Spawn(sup, actor.Spec{}, func(*actor.Context[error]) (actor.Receive[error], error) {
		return func(_ context.Context, err error) error { return err }, nil
	})
	require.NoError(r, err)
	return sup, func() {
		require.NoError(r, sibling.Send(r.ctx, errors.New("down")))
		synctest.Wait()
	}
}

func TestARestartByTheParentKeepsSendsAndMonitors(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		sup, restart := r.team()
		seen := make(chan int, 100)
		s, to := r.started(dispatch.Spawn(sup, dispatch.Spec{}, func(*dispatch.Instance) (dispatch.Routes, error) {
			return dispatch.Routes{recording(seen, napping)}, nil
		}))
		watch, err := dispatch.Monitor(r.ctx, to, lab)
		require.NoError(r, err)
		running := r.begin(r.ctx, to, 20000)
		r.send(to, 1, 2, 3)
		synctest.Wait()
		restart()
		r.fails(<-running, dispatch.Unavailable, dispatch.Unknown)
		r.call(to, 4)
		assert.Equal(r, []int{20000, 1, 2, 3, 4}, arrived(seen))
		select {
		case <-watch.Done():
			r.Fatal("a restart is not the end")
		default:
		}
		require.NoError(r, s.Stop(r.ctx))
		<-watch.Done()
		assert.NoError(r, watch.Err())
	})
}

func TestALargePoolRestartsAtOnce(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		sup, restart := r.team()
		_, to := r.started(dispatch.Pool(sup, dispatch.Spec{}, labWork.Handle(napping)))
		for range 600 {
			r.send(to, 20000)
		}
		synctest.Wait()
		start := time.Now()
		restart()
		r.call(to, 0)
		assert.Zero(r, time.Since(start))
	})
}

func TestARestartNeverGivesStateASecondOwner(t *testing.T) {
	onRig(t, false, func(r *rig) {
		sup, restart := r.team()
		gate, lives := make(chan struct{}), make(chan int, 100)
		defer close(gate)
		s, _ := r.started(dispatch.Keyed(sup, dispatch.Spec{}, func(*dispatch.Instance) (dispatch.Routes, error) {
			lives <- 1
			return dispatch.Routes{labWork.Handle(func(context.Context, int) (int, error) { <-gate; return 0, nil })}, nil
		}, labWork))
		to := dispatch.Key(s, "k")
		watch, err := dispatch.Monitor(r.ctx, s, lab)
		require.NoError(r, err)
		r.begin(r.ctx, to, 0)
		r.send(to, 1, 2)
		synctest.Wait()
		restart()

		start := time.Now()
		assert.ErrorIs(r, <-r.begin(r.within(time.Second), to, 0), dispatch.DeadlineExceeded)
		assert.Less(r, time.Since(start), 2*time.Second, "a caller does not wait for the restart")
		<-sup.Done()
		assert.ErrorContains(r, sup.Err(), "still runs")
		assert.Len(r, lives, 1)
		assert.Len(r, arrived(r.letters), 2)
		<-watch.Done()
	})
}
