package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry/cluster"
)

func TestAnAnswerWaitsForItsCommitAndOutlastsTheNode(t *testing.T) {
	inWorld(t, func(w *world) {
		n := w.join()
		w.add(n.service, "jack", 1)
		n.store.set(storeFails)
		writing := async(func() (int, error) { return add.Call(w.Context(), dispatch.Key(n.service, "jack"), entry{ID: 2}) })
		time.Sleep(time.Second)
		reading := async(func() (int, error) { return count.Call(w.Context(), dispatch.Key(n.service, "jack"), struct{}{}) })
		time.Sleep(10 * time.Second)
		assert.Empty(w, writing)
		assert.Empty(w, reading)
		assert.Contains(w, w.report(n).Trouble, "no space left")

		n.heal()
		assert.NoError(w, <-writing)
		assert.NoError(w, <-reading)
		w.kill(n)
		assert.Equal(w, []int{1, 2}, w.read(w.join().service, "jack").Entries)
	})
}

// bbolt shows a commit whose sync failed, and PostgreSQL one whose standby never answered.
func TestACommitThatCanBeReadIsNotYetDurable(t *testing.T) {
	inWorld(t, func(w *world) {
		n := w.join()
		w.add(n.service, "jack", 1)
		n.store.set(syncsFail)
		writing := async(func() (int, error) { return add.Call(w.Context(), dispatch.Key(n.service, "jack"), entry{ID: 2}) })
		time.Sleep(10 * time.Second)
		assert.Empty(w, writing)
		for range 2000 { // between its tries too
			require.Contains(w, w.report(n).Trouble, "the store fails")
			time.Sleep(time.Millisecond)
		}

		n.heal()
		assert.NoError(w, <-writing)
		assert.Equal(w, []int{1, 2}, w.read(n.service, "jack").Entries)
		assert.Empty(w, w.report(n).Trouble)
	})
}

func TestCallsShareCommitsAndReadsMakeNone(t *testing.T) {
	inWorld(t, func(w *world) {
		n := w.start(1)[0]
		before := n.store.commits.Load()
		var callers sync.WaitGroup
		for i := range 200 {
			callers.Go(func() { w.add(n.service, fmt.Sprint(i%2), i) })
		}
		callers.Wait()
		assert.Less(w, n.store.commits.Load()-before, int64(10))

		before = n.store.commits.Load()
		for i := range 50 {
			w.read(n.service, fmt.Sprint(i))
		}
		assert.LessOrEqual(w, n.store.commits.Load()-before, int64(1), "at most a beat")
		assert.Len(w, w.store.under("Ledgers/key/"), 2)
	})
}

func TestAFailedCallLeavesTheStateAsItWas(t *testing.T) {
	inWorld(t, func(w *world) {
		spoil := func(ctx context.Context, l *ledger) {
			l.Entries[0] = -1
			assert.NoError(w, errors.Join(cluster.Delete(ctx), cluster.Remind(ctx, "spoilt", time.Now(), fire, -1)))
		}
		w.scripts(map[string]step{
			"error": func(ctx context.Context, _ *node, _ *dispatch.Instance, l *ledger) error {
				spoil(ctx, l)
				return errRejected
			},
			"panic": func(ctx context.Context, _ *node, _ *dispatch.Instance, l *ledger) error {
				spoil(ctx, l)
				panic("secret")
			},
			"grow": func(_ context.Context, _ *node, _ *dispatch.Instance, l *ledger) error {
				l.Entries[0], l.Blob = -1, make([]byte, 1<<20)
				return nil
			},
		})
		n := w.join()
		proxy, _ := w.lookup(n)
		for _, target := range []dispatch.Target{n.service, proxy} {
			for name, want := range map[string]error{"error": errRejected, "panic": dispatch.Internal, "grow": dispatch.TooLarge} {
				key := fmt.Sprintf("%T %s", target, name)
				w.add(target, key, 1)
				n.store.set(storeHangs) // so that an earlier answer is still at the gate
				earlier := async(func() (int, error) { return add.Call(w.Context(), dispatch.Key(target, key), entry{ID: 2}) })
				time.Sleep(10 * time.Millisecond)
				failing := async(func() (int, error) { return 0, w.run(target, key, name) })
				time.Sleep(10 * time.Millisecond)
				n.heal()

				assert.NoError(w, <-earlier, key)
				err := <-failing
				assert.ErrorIs(w, err, want, key)
				assert.Equal(w, dispatch.Failed, dispatch.OutcomeOf(err), key)
				assert.NotContains(w, err.Error(), "secret")
				assert.Equal(w, 3, w.add(target, key, 3))
				time.Sleep(time.Second)
				assert.Equal(w, ledger{Entries: []int{1, 2, 3}}, w.read(target, key), key)
			}
		}
	})
}

func TestAResponseDoesNotPointIntoTheState(t *testing.T) {
	inWorld(t, func(w *world) {
		n := w.join()
		w.add(n.service, "jack", 1)
		w.read(n.service, "jack").Entries[0] = -1
		assert.Equal(w, []int{1}, w.read(n.service, "jack").Entries)
	})
}

func TestATimersChangesAreSavedAndNoLaterFailureUndoesThem(t *testing.T) {
	inWorld(t, func(w *world) {
		w.scripts(map[string]step{"later": func(_ context.Context, _ *node, in *dispatch.Instance, l *ledger) error {
			in.After(time.Second, func(ctx context.Context) error {
				l.Entries = append(l.Entries, 7)
				return cluster.Remind(ctx, "from a timer", time.Now().Add(time.Minute), fire, 8)
			})
			return nil
		}})
		n := w.join()
		require.NoError(w, w.run(n.service, "jack", "later"))
		time.Sleep(2 * time.Second)
		_, err := addFail.Call(w.Context(), dispatch.Key(n.service, "jack"), entry{ID: 9})
		require.ErrorIs(w, err, errRejected)
		w.kill(n)
		n = w.join()
		time.Sleep(time.Minute)
		assert.Equal(w, ledger{Entries: []int{7}, Fired: []int{8}}, w.read(n.service, "jack"))
	})
}

func TestAnAtMostOnceCallThatChangesTheStateInATimerDoesSoOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		addSoon := dispatch.NewMethod[int, int](ledgers, "addSoon", dispatch.AtMostOnce)
		w.more = []dispatch.Declaration{addSoon}
		w.extra = func(_ *node, in *dispatch.Instance, l *ledger) dispatch.Routes {
			return dispatch.Routes{addSoon.Handle(func(_ context.Context, id int) (int, error) {
				in.After(10*time.Millisecond, func(context.Context) error {
					l.Entries = append(l.Entries, id)
					return nil
				})
				return id, nil
			})}
		}
		nodes := w.start(2)
		key := w.keyAt(nodes[1], "")
		nodes[0].links.set(nodes[1].address, repliesLost)
		result := async(func() (int, error) { return addSoon.Call(w.Context(), dispatch.Key(nodes[0].service, key), 7) })
		time.Sleep(100 * time.Millisecond)
		w.kill(nodes[1])
		require.NoError(w, <-result)
		time.Sleep(time.Second)
		assert.Equal(w, []int{7}, w.read(nodes[0].service, key).Entries)
	})
}

func TestAStateThatCouldNotBeLoadedIsNotSaved(t *testing.T) {
	type tree struct {
		Slots []struct {
			Data [64 << 10]byte `cbor:",omitzero"`
		}
		Next *tree
	}
	grow := dispatch.NewMethod[string, int](ledgers, "grow")
	for _, how := range []string{"sparse", "deep"} {
		inWorld(t, func(w *world) {
			start := func() (*actor.System, dispatch.Target) {
				sys := newSystem(w)
				service, err := cluster.Keyed(sys, cluster.Config{Store: w.store}, func(_ *dispatch.Instance, s *tree) (dispatch.Routes, error) {
					return dispatch.Routes{grow.Handle(func(_ context.Context, how string) (int, error) {
						switch how {
						case "sparse":
							s.Slots = slices.Grow(s.Slots, 1100)[:1100]
						case "deep":
							for range 2100 {
								s.Next = &tree{Next: s.Next}
							}
						}
						return len(s.Slots), nil
					})}, nil
				}, grow)
				require.NoError(w, err)
				require.NoError(w, cluster.Join(w.Context(), sys, service, ""))
				return sys, dispatch.Key(service, "jack")
			}
			sys, key := start()
			_, err := grow.Call(w.Context(), key, how)
			assert.ErrorContains(w, err, "cannot be stored", how)
			require.NoError(w, sys.Shutdown(w.Context()))
			_, key = start()
			slots, err := grow.Call(w.Context(), key, "")
			assert.NoError(w, err, how)
			assert.Zero(w, slots)
		})
	}
}

func TestJoinRefusesAnAddressThatItsClientMayNotDial(t *testing.T) {
	inWorld(t, func(w *world) {
		sys := newSystem(w)
		service, err := cluster.Keyed(sys, cluster.Config{Store: w.store}, ledgerRoutes, ledgerMethods...)
		require.NoError(w, err)
		assert.ErrorContains(w, cluster.Join(w.Context(), sys, service, "node.test:7000"), "Config.Client")
	})
}

func TestWhatInitSetsIsDurableOnceAnybodyHasSeenIt(t *testing.T) {
	inWorld(t, func(w *world) {
		inits := 0
		w.extra = func(_ *node, _ *dispatch.Instance, l *ledger) dispatch.Routes {
			inits++
			if l.Entries == nil {
				l.Entries = []int{inits}
			}
			return nil
		}
		n := w.join()
		assert.Equal(w, []int{1}, w.read(n.service, "jack").Entries)
		w.kill(n)
		assert.Equal(w, []int{1}, w.read(w.join().service, "jack").Entries)
	})
}

func TestAnInitThatOnlyMakesEmptyCollectionsStoresNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		w.extra = func(_ *node, _ *dispatch.Instance, l *ledger) dispatch.Routes {
			if l.Entries == nil {
				l.Entries = make([]int, 0, 8)
			}
			return nil
		}
		n := w.join()
		w.read(n.service, "nobody")
		assert.Empty(w, w.store.under("Ledgers/key/"))
		w.add(n.service, "jack", 1)
		assert.Len(w, w.store.under("Ledgers/key/"), 1)
	})
}

func TestADeletedKeyStartsAfreshAndLeavesNoRow(t *testing.T) {
	inWorld(t, func(w *world) {
		remove := dispatch.NewMethod[struct{}, struct{}](ledgers, "remove", dispatch.AtMostOnce)
		w.more = []dispatch.Declaration{remove}
		w.extra = func(*node, *dispatch.Instance, *ledger) dispatch.Routes {
			return dispatch.Routes{remove.Handle(func(ctx context.Context, _ struct{}) (struct{}, error) { return struct{}{}, cluster.Delete(ctx) })}
		}
		n := w.join()
		for _, key := range []string{"jack", "jill"} {
			_, err := addOnce.Call(w.Context(), dispatch.Key(n.service, key), entry{ID: 299, Remind: true})
			require.NoError(w, err)
			_, err = remove.Call(w.Context(), dispatch.Key(n.service, key), struct{}{})
			require.NoError(w, err)
		}
		assert.Equal(w, 1, w.add(n.service, "jill", 2))
		time.Sleep(3 * time.Minute)
		assert.Equal(w, ledger{}, w.read(n.service, "jack"))
		assert.Equal(w, ledger{Entries: []int{2}}, w.read(n.service, "jill"))
		assert.Len(w, w.store.under("Ledgers/key/"), 1)
		assert.Empty(w, w.store.under("Ledgers/due/"))
	})
}

func TestAnIdleKeyHoldsNoGoroutine(t *testing.T) {
	inWorld(t, func(w *world) {
		n := w.start(1)[0]
		before := runtime.NumGoroutine()
		for i := range 500 {
			w.read(n.service, fmt.Sprint(i))
		}
		time.Sleep(5 * time.Second)
		assert.Less(w, runtime.NumGoroutine()-before, 100)
	})
}

func TestUncommittedBytesAreBounded(t *testing.T) {
	inWorld(t, func(w *world) {
		ran := make(chan struct{}, 100)
		w.scripts(map[string]step{"fill": func(_ context.Context, _ *node, _ *dispatch.Instance, l *ledger) error {
			l.Blob = make([]byte, 1000<<10)
			l.Entries = append(l.Entries, 1)
			ran <- struct{}{}
			return nil
		}})
		n := w.join()
		w.read(n.service, "jack")
		n.store.set(storeHangs)
		var callers sync.WaitGroup
		for range 50 {
			callers.Go(func() { assert.NoError(w, w.run(n.service, "jack", "fill")) })
		}
		time.Sleep(time.Second)
		assert.Len(w, ran, 33)
		n.heal()
		callers.Wait()
	})
}

func TestInterceptorsSeeCallsAndTheirErrorsUndoChanges(t *testing.T) {
	inWorld(t, func(w *world) {
		w.config.Spec = dispatch.Spec{Name: "Ledgers", Interceptors: []dispatch.Interceptor{
			func(ctx context.Context, info dispatch.Info, next func(context.Context) error) error {
				switch info.Headers["tenant"] {
				case "":
					return errors.New("name a tenant")
				case "regret":
					return errors.Join(next(ctx), errRejected)
				}
				return next(ctx)
			},
		}}
		proxy, _ := w.lookup(w.join())
		jack := dispatch.Key(proxy, "jack")
		_, err := add.Call(w.Context(), jack, entry{ID: 1})
		assert.ErrorIs(w, err, dispatch.Denied)
		assert.Equal(w, dispatch.NotRun, dispatch.OutcomeOf(err))
		_, err = add.Call(dispatch.WithHeader(w.Context(), "tenant", "regret"), jack, entry{ID: 2})
		assert.ErrorIs(w, err, errRejected)
		n, err := add.Call(dispatch.WithHeader(w.Context(), "tenant", "blue"), jack, entry{ID: 3})
		assert.NoError(w, err)
		assert.Equal(w, 1, n)
	})
}

func TestMistakesAreNamed(t *testing.T) {
	inWorld(t, func(w *world) {
		sys, cfg := newSystem(w), cluster.Config{Store: w.store}
		type unstorable struct{ Updates chan int }
		_, err := cluster.Keyed(sys, cfg, func(*dispatch.Instance, *unstorable) (dispatch.Routes, error) { return nil, nil }, add)
		assert.ErrorContains(w, err, "Updates")
		type hidden struct{ cents int }
		_, err = cluster.Keyed(sys, cfg, func(_ *dispatch.Instance, h *hidden) (dispatch.Routes, error) { return nil, fmt.Errorf("%d", h.cents) }, add)
		assert.ErrorContains(w, err, "cents")
		_, err = cluster.Keyed(sys, cluster.Config{}, ledgerRoutes, ledgerMethods...)
		assert.ErrorContains(w, err, "Config.Store is nil")
		_, err = cluster.Keyed(sys, cfg, ledgerRoutes)
		assert.ErrorContains(w, err, "list the service's methods")
		_, err = cluster.Keyed(sys, cfg, ledgerRoutes, dispatch.NewMethod[chan int, int](ledgers, "local"))
		assert.ErrorContains(w, err, "works only in process")
		assert.Len(w, sys.Snapshot().Actors, 1, "nothing is left behind")

		plain, err := dispatch.Keyed(sys, dispatch.Spec{}, func(*dispatch.Instance) (dispatch.Routes, error) { return nil, nil }, add)
		require.NoError(w, err)
		assert.ErrorContains(w, cluster.Join(w.Context(), sys, plain, ""), "needs a service from cluster.Keyed")
		assert.ErrorContains(w, cluster.Delete(w.Context()), "needs the context of a durable key")

		n := w.prepare()
		_, err = count.Call(w.Context(), dispatch.Key(n.service, "jack"), struct{}{})
		assert.ErrorContains(w, err, "no node has joined")
		assert.ErrorIs(w, err, context.DeadlineExceeded)
		assert.Equal(w, dispatch.NotRun, dispatch.OutcomeOf(err))
		require.NoError(w, cluster.Join(w.Context(), n.sys, n.service, n.address))
		assert.ErrorContains(w, cluster.Join(w.Context(), n.sys, n.service, n.address), "already joined")
		proxy, _ := w.lookup(n)
		for _, target := range []dispatch.Target{n.service, proxy} {
			_, err = count.Call(w.Context(), target, struct{}{})
			assert.ErrorContains(w, err, "use dispatch.Key")
		}
	})
}

func TestAServiceThatEndsLeavesNothingBehind(t *testing.T) {
	inWorld(t, func(w *world) {
		sys := newSystem(w)
		service, err := cluster.Keyed(sys, cluster.Config{Store: w.store}, ledgerRoutes, ledgerMethods...)
		require.NoError(w, err)
		require.NoError(w, cluster.Join(w.Context(), sys, service, ""))
		w.add(service, "jack", 1)
		require.NoError(w, service.Shutdown(w.Context()))
		time.Sleep(time.Second)
		assert.Len(w, sys.Snapshot().Actors, 1)
		assert.Empty(w, w.store.under("Ledgers/node/"))
		_, err = count.Call(w.Context(), dispatch.Key(service, "jack"), struct{}{})
		assert.ErrorIs(w, err, actor.ErrStopped)
	})
}
