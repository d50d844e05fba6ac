package dispatch_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
)

func echoes[T any](r *rig, v T) {
	m := dispatch.NewMethod[T, T](lab, "echo")
	_, to := r.pool(dispatch.Spec{}, m.Handle(func(_ context.Context, v T) (T, error) { return v, nil }))
	got, err := m.Call(r.ctx, to, v)
	require.NoError(r, err)
	assert.Equal(r, v, got)
}

func TestEmptyAndNilResultsGetAReply(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		echoes(r, "")
		echoes(r, 0)
		echoes(r, struct{}{})
		echoes[*int](r, nil)
		echoes[[]string](r, nil)
		echoes[map[string]int](r, nil)
		echoes(r, []string{})
	})
}

func TestUnknownNamesGetAnErrorThatSaysWhatIsOffered(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		_, to := r.pool(dispatch.Spec{}, labWork.Handle(echoInt), labPeek.Handle(echoInt))
		for _, c := range []struct {
			protocol dispatch.Protocol
			method   string
			to       dispatch.Target
			code     dispatch.Code
			text     string
		}{
			{dispatch.Protocol{Name: "Shop", Version: 1}, "work", to, dispatch.UnknownService, `no service "Shop" here; on offer: Lab`},
			{lab, "work", dispatch.Named(to, "east"), dispatch.UnknownService, `named "east" here; on offer: Lab`},
			{lab, "play", to, dispatch.UnknownMethod, `no method "play"; it offers peek, work`},
			{dispatch.Protocol{Name: "Lab", Version: 2}, "work", to, dispatch.UnknownVersion, "no version 2 here; it offers version 1"},
		} {
			m := dispatch.NewMethod[int, int](c.protocol, c.method)
			_, err := m.Call(r.ctx, c.to, 1)
			r.fails(err, c.code, dispatch.NotRun)
			assert.ErrorContains(r, err, c.text)
			r.fails(m.Send(r.ctx, c.to, 1), c.code, dispatch.NotRun)
		}
		_, err := dispatch.NewMethod[string, int](lab, "work").Call(r.ctx, to, "one")
		r.fails(err, dispatch.Invalid, dispatch.NotRun)
		_, err = dispatch.NewStream[int, int](lab, "work").Open(r.ctx, to, 1)
		r.fails(err, dispatch.Invalid, dispatch.NotRun)
		assert.Equal(r, 1, r.call(to, 1))
	})
}

func TestNamedInstancesShareAServer(t *testing.T) {
	onRig(t, true, func(r *rig) {
		instance := func(name string, id int) *dispatch.Service {
			s, err := dispatch.Pool(r.sys, dispatch.Spec{Name: name}, labWork.Handle(func(context.Context, int) (int, error) { return id, nil }))
			require.NoError(r, err)
			return s
		}
		to := r.reach(instance("east", 1), instance("west", 2))
		assert.Equal(r, 1, r.call(dispatch.Named(to, "east"), 0))
		assert.Equal(r, 2, r.call(dispatch.Named(to, "west"), 0))
		_, err := labWork.Call(r.ctx, to, 0)
		assert.ErrorContains(r, err, `Lab named "east", Lab named "west"`)
	})
}

func TestBadServicesAreRefused(t *testing.T) {
	onRig(t, false, func(r *rig) {
		refused := func(_ *dispatch.Service, err error) error { return err }
		work := labWork.Handle(echoInt)
		for text, err := range map[string]error{
			"at least one method": refused(dispatch.Pool(r.sys, dispatch.Spec{})),
			"Route is zero":       refused(dispatch.Pool(r.sys, dispatch.Spec{}, dispatch.Route{})),
			"Lab.work is nil":     refused(dispatch.Pool(r.sys, dispatch.Spec{}, labWork.Handle(nil))),
			"handled twice":       refused(dispatch.Pool(r.sys, dispatch.Spec{}, work, work)),
			"cannot be negative":  refused(dispatch.Pool(r.sys, dispatch.Spec{Queue: -1}, work)),
			"interceptor is nil":  refused(dispatch.Pool(r.sys, dispatch.Spec{Interceptors: []dispatch.Interceptor{nil}}, work)),
			"is zero":             refused(dispatch.Pool(r.sys, dispatch.Spec{}, dispatch.Method[int, int]{}.Handle(echoInt))),
			"function is nil":     refused(dispatch.Spawn(r.sys, dispatch.Spec{}, nil)),
			"no disk": refused(dispatch.Spawn(r.sys, dispatch.Spec{}, func(*dispatch.Instance) (dispatch.Routes, error) {
				return nil, errors.New("no disk")
			})),
			"use HandleLater": refused(dispatch.Spawn(r.sys, dispatch.Spec{}, func(*dispatch.Instance) (dispatch.Routes, error) {
				return dispatch.Routes{labCount.Handle(counting)}, nil
			})),
		} {
			assert.ErrorContains(r, err, text)
		}
		_, err := labWork.Call(r.ctx, nil, 0)
		r.fails(err, dispatch.Invalid, dispatch.NotRun)
		_, err = dispatch.Method[int, int]{}.Call(r.ctx, nil, 0)
		assert.ErrorContains(r, err, "the method is zero")
		_, err = dispatch.Stream[int, int]{}.Open(r.ctx, nil, 0)
		assert.ErrorContains(r, err, "the method is zero")
	})
}

type quotaError struct{ Left int }

func (*quotaError) Error() string     { return "over quota" }
func (*quotaError) ErrorKind() string { return "lab.Quota" }

func TestErrorsKeepTheirTextCodeAndKind(t *testing.T) {
	const errShut = dispatch.Kind("lab.Shut")
	errs := []error{
		io.ErrUnexpectedEOF,
		fmt.Errorf("%w: not you", dispatch.Denied),
		fmt.Errorf("today: %w", errShut),
		fmt.Errorf("today: %w", &quotaError{Left: 7}),
		fmt.Errorf("further on: %w", dispatch.Errorf(dispatch.Overloaded, dispatch.NotRun, "busy")),
	}
	for name, route := range map[string]dispatch.Route{
		"Handle":      labWork.Handle(func(_ context.Context, i int) (int, error) { return 9, errs[i] }),
		"HandleLater": labWork.HandleLater(func(_ context.Context, i int, reply actor.Reply[int]) { go reply.Fail(errs[i]) }),
	} {
		t.Run(name, func(t *testing.T) {
			nearAndFar(t, func(r *rig) {
				s, to := r.single(dispatch.Spec{}, route)
				var got []error
				for i, code := range []dispatch.Code{dispatch.Application, dispatch.Denied, dispatch.Application, dispatch.Application, dispatch.Overloaded} {
					n, err := labWork.Call(r.ctx, to, i)
					r.fails(err, code, dispatch.Failed)
					assert.EqualError(r, err, errs[i].Error())
					assert.Zero(r, n)
					got = append(got, err)
				}
				assert.NotErrorIs(r, got[0], io.ErrUnexpectedEOF, "an undeclared error keeps only its text")
				assert.ErrorIs(r, got[2], errShut)
				assert.NotErrorIs(r, got[3], errShut)
				var quota *quotaError
				assert.False(r, errors.As(got[2], &quota))
				require.ErrorAs(r, got[3], &quota)
				assert.Equal(r, 7, quota.Left)
				assert.Zero(r, r.stats(s).Restarts, "an error is only an answer")
			})
		})
	}
}

func TestADeclaredErrorSurvivesASecondHop(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		_, back := r.pool(dispatch.Spec{}, labWork.Handle(func(context.Context, int) (int, error) { return 0, &quotaError{Left: 3} }))
		_, front := r.pool(dispatch.Spec{}, labWork.Handle(func(ctx context.Context, n int) (int, error) { return labWork.Call(ctx, back, n) }))
		_, err := labWork.Call(r.ctx, front, 0)
		var quota *quotaError
		require.ErrorAs(r, err, &quota)
		assert.Equal(r, 3, quota.Left)
	})
}

func TestDeadlineAndCancellationReachTheHandler(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		ended := make(chan time.Time, 1)
		_, to := r.pool(dispatch.Spec{}, labWork.Handle(func(ctx context.Context, _ int) (int, error) {
			<-ctx.Done()
			ended <- time.Now()
			return 0, ctx.Err()
		}))
		cancelled, cancel := context.WithCancel(r.ctx)
		defer time.AfterFunc(3*time.Second, cancel).Stop()
		for _, c := range []struct {
			ctx   context.Context
			want  error
			after time.Duration
		}{
			{r.within(time.Second), context.DeadlineExceeded, time.Second},
			{cancelled, context.Canceled, 2 * time.Second},
			{r.ctx, context.DeadlineExceeded, dispatch.DefaultTimeout},
		} {
			due := time.Now().Add(c.after)
			_, err := labWork.Call(c.ctx, to, 0)
			assert.ErrorIs(r, err, c.want)
			assert.NotEqual(r, dispatch.NotRun, dispatch.OutcomeOf(err))
			assert.WithinDuration(r, due, time.Now(), 50*time.Millisecond)
			assert.WithinDuration(r, due, <-ended, 50*time.Millisecond)
		}
	})
}

func TestAnExpiredCallIsNotStarted(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		seen := make(chan int, 8)
		_, to := r.single(dispatch.Spec{}, recording(seen, napping))
		_, err := labWork.Call(r.within(0), to, 1)
		r.fails(err, dispatch.DeadlineExceeded, dispatch.NotRun)

		slow := r.begin(r.ctx, to, 2000)
		_, err = labWork.Call(r.within(time.Second), to, 2)
		assert.ErrorIs(r, err, dispatch.DeadlineExceeded)
		if !r.far { // a client cannot know, and does not wait to ask
			assert.Equal(r, dispatch.NotRun, dispatch.OutcomeOf(err))
		}
		require.NoError(r, <-slow)
		r.call(to, 3)
		assert.Equal(r, []int{2000, 3}, arrived(seen))
	})
}

func TestACrashFailsOneCallAndRebuildsTheState(t *testing.T) {
	for name, crash := range map[string]func(){"panic": func() { panic("secret") }, "Goexit": runtime.Goexit} {
		t.Run(name, func(t *testing.T) {
			nearAndFar(t, func(r *rig) {
				routes := func(*dispatch.Instance) dispatch.Routes {
					sum := 0
					return dispatch.Routes{labWork.Handle(func(_ context.Context, n int) (int, error) {
						sum += n
						if n == 0 {
							crash()
						}
						return sum, nil
					})}
				}
				s, to := r.spawn(dispatch.Spec{}, routes)
				_, pool := r.pool(dispatch.Spec{}, routes(nil)...)
				start := time.Now()
				for i := range 50 { // far more than a restart budget
					assert.Equal(r, 5, r.call(to, 5))
					assert.Equal(r, i+1, r.call(pool, 1))
					for _, target := range []dispatch.Target{to, pool} {
						_, err := labWork.Call(r.ctx, target, 0)
						r.fails(err, dispatch.Internal, dispatch.Failed)
						assert.NotContains(r, err.Error(), "secret")
					}
				}
				assert.Equal(r, 50, r.stats(s).Restarts)
				assert.Zero(r, time.Since(start), "a caller's crashes do not slow the service")
			})
		})
	}
}

func TestHandleLaterAnswersOnceInAnyOrder(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		kept := make(chan actor.Reply[int], 4)
		gone := make(chan int, 4)
		s, to := r.single(dispatch.Spec{}, labWork.HandleLater(func(ctx context.Context, n int, reply actor.Reply[int]) {
			kept <- reply
			context.AfterFunc(ctx, func() { gone <- n })
		}))
		leaving, leave := context.WithCancel(r.ctx)
		first, second, third := r.begin(r.ctx, to, 1), r.begin(r.ctx, to, 2), r.begin(leaving, to, 3)
		replies := arrived(kept)
		assert.Equal(r, 3, r.stats(s).Kept)

		replies[1].Send(0)
		replies[1].Fail(errors.New("too late"))
		assert.NoError(r, <-second)
		assert.Equal(r, []int{2}, arrived(gone))
		leave()
		r.fails(<-third, dispatch.Canceled, dispatch.Unknown)
		assert.Equal(r, []int{3}, arrived(gone))
		replies[2].Send(0)
		assert.Empty(r, arrived(first))
		replies[0].Send(0)
		assert.NoError(r, <-first)

		r.send(to, 4)
		(<-kept).Send(0)
		assert.Zero(r, r.stats(s).Kept)
	})
}

func TestACrashFailsTheRepliesThatWereKept(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		_, to := r.single(dispatch.Spec{}, labWork.HandleLater(func(_ context.Context, n int, _ actor.Reply[int]) { _ = 1 / n }))
		waiting := r.begin(r.ctx, to, 1)
		r.fails(<-r.begin(r.ctx, to, 0), dispatch.Internal, dispatch.Failed)
		r.fails(<-waiting, dispatch.Unavailable, dispatch.Unknown)
	})
}

func TestCallingYourselfIsAnErrorAndSendingIsNot(t *testing.T) {
	onRig(t, false, func(r *rig) {
		var s *dispatch.Service
		errs := make(chan error, 4)
		s, _ = r.spawn(dispatch.Spec{}, func(in *dispatch.Instance) dispatch.Routes {
			return dispatch.Routes{labWork.Handle(func(ctx context.Context, n int) (int, error) {
				if n == 0 {
					in.After(0, func(ctx context.Context) error {
						_, err := labWork.Call(ctx, s, 0)
						errs <- err
						return nil
					})
					return 0, nil
				}
				_, err := labWork.Call(ctx, s, 0)
				errs <- err
				return 0, labWork.Send(ctx, s, 0)
			})}
		})
		r.call(s, 1)
		for range 2 {
			err := <-errs
			r.fails(err, dispatch.Invalid, dispatch.NotRun)
			assert.ErrorIs(r, err, actor.ErrSelf)
		}
	})
}

func TestAServiceAtTheSamePathInAnotherSystemIsNotYourself(t *testing.T) {
	onRig(t, false, func(r *rig) {
		other := actor.NewSystem(actor.Config{})
		defer func() { assert.NoError(r, other.Stop(r.ctx)) }()
		twin, err := dispatch.Spawn(other, dispatch.Spec{Name: "lab"}, func(*dispatch.Instance) (dispatch.Routes, error) {
			return dispatch.Routes{labWork.Handle(echoInt)}, nil
		})
		require.NoError(r, err)
		_, to := r.single(dispatch.Spec{Name: "lab"}, labWork.Handle(func(ctx context.Context, n int) (int, error) { return labWork.Call(ctx, twin, n) }))
		assert.Equal(r, 4, r.call(to, 4))
	})
}

func TestHeadersReachOneHandlerAndGoNoFurther(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		infos := make(chan dispatch.Info, 2)
		_, back := r.pool(dispatch.Spec{}, labWork.Handle(func(ctx context.Context, _ int) (int, error) {
			infos <- dispatch.InfoOf(ctx)
			return 0, nil
		}))
		_, front := r.pool(dispatch.Spec{Name: "front"}, labWork.Handle(func(ctx context.Context, _ int) (int, error) {
			infos <- dispatch.InfoOf(ctx)
			return 0, labWork.Send(ctx, back, 0)
		}))
		_, err := labWork.Call(dispatch.WithHeader(dispatch.WithHeader(r.ctx, "a", "1"), "b", "é\n"), front, 0)
		require.NoError(r, err)

		first, second := <-infos, <-infos
		assert.Equal(r, map[string]string{"a": "1", "b": "é\n"}, first.Headers)
		assert.Equal(r, "Lab.work", first.Method.String())
		assert.Equal(r, "front", first.Service)
		assert.True(r, first.Peer.Local)
		assert.Equal(r, r.far, first.Peer.Addr != nil)
		assert.False(r, first.OneWay)
		assert.True(r, second.OneWay)
		assert.Empty(r, second.Headers)
		assert.Zero(r, dispatch.InfoOf(r.ctx))
	})
}

func TestInterceptorsWrapBothSides(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		steps := make(chan string, 16)
		trace := func(name string) dispatch.Interceptor {
			return func(ctx context.Context, _ dispatch.Info, next func(context.Context) error) error {
				steps <- name
				defer func() { steps <- "/" + name }()
				return next(ctx)
			}
		}
		guard := func(ctx context.Context, info dispatch.Info, next func(context.Context) error) error {
			switch info.Headers["pass"] {
			case "":
				return errors.New("no pass")
			case "skip":
				return nil
			case "regret":
				return errors.Join(next(ctx), dispatch.Errorf(dispatch.Denied, dispatch.NotRun, "on second thoughts"))
			}
			return next(ctx)
		}
		_, to := r.pool(dispatch.Spec{Interceptors: []dispatch.Interceptor{trace("a"), trace("b"), guard}}, labWork.Handle(echoInt))
		with := func(pass string) dispatch.Target {
			return dispatch.Intercept(to, func(ctx context.Context, call *dispatch.Call, next dispatch.Target) error {
				call.SetHeader("pass", pass)
				return next.Do(ctx, call)
			})
		}
		assert.Equal(r, 3, r.call(with("good"), 3))
		assert.Equal(r, []string{"a", "b", "/b", "/a"}, arrived(steps))
		r.fails(<-r.begin(r.ctx, to, 0), dispatch.Denied, dispatch.NotRun)
		r.fails(<-r.begin(r.ctx, with("regret"), 0), dispatch.Denied, dispatch.Failed)
		r.fails(<-r.begin(r.ctx, with("skip"), 0), dispatch.Internal, dispatch.NotRun)

		refusing := dispatch.Intercept(to, func(context.Context, *dispatch.Call, dispatch.Target) error { return io.ErrClosedPipe })
		err := <-r.begin(r.ctx, refusing, 0)
		r.fails(err, dispatch.Application, dispatch.Unknown)
		assert.ErrorIs(r, err, io.ErrClosedPipe)
	})
}

func TestAPoolGrowsWithDemandAndShrinksWhenIdle(t *testing.T) {
	for _, limit := range []int{0, 100} {
		nearAndFar(t, func(r *rig) {
			s, to := r.pool(dispatch.Spec{Handlers: limit}, labWork.Handle(napping))
			start, done := time.Now(), make(chan error)
			for range 1000 {
				go func() {
					_, err := labWork.Call(r.ctx, to, 10)
					done <- err
				}()
			}
			for range 1000 {
				assert.NoError(r, <-done)
			}
			handlers := map[int]int{0: 1000, 100: 100}[limit]
			assert.Equal(r, 10*time.Second/time.Duration(handlers), time.Since(start))
			assert.Equal(r, handlers, r.stats(s).Handlers)

			for range 70 {
				time.Sleep(time.Second)
				r.call(to, 0)
			}
			assert.Equal(r, 1, r.stats(s).Handlers, "a trickle keeps one")
			time.Sleep(2 * time.Minute)
			assert.Zero(r, r.stats(s).Handlers)
			assert.Equal(r, 1, r.call(to, 1))
		})
	}
}

func TestStatsMatchTheTraffic(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		s, to := r.single(dispatch.Spec{}, labWork.Handle(napping),
			labPeek.Handle(func(context.Context, int) (int, error) { return 0, io.EOF }))
		first, second := r.begin(r.ctx, to, 1000), r.begin(r.ctx, to, 500)
		expiring := r.begin(r.within(time.Millisecond), to, 1)
		stats := r.stats(s)
		assert.Equal(r, []int{1, 1, 2}, []int{stats.Handlers, stats.Busy, stats.Lanes[dispatch.Normal].Queued})
		require.Error(r, <-expiring)
		require.NoError(r, errors.Join(<-first, <-second))
		_, err := labPeek.Call(r.ctx, to, 0)
		require.Error(r, err)

		time.Sleep(dispatch.RecentSpan) // which leaves only the totals
		assert.Equal(r, dispatch.Stats{Handlers: 1, Methods: []dispatch.MethodStats{
			{Method: labWork.Signature(), Calls: 2, Refused: 1, QueueTime: time.Second, RunTime: 1500 * time.Millisecond},
			{Method: labPeek.Signature(), Calls: 1, Failed: 1},
		}}, r.stats(s))
	})
}
