package dispatch_test

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
)

// forwarding starts a service of each kind, in which a request above 0 is passed on as a 0.
func forwarding(t *testing.T, spec dispatch.Spec, pass func(ctx context.Context, to dispatch.Target) error, test func(r *rig, s *dispatch.Service, passed <-chan int)) {
	for _, kind := range []string{"pool", "single", "keyed"} {
		t.Run(kind, func(t *testing.T) {
			onRig(t, false, func(r *rig) {
				var s *dispatch.Service
				passed := make(chan int, 1<<14)
				route := labWork.Handle(func(ctx context.Context, n int) (int, error) {
					if n == 0 {
						passed <- n
						return 0, nil
					}
					time.Sleep(time.Millisecond)
					assert.NoError(r, pass(ctx, dispatch.Key(s, "ledger")))
					return 0, nil
				})
				switch spec := spec; kind {
				case "pool":
					spec.Handlers = 2
					s, _ = r.pool(spec, route)
				case "single":
					s, _ = r.single(spec, route)
				default:
					s, _ = r.started(dispatch.Keyed(r.sys, spec, always(route), labWork))
				}
				test(r, s, passed)
			})
		})
	}
}

func (r *rig) sendToAccounts(s *dispatch.Service, count int) {
	for i := range count {
		r.send(dispatch.Key(s, strconv.Itoa(i%3)), 1)
	}
}

func TestHandlersThatSendToTheirOwnFullQueueMakeProgress(t *testing.T) {
	thrice := func(ctx context.Context, to dispatch.Target) error {
		return errors.Join(labWork.Send(ctx, to, 0), labWork.Send(ctx, to, 0), labWork.Send(ctx, to, 0))
	}
	forwarding(t, dispatch.Spec{Queue: 4}, thrice, func(r *rig, s *dispatch.Service, passed <-chan int) {
		start := time.Now()
		r.sendToAccounts(s, 500)
		for range 1500 {
			<-passed
		}
		assert.LessOrEqual(r, time.Since(start), 500*time.Millisecond, "no send waited")
	})
}

func TestHandlersThatDropTheirContextStillMakeProgress(t *testing.T) {
	detached := func(_ context.Context, to dispatch.Target) error { return labWork.Send(context.Background(), to, 0) }
	forwarding(t, dispatch.Spec{Queue: 2}, detached, func(r *rig, s *dispatch.Service, passed <-chan int) {
		r.sendToAccounts(s, 30)
		for range 30 {
			<-passed
		}
	})
}

func TestATimerAndAnInitMaySendToTheirOwnFullQueue(t *testing.T) {
	onRig(t, false, func(r *rig) {
		var s *dispatch.Service
		seen := make(chan int, 100)
		s, _ = r.keyed(dispatch.Spec{Queue: 1}, func(in *dispatch.Instance) dispatch.Route {
			assert.NoError(r, labWork.Send(in.Context(), dispatch.Key(s, "k"), 1))
			in.After(time.Millisecond, func(ctx context.Context) error {
				return errors.Join(labWork.Send(ctx, dispatch.Key(s, "k"), 2), labWork.Send(ctx, dispatch.Key(s, "k"), 3))
			})
			return recording(seen, echoInt)
		})
		r.send(dispatch.Key(s, "k"), 0)
		time.Sleep(time.Millisecond)
		assert.Equal(r, upTo(4), arrived(seen))
	})
}

func TestAHandlerThatSendsWithoutEndIsRefused(t *testing.T) {
	onRig(t, false, func(r *rig) {
		var s *dispatch.Service
		s, _ = r.single(dispatch.Spec{Queue: 2}, labPeek.Handle(echoInt), labWork.Handle(func(ctx context.Context, _ int) (sent int, err error) {
			for ; err == nil; sent++ {
				err = labPeek.Send(ctx, s, 0)
			}
			r.fails(err, dispatch.Overloaded, dispatch.NotRun)
			return sent - 1, nil
		}))
		start := time.Now()
		assert.Equal(r, 128, r.call(s, 0))
		assert.Zero(r, time.Since(start))
	})
}

func TestAKeyThatFloodsAnotherWaitsForIt(t *testing.T) {
	onRig(t, false, func(r *rig) {
		var s *dispatch.Service
		s, _ = r.keyed(dispatch.Spec{Queue: 1}, func(in *dispatch.Instance) dispatch.Route {
			if in.Key() == "slow" {
				return labWork.Handle(napping)
			}
			return labWork.Handle(func(ctx context.Context, n int) (_ int, err error) {
				for i := 0; i < n && err == nil; i++ {
					err = labWork.Send(ctx, dispatch.Key(s, "slow"), 10)
				}
				return n, err
			})
		})
		r.call(dispatch.Key(s, "flood"), 500)
		assert.LessOrEqual(r, r.stats(s).Lanes[dispatch.Normal].Queued, 64)
	})
}

func TestShutdownDeliversWhatHandlersPassOn(t *testing.T) {
	send := func(ctx context.Context, to dispatch.Target) error { return labWork.Send(ctx, to, 0) }
	forwarding(t, dispatch.Spec{}, send, func(r *rig, s *dispatch.Service, passed <-chan int) {
		r.sendToAccounts(s, 200)
		done := make(chan error)
		go func() { done <- s.Shutdown(r.ctx) }()
		synctest.Wait()
		r.fails(labWork.Send(r.ctx, dispatch.Key(s, "late"), 0), dispatch.Unavailable, dispatch.NotRun)
		require.NoError(r, <-done)
		assert.Len(r, passed, 200)
		assert.Empty(r, arrived(r.letters))
	})
}

func TestShutdownLetsAKeyCallAnother(t *testing.T) {
	onRig(t, false, func(r *rig) {
		var s *dispatch.Service
		s, _ = r.keyed(dispatch.Spec{}, func(*dispatch.Instance) dispatch.Route {
			return labWork.Handle(func(ctx context.Context, n int) (int, error) {
				if n == 0 {
					return 0, nil
				}
				time.Sleep(time.Second)
				return labWork.Call(ctx, dispatch.Key(s, "other"), 0)
			})
		})
		running := r.begin(r.ctx, dispatch.Key(s, "k"), 1)
		require.NoError(r, s.Shutdown(r.ctx))
		assert.NoError(r, <-running)
	})
}

func TestAContextThatOutlivesItsHandlerMayCallThatActor(t *testing.T) {
	onRig(t, false, func(r *rig) {
		var s *dispatch.Service
		errs := make(chan error, 1)
		followUp := func(ctx context.Context) {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
			defer cancel()
			_, err := labPeek.Call(ctx, s, 0)
			errs <- err
		}
		s, _ = r.spawn(dispatch.Spec{}, func(in *dispatch.Instance) dispatch.Routes {
			return dispatch.Routes{labPeek.Handle(echoInt), labWork.Handle(func(ctx context.Context, how int) (int, error) {
				switch how {
				case 0:
					go followUp(ctx)
					time.Sleep(time.Millisecond)
				case 1:
					time.AfterFunc(time.Second, func() { followUp(ctx) })
				case 2:
					in.After(0, func(ctx context.Context) error { go followUp(ctx); return nil })
				default:
					followUp(ctx)
				}
				return 0, nil
			})}
		})
		for how := range 3 {
			r.call(s, how)
			assert.NoError(r, <-errs, how)
		}
		r.call(s, 3)
		assert.ErrorIs(r, <-errs, actor.ErrSelf, "the handler itself waits")
	})
}
