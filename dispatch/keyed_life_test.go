package dispatch_test

import (
	"context"
	"runtime"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

func TestByDefaultNoKeyStopsEarlyAndOneTooManyIsRefused(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		s, to := r.keyed(dispatch.Spec{}, summing)
		require.Equal(r, 1_000_000, s.Spec().Handlers)
		s.LowerKeyLimit(3)
		for round := range 2 {
			for key := range 3 {
				assert.Equal(r, round+1, r.call(dispatch.Key(to, strconv.Itoa(key)), 1))
			}
			r.fails(<-r.begin(r.ctx, dispatch.Key(to, "extra"), 1), dispatch.Overloaded, dispatch.NotRun)
		}
		r.send(dispatch.Key(to, "extra"), 1)
		assert.Equal(r, "extra", (<-r.letters).Key)
		r.fails(<-r.causes, dispatch.Overloaded, dispatch.NotRun)
		time.Sleep(2 * time.Minute)
		assert.Equal(r, 1, r.call(dispatch.Key(to, "extra"), 1))
	})
}

func TestAKeyIsIdleOnlyWithoutOneShotTimersAndTasks(t *testing.T) {
	nothing := func(context.Context) error { return nil }
	task := func(in *dispatch.Instance, d time.Duration) {
		actor.Go(in.Scope,
			func(context.Context) (int, error) { time.Sleep(d); return 0, nil },
			func(context.Context, int, error) error { return nil })
	}
	for name, c := range map[string]struct {
		begin func(*dispatch.Instance)
		life  time.Duration
	}{
		"a timer":           {func(in *dispatch.Instance) { in.After(time.Hour, nothing) }, time.Hour + time.Minute},
		"a task":            {func(in *dispatch.Instance) { task(in, 50*time.Second) }, 110 * time.Second},
		"a cancelled timer": {func(in *dispatch.Instance) { in.After(time.Hour, nothing)() }, time.Minute},
		"a repeating timer": {func(in *dispatch.Instance) { in.Every(time.Second, nothing) }, time.Minute},
		"a task that a repeating timer starts": {func(in *dispatch.Instance) {
			in.Every(25*time.Second, func(context.Context) error { task(in, 15*time.Second); return nil })
		}, 65 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			onRig(t, false, func(r *rig) {
				start, stopped := time.Now(), make(chan time.Duration)
				_, to := r.keyed(dispatch.Spec{}, func(in *dispatch.Instance) dispatch.Route {
					in.Defer(func() { stopped <- time.Since(start) })
					return labWork.Handle(func(context.Context, int) (int, error) { c.begin(in); return 0, nil })
				})
				r.call(dispatch.Key(to, "k"), 0)
				assert.Equal(r, c.life, <-stopped)
			})
		})
	}
}

func TestAKeyWithATimerIsNotEvictedUntilThatFires(t *testing.T) {
	onRig(t, false, func(r *rig) {
		_, to := r.keyed(dispatch.Spec{Handlers: 1}, func(in *dispatch.Instance) dispatch.Route {
			in.After(5*time.Second, func(context.Context) error { return nil })
			return summing(in)
		})
		start := time.Now()
		r.call(dispatch.Key(to, "a"), 0)
		r.call(dispatch.Key(to, "b"), 0)
		assert.Equal(r, 5*time.Second, time.Since(start))
	})
}

func TestAnIdleKeyHasNoGoroutineAndKeepsItsState(t *testing.T) {
	onRig(t, false, func(r *rig) {
		const keys = 500
		_, to := r.keyed(dispatch.Spec{}, summing)
		before := runtime.NumGoroutine()
		for round := range 3 {
			for key := range keys {
				require.Equal(r, round+1, r.call(dispatch.Key(to, strconv.Itoa(key)), 1))
			}
			time.Sleep(5 * time.Second)
			assert.Less(r, runtime.NumGoroutine(), before+keys/10)
		}
	})
}

func TestAHandlerEndsItsOwnKey(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		sums := make(chan int, 100)
		_, to := r.keyed(dispatch.Spec{}, func(in *dispatch.Instance) dispatch.Route {
			sum := 0
			in.Defer(func() { sums <- sum })
			return labWork.Handle(func(_ context.Context, n int) (int, error) {
				sum += n
				if n == 0 {
					in.End()
				}
				return sum, nil
			})
		})
		to = dispatch.Key(to, "k")
		r.send(to, append(upTo(41)[1:], 0, 5)...)
		assert.Equal(r, 5, r.call(to, 0), "its answer still goes out")
		assert.Equal(r, []int{820, 5}, arrived(sums))
		assert.Empty(r, arrived(r.letters))
	})
}

func TestEndOnAServiceActorEndsTheService(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		s, to := r.spawn(dispatch.Spec{}, func(in *dispatch.Instance) dispatch.Routes {
			return dispatch.Routes{labWork.Handle(func(_ context.Context, n int) (int, error) { in.End(); return n, nil })}
		})
		assert.Equal(r, 7, r.call(to, 7))
		<-s.Done()
		assert.NoError(r, s.Err())
	})
}

func TestStopEndsTheContextOfAnInit(t *testing.T) {
	onRig(t, false, func(r *rig) {
		s, to := r.keyed(dispatch.Spec{}, func(in *dispatch.Instance) dispatch.Route {
			<-in.Context().Done()
			return summing(in)
		})
		waiting := r.begin(r.ctx, dispatch.Key(to, "k"), 0)
		require.NoError(r, s.Stop(r.ctx))
		r.fails(<-waiting, dispatch.Unavailable, dispatch.NotRun)
	})
}

func TestTheKeysOfAServiceShareItsQueueBound(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		_, to := r.keyed(dispatch.Spec{Queue: 4}, func(*dispatch.Instance) dispatch.Route { return labWork.Handle(napping) })
		for i := range 6 { // two run, and four wait
			r.begin(r.ctx, dispatch.Key(to, strconv.Itoa(i%2)), 4000)
		}
		r.fails(<-r.begin(r.ctx, dispatch.Key(to, "0"), 0), dispatch.Overloaded, dispatch.NotRun)
	})
}

func TestFollowWaitsForTheLaterAnswerOfAKey(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		ends := make(chan error, 2)
		follow := func(ctx context.Context, _ dispatch.Info, next func(context.Context) error) error {
			return dispatch.Follow(ctx, next, func(err error) { ends <- err })
		}
		_, to := r.keyed(dispatch.Spec{Interceptors: []dispatch.Interceptor{follow}}, func(*dispatch.Instance) dispatch.Route {
			return labWork.HandleLater(func(_ context.Context, _ int, reply actor.Reply[int]) {
				time.AfterFunc(time.Second, func() { reply.Fail(dispatch.Denied) })
			})
		})
		waiting := r.begin(r.ctx, dispatch.Key(to, "k"), 0)
		assert.Empty(r, ends)
		require.Error(r, <-waiting)
		assert.ErrorIs(r, <-ends, dispatch.Denied)
	})
}

func TestAnInterceptorCanHaveOldStateReplacedUnnoticed(t *testing.T) {
	for _, keyed := range []bool{false, true} {
		nearAndFar(t, func(r *rig) {
			term := time.Now().Add(time.Second)
			spec := dispatch.Spec{Interceptors: []dispatch.Interceptor{func(ctx context.Context, _ dispatch.Info, next func(context.Context) error) error {
				if time.Now().After(term) {
					if err := bridge.RequireInitAfter(ctx, term); err != nil {
						return err
					}
				}
				return next(ctx)
			}}}
			init := func(in *dispatch.Instance) (dispatch.Routes, error) { return dispatch.Routes{summing(in)}, nil }
			start := dispatch.Spawn
			if keyed {
				start = func(p actor.Parent, spec dispatch.Spec, init func(*dispatch.Instance) (dispatch.Routes, error)) (*dispatch.Service, error) {
					return dispatch.Keyed(p, spec, init, labWork)
				}
			}
			s, to := r.started(start(r.sys, spec, init))
			to = dispatch.Key(to, "k")
			r.send(to, upTo(50)...)
			synctest.Wait()
			time.Sleep(2 * time.Second)
			r.send(to, 1, 2, 3)
			assert.Equal(r, 10, r.call(to, 4))
			assert.Zero(r, r.stats(s).Restarts)
		})
	}
}
