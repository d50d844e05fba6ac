package dispatch_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
	"github.com/stagecoach/stagecoach/internal/transport"
)

// inARow runs test on one processor, where sends that follow each other reach the dispatcher together.
func inARow(t *testing.T, test func(*rig)) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	onRig(t, false, test)
}

// warmUp shows a service that labWork is quick. It calls with -1.
func (r *rig) warmUp(to dispatch.Target) {
	for range 32 {
		r.call(to, -1)
	}
	synctest.Wait()
}

// sent returns what a handler has recorded, less the calls of warmUp.
func sent(seen <-chan int) []int {
	return slices.DeleteFunc(arrived(seen), func(n int) bool { return n < 0 })
}

func (r *rig) outcomes() map[int]dispatch.Outcome {
	outcomes := map[int]dispatch.Outcome{}
	for _, letter := range arrived(r.letters) {
		outcomes[r.requestIn(letter)] = dispatch.OutcomeOf(<-r.causes)
	}
	return outcomes
}

func TestSendsInARowRunOnceAndInOrderWhateverBecomesOfSome(t *testing.T) {
	const count = 600
	for seed := range uint64(20) {
		inARow(t, func(r *rig) {
			random := rand.New(rand.NewPCG(seed, 0))
			fails, panics, sleeps := random.IntN(count), random.IntN(count), random.IntN(count)
			seen := make(chan int, 2*count)
			s, to := r.single(dispatch.Spec{Queue: 300}, recording(seen, func(_ context.Context, n int) (int, error) {
				switch n {
				case fails:
					return 0, errors.New("no")
				case panics:
					panic("no")
				case sleeps:
					time.Sleep(time.Second)
				}
				return n, nil
			}))
			r.warmUp(to)
			r.send(to, upTo(count)...)
			r.call(to, count)

			require.Equal(r, upTo(count+1), sent(seen), "seed %d", seed)
			work := r.stats(s).Methods[0]
			assert.EqualValues(r, 32+count+1, work.Calls)
			assert.Equal(r, work.Calls, work.Recent.Calls)
			assert.EqualValues(r, len(slices.Compact([]int{fails, panics})), work.Failed)
			assert.NoError(r, s.Shutdown(r.within(time.Second)), "every permit has come back")
			assert.Empty(r, r.outcomes())
		})
	}
}

func TestOfSendsInARowEachKeepsItsMethodKeyLaneAndHeaders(t *testing.T) {
	type send struct {
		method, key, header string
		lane                dispatch.Lane
	}
	inARow(t, func(r *rig) {
		got := make([]send, 2000)
		describe := func(ctx context.Context, n int) (int, error) {
			if info := dispatch.InfoOf(ctx); n >= 0 {
				got[n] = send{info.Method.Name, info.Key, info.Headers["h"], info.Lane}
			}
			return n, nil
		}
		_, to := r.single(dispatch.Spec{}, labWork.Handle(describe), labPeek.Handle(describe))
		r.warmUp(to)

		random := rand.New(rand.NewPCG(1, 2))
		rarely := func() bool { return random.IntN(8) == 0 }
		var want []send
		for n := range got {
			ctx, method, next := r.ctx, labWork, send{key: "a"}
			if rarely() {
				method = labPeek
			}
			if rarely() {
				next.key = "b"
			}
			if rarely() {
				next.header = strconv.Itoa(n)
				ctx = dispatch.WithHeader(ctx, "h", next.header)
			}
			if rarely() {
				next.lane = dispatch.Priority
				ctx = dispatch.WithLane(ctx, next.lane)
			}
			next.method = method.Signature().Name
			want = append(want, next)
			require.NoError(r, method.Send(ctx, dispatch.Key(to, next.key), n))
			if n%5 == 0 {
				synctest.Wait()
			}
		}
		synctest.Wait()
		assert.Equal(r, want, got)
	})
}

func TestASendThatIsRefusedInARowIsTheOnlyDeadLetter(t *testing.T) {
	inARow(t, func(r *rig) {
		seen, turns := make(chan int, 100), 0
		refuseOne := func(ctx context.Context, info dispatch.Info, next func(context.Context) error) error {
			if info.OneWay {
				turns++
			}
			if turns == 4 {
				return errors.New("no")
			}
			return next(ctx)
		}
		_, to := r.single(dispatch.Spec{Interceptors: []dispatch.Interceptor{refuseOne}}, recording(seen, echoInt))
		r.warmUp(to)
		r.send(to, upTo(6)...)
		assert.Equal(r, []int{0, 1, 2, 4, 5}, sent(seen))
		assert.Equal(r, map[int]dispatch.Outcome{3: dispatch.NotRun}, r.outcomes())
	})
}

// stuckAt returns a handler that waits at n until the test ends.
func (r *rig) stuckAt(n int) func(context.Context, int) (int, error) {
	return func(_ context.Context, got int) (int, error) {
		if got == n {
			<-r.ctx.Done()
		}
		return got, nil
	}
}

func TestOfSendsInARowOnlyTheStuckOneIsInDoubt(t *testing.T) {
	for _, wait := range []time.Duration{0, time.Second} {
		inARow(t, func(r *rig) {
			s, to := r.single(dispatch.Spec{}, labWork.Handle(r.stuckAt(3)))
			r.warmUp(to)
			r.send(to, upTo(6)...)
			synctest.Wait()
			time.Sleep(wait)
			require.Error(r, s.Stop(r.ctx))
			assert.Equal(r, map[int]dispatch.Outcome{3: dispatch.Unknown, 4: dispatch.NotRun, 5: dispatch.NotRun}, r.outcomes())
		})
	}
}

func TestASlowSendInARowHoldsUpNoOtherOfAPool(t *testing.T) {
	inARow(t, func(r *rig) {
		seen := make(chan int, 100)
		_, to := r.pool(dispatch.Spec{}, recording(seen, napping))
		r.warmUp(to)
		r.send(to, -2, -2, 60_000, 1, 2)
		time.Sleep(10 * time.Millisecond)
		assert.ElementsMatch(r, []int{60_000, 1, 2}, sent(seen))
	})
}

func TestSendsInARowOutliveTheActorThatEndsAmongThem(t *testing.T) {
	inARow(t, func(r *rig) {
		seen, lives := make(chan int, 100), 0
		s, _ := r.started(dispatch.Keyed(r.sys, dispatch.Spec{}, func(in *dispatch.Instance) (dispatch.Routes, error) {
			lives++
			life := lives
			return dispatch.Routes{labWork.Handle(func(_ context.Context, n int) (int, error) {
				if n == 2 {
					in.End()
				}
				if n >= 0 {
					seen <- 10*life + n
				}
				return n, nil
			})}, nil
		}, labWork))
		to := dispatch.Key(s, "k")
		r.warmUp(to)
		r.send(to, upTo(5)...)
		assert.Equal(r, []int{10, 11, 12, 23, 24}, sent(seen))
	})
}

func TestSendsInARowOutliveATimerThatCrashesTheirActorAsTheyArrive(t *testing.T) {
	onRig(t, false, func(r *rig) {
		seen := make(chan int, 100)
		s, to := r.spawn(dispatch.Spec{}, func(in *dispatch.Instance) dispatch.Routes {
			return dispatch.Routes{
				labPeek.Handle(func(context.Context, int) (int, error) {
					in.After(time.Millisecond, func(context.Context) error { return errors.New("no") })
					return 0, nil
				}),
				recording(seen, echoInt),
			}
		})
		r.warmUp(to)
		w := r.wire(s)
		w.completed = make(chan *transport.Request) // so the dispatcher waits, while the sends and then the crash arrive
		w.submit(w.request(codec.Call, 0))
		synctest.Wait()
		r.send(to, upTo(5)...)
		time.Sleep(2 * time.Millisecond)
		<-w.completed
		time.Sleep(time.Minute)
		assert.Equal(r, upTo(5), sent(seen))
		assert.Equal(r, 1, r.stats(s).Restarts)
	})
}

func TestOfSendsInARowOnlyTheOneInHandWaitsForItself(t *testing.T) {
	inARow(t, func(r *rig) {
		const slow = 3
		var s *dispatch.Service
		errs := make([]error, slow+1)
		s, _ = r.single(dispatch.Spec{}, labPeek.Handle(echoInt), labWork.Handle(func(ctx context.Context, n int) (int, error) {
			if n >= 0 {
				go func() { _, errs[n] = labPeek.Call(context.WithoutCancel(ctx), s, n) }()
			}
			if n == slow {
				time.Sleep(time.Second)
			}
			return n, nil
		}))
		r.warmUp(s)
		r.send(s, upTo(slow+1)...)
		time.Sleep(time.Minute)
		synctest.Wait()
		assert.Equal(r, make([]error, slow), errs[:slow], "their handlers returned at once")
		assert.ErrorIs(r, errs[slow], actor.ErrSelf)
	})
}

func TestEachOfSendsInARowCountsAsTheServicesOwnHandler(t *testing.T) {
	inARow(t, func(r *rig) {
		const row = 4
		var s *dispatch.Service
		seen := make(chan int, row)
		s, _ = r.single(dispatch.Spec{Queue: row},
			labPeek.Handle(func(_ context.Context, n int) (int, error) { seen <- n; return n, nil }),
			labWork.Handle(func(ctx context.Context, n int) (int, error) {
				if n >= 0 {
					_, err := labPeek.Call(ctx, s, n)
					assert.ErrorIs(r, err, actor.ErrSelf)
					assert.NoError(r, labPeek.Send(ctx, s, n), "it enters the full queue")
				}
				return n, nil
			}))
		r.warmUp(s)
		r.send(s, upTo(row)...)
		assert.Equal(r, upTo(row), arrived(seen))
	})
}

func TestTheContextOfASendInARowEndsWithTheLifeThatRanIt(t *testing.T) {
	inARow(t, func(r *rig) {
		var contexts []context.Context
		var outdatedAt time.Time
		fresh := func(ctx context.Context, _ dispatch.Info, next func(context.Context) error) error {
			if len(contexts) == 2 {
				if err := bridge.RequireInitAfter(ctx, outdatedAt); err != nil {
					return err
				}
			}
			return next(ctx)
		}
		seen := make(chan int, 100)
		_, to := r.single(dispatch.Spec{Interceptors: []dispatch.Interceptor{fresh}}, recording(seen, func(ctx context.Context, n int) (int, error) {
			if n >= 0 {
				contexts = append(contexts, ctx)
			}
			return n, nil
		}))
		r.warmUp(to)
		time.Sleep(time.Second)
		outdatedAt = time.Now()
		r.send(to, upTo(4)...)
		require.Equal(r, upTo(4), sent(seen))
		for n, ctx := range contexts {
			assert.Equal(r, n < 2, ctx.Err() != nil, "send %d", n)
		}
	})
}
