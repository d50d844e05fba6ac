package dispatch_test

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
)

func (r *rig) keyed(spec dispatch.Spec, init func(*dispatch.Instance) dispatch.Route) (*dispatch.Service, dispatch.Target) {
	return r.started(dispatch.Keyed(r.sys, spec, func(in *dispatch.Instance) (dispatch.Routes, error) {
		return dispatch.Routes{init(in)}, nil
	}, labWork))
}

func summing(*dispatch.Instance) dispatch.Route {
	sum := 0
	return labWork.Handle(func(_ context.Context, n int) (int, error) { sum += n; return sum, nil })
}

func TestEachKeyHasItsOwnActorWhateverItsCharacters(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		keys := []string{"a", "a#", "a#1", "a/b", "../a", "a%2Fb", " ", "é", "\x00\n\x1b[2J", "\xff\xfe", strings.Repeat("k", 1024)}
		started := make(chan string, len(keys))
		s, to := r.keyed(dispatch.Spec{}, func(in *dispatch.Instance) dispatch.Route {
			started <- in.Key()
			assert.Regexp(r, `^/Lab#\d+/key [!-.0-~]+#\d+$`, in.Path())
			return summing(in)
		})
		for round := range 2 {
			for _, key := range keys {
				assert.Equal(r, round+1, r.call(dispatch.Key(to, key), 1))
			}
		}
		assert.Equal(r, keys, arrived(started))
		assert.Equal(r, len(keys), r.stats(s).Handlers)
		for _, key := range []string{"", strings.Repeat("k", 1025)} {
			r.fails(<-r.begin(r.ctx, dispatch.Key(to, key), 1), dispatch.Invalid, dispatch.NotRun)
		}
	})
}

func TestASlowInitHoldsUpNoOtherKey(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		_, to := r.keyed(dispatch.Spec{}, func(in *dispatch.Instance) dispatch.Route {
			if in.Key() == "slow" {
				time.Sleep(time.Second)
			}
			return summing(in)
		})
		start, slow := time.Now(), r.begin(r.ctx, dispatch.Key(to, "slow"), 1)
		r.call(dispatch.Key(to, "quick"), 1)
		assert.Zero(r, time.Since(start))
		assert.NoError(r, <-slow)
	})
}

func TestAFailedInitRefusesItsCallsAndIsTriedAgain(t *testing.T) {
	for text, init := range map[string]func(*dispatch.Instance) (dispatch.Routes, error){
		"no disk":               func(*dispatch.Instance) (dispatch.Routes, error) { return nil, errors.New("no disk") },
		"its init panicked":     func(*dispatch.Instance) (dispatch.Routes, error) { panic("secret") },
		"no route for Lab.work": func(*dispatch.Instance) (dispatch.Routes, error) { return nil, nil },
		"before it took a call": func(in *dispatch.Instance) (dispatch.Routes, error) {
			in.After(0, func(context.Context) error { return actor.Done })
			time.Sleep(time.Microsecond) // the timer comes before any call
			return dispatch.Routes{summing(in)}, nil
		},
	} {
		t.Run(text, func(t *testing.T) {
			nearAndFar(t, func(r *rig) {
				healed := time.Now().Add(time.Minute)
				_, to := r.started(dispatch.Keyed(r.sys, dispatch.Spec{}, func(in *dispatch.Instance) (dispatch.Routes, error) {
					if time.Now().Before(healed) {
						return init(in)
					}
					return dispatch.Routes{summing(in)}, nil
				}, labWork))
				to = dispatch.Key(to, "k")
				err := <-r.begin(r.ctx, to, 1)
				r.fails(err, dispatch.Internal, dispatch.NotRun)
				assert.ErrorContains(r, err, text)
				r.send(to, 1)
				assert.Equal(r, "k", (<-r.letters).Key)
				time.Sleep(time.Minute)
				assert.Equal(r, 1, r.call(to, 1))
			})
		})
	}
}

func TestAKeyNeverHasTwoOwnersAndLosesNothingAsItStops(t *testing.T) {
	const tick = 10 * time.Millisecond
	for name, c := range map[string]struct {
		spec dispatch.Spec
		quit bool
	}{"idle": {spec: dispatch.Spec{Idle: tick}}, "key limit": {spec: dispatch.Spec{Handlers: 1}}, "Done": {quit: true}} {
		t.Run(name, func(t *testing.T) {
			nearAndFar(t, func(r *rig) {
				owner, lives, seen := make(chan int, 10), make(chan int, 1000), make(chan int, 1000)
				_, to := r.keyed(c.spec, func(in *dispatch.Instance) dispatch.Route {
					if in.Key() != "k" {
						return summing(in)
					}
					assert.Empty(r, owner)
					owner <- 1
					lives <- 1
					in.Defer(func() { time.Sleep(tick / 2); <-owner })
					if c.quit {
						in.After(tick, func(context.Context) error { return actor.Done })
					}
					return recording(seen, echoInt)
				})
				for i := range 200 { // before, at and after the moment of the stop
					r.send(dispatch.Key(to, "k"), i)
					r.send(dispatch.Key(to, "rival"), i)
					time.Sleep(time.Duration(i%5) * tick / 2)
				}
				r.call(dispatch.Key(to, "k"), 200)
				assert.Equal(r, upTo(201), arrived(seen))
				assert.Greater(r, len(lives), 20)
			})
		})
	}
}

func TestAtTheKeyLimitTheLongestIdleStops(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		stopped := make(chan string, 10)
		s, to := r.keyed(dispatch.Spec{Handlers: 2}, func(in *dispatch.Instance) dispatch.Route {
			in.Defer(func() { stopped <- in.Key() })
			return summing(in)
		})
		for _, key := range []string{"a", "b", "a", "c"} {
			r.call(dispatch.Key(to, key), 1)
		}
		assert.Equal(r, []string{"b"}, arrived(stopped))
		assert.Equal(r, 2, r.stats(s).Handlers)
	})
}

func TestAKeyThatOwesAReplyIsNotStopped(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		kept := make(chan actor.Reply[int], 2)
		s, to := r.keyed(dispatch.Spec{Handlers: 1, Idle: time.Second}, func(*dispatch.Instance) dispatch.Route {
			return labWork.HandleLater(func(_ context.Context, _ int, reply actor.Reply[int]) { kept <- reply })
		})
		first, second := r.begin(r.ctx, dispatch.Key(to, "a"), 0), r.begin(r.ctx, dispatch.Key(to, "b"), 0)
		time.Sleep(3 * time.Second)
		require.Len(r, kept, 1)
		for _, done := range []<-chan error{first, second} {
			(<-kept).Send(0)
			assert.NoError(r, <-done)
		}
		time.Sleep(3 * time.Second)
		assert.Zero(r, r.stats(s).Handlers)
	})
}

func TestAKeyMayCallAnotherButNotItself(t *testing.T) {
	onRig(t, false, func(r *rig) {
		var s *dispatch.Service
		keys := []string{"a/b", "a/b#", "a"}
		s, _ = r.keyed(dispatch.Spec{}, func(*dispatch.Instance) dispatch.Route {
			return labWork.Handle(func(ctx context.Context, i int) (int, error) {
				if i < 0 {
					return i, nil
				}
				return labWork.Call(ctx, dispatch.Key(s, keys[i]), -1)
			})
		})
		assert.ErrorContains(r, <-r.begin(r.ctx, dispatch.Key(s, keys[0]), 0), "cannot wait for itself")
		r.call(dispatch.Key(s, keys[0]), 1)
		r.call(dispatch.Key(s, keys[0]), 2)
	})
}

func TestKeysUsedOnceLeaveTheHeapWhereItWas(t *testing.T) {
	onRig(t, false, func(r *rig) {
		s, _ := r.keyed(dispatch.Spec{Handlers: 100}, summing)
		use := func(from, to int) int64 {
			for i := from; i < to; i++ {
				r.call(dispatch.Key(s, strconv.Itoa(i)), 1)
			}
			time.Sleep(2 * time.Minute)
			require.Zero(r, r.stats(s).Handlers)
			var m runtime.MemStats
			runtime.GC()
			runtime.GC()
			runtime.ReadMemStats(&m)
			return int64(m.HeapAlloc)
		}
		const keys = 10_000
		before := use(0, 1000)
		assert.Less(r, use(1000, 1000+keys)-before, int64(16*keys))
	})
}
