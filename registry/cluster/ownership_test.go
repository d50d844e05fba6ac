package cluster_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
	"github.com/stagecoach/stagecoach/registry/cluster"
)

func TestShardsSpreadAndEveryNodeReachesEveryKey(t *testing.T) {
	inWorld(t, func(w *world) {
		nodes := w.start(3)
		for i := range 90 {
			assert.Equal(w, i/30+1, w.add(nodes[(i+i/30)%3].service, fmt.Sprint(i%30), i))
		}
		total := 0
		for _, n := range nodes {
			report := w.report(n)
			total += report.Owned
			assert.InDelta(w, 85, report.Owned, 55)
			assert.Len(w, report.Nodes, 3)
			assert.Equal(w, nodes[0].address, report.Nodes[0].Addr)
			assert.GreaterOrEqual(w, report.Moves, uint64(report.Owned))
			assert.Equal(w, time.Duration(report.Commits)*time.Millisecond, report.CommitTime)
			assert.Zero(w, report.Moving+report.Unowned)
			assert.Empty(w, report.Trouble)
		}
		assert.Equal(w, 256, total)
	})
}

func TestARollingRestartFailsNoCallAndKeepsTheOrderOfSends(t *testing.T) {
	inWorld(t, func(w *world) {
		nodes := w.start(3)
		proxy, _ := w.lookup(nodes[0])
		var over atomic.Bool
		var callers sync.WaitGroup
		for i := range 24 {
			callers.Go(func() {
				key, want := fmt.Sprint(i), []int(nil)
				for id := 1; !over.Load(); id++ {
					began := time.Now()
					want = append(want, id)
					if i%2 == 0 || id%5 == 0 {
						assert.Equal(w, id, w.add(proxy, key, id))
					} else {
						assert.NoError(w, add.Send(w.Context(), dispatch.Key(proxy, key), entry{ID: id}))
					}
					assert.Less(w, time.Since(began), 100*time.Millisecond)
					time.Sleep(5 * time.Millisecond)
				}
				assert.Equal(w, want, w.read(proxy, key).Entries)
			})
		}
		for _, n := range nodes {
			time.Sleep(100 * time.Millisecond)
			began := time.Now()
			assert.NoError(w, n.sys.Shutdown(w.Context()))
			assert.Less(w, time.Since(began), 500*time.Millisecond)
			w.join()
			time.Sleep(400 * time.Millisecond)
		}
		over.Store(true)
		callers.Wait()
	})
}

func TestKeysReturnSoonAfterACrashOrAFreeze(t *testing.T) {
	for name, limit := range map[string]time.Duration{"crash": 100 * time.Millisecond, "freeze": 2 * time.Second} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				nodes := w.start(3)
				victim := nodes[0]
				proxy, links := w.lookup(victim)
				key := w.keyAt(victim, "")
				w.add(proxy, key, 1)
				began := time.Now()
				if name == "crash" {
					w.kill(victim)
				} else {
					victim.isolate()
					links.set(victim.address, requestsLost)
				}
				assert.Equal(w, []int{1}, w.read(proxy, key).Entries)
				assert.Less(w, time.Since(began), limit)
			})
		})
	}
}

func TestADeposedOwnerAnswersNothingAndJoinsAgain(t *testing.T) {
	inWorld(t, func(w *world) {
		nodes := w.start(2)
		key, old := w.keyAt(nodes[0], ""), w.direct(nodes[0])
		w.add(old, key, 1)
		id := w.report(nodes[0]).Node
		nodes[0].isolate()
		time.Sleep(2 * time.Second)
		w.add(nodes[1].service, key, 2)

		reading := async(func() (int, error) { return count.Call(w.Context(), dispatch.Key(old, key), struct{}{}) })
		writing := async(func() (int, error) { return add.Call(w.Context(), dispatch.Key(old, key), entry{ID: 3}) })
		time.Sleep(time.Second)
		nodes[0].heal()
		assert.Equal(w, dispatch.Unknown, dispatch.OutcomeOf(<-reading))
		assert.Equal(w, dispatch.Unknown, dispatch.OutcomeOf(<-writing))

		time.Sleep(10 * time.Second)
		report := w.report(nodes[0])
		assert.NotEqual(w, id, report.Node)
		assert.Positive(w, report.Owned)
		assert.Equal(w, []int{1, 2}, w.read(nodes[0].service, key).Entries)
	})
}

func TestNobodyIsEvictedWhileTheStoreIsDown(t *testing.T) {
	inWorld(t, func(w *world) {
		nodes := w.start(2)
		before := w.report(nodes[0])
		nodes[0].store.set(storeFails)
		nodes[1].store.set(storeFails)
		time.Sleep(time.Minute)
		nodes[0].heal()
		nodes[1].heal()
		time.Sleep(5 * time.Second)
		after := w.report(nodes[0])
		assert.Equal(w, before.Nodes, after.Nodes)
		assert.Equal(w, before.Moves, after.Moves)
		assert.Positive(w, after.FailedCommits)
	})
}

func TestNodesThatRefuseEachOthersConnectionsDoNotKeepEvictingEachOther(t *testing.T) {
	inWorld(t, func(w *world) {
		nodes := []*node{w.prepare(), w.prepare()}
		for _, n := range nodes {
			n.links.set("", refused)
			require.NoError(w, cluster.Join(w.Context(), n.sys, n.service, n.address))
		}
		time.Sleep(5 * time.Second)
		ids := []string{w.report(nodes[0]).Node, w.report(nodes[1]).Node}
		time.Sleep(time.Minute)
		for i, n := range nodes {
			report := w.report(n)
			assert.Equal(w, ids[i], report.Node)
			assert.Positive(w, report.Owned)
		}
	})
}

func TestANodeCannotJoinWithTheAddressOfOneThatIsRunning(t *testing.T) {
	inWorld(t, func(w *world) {
		first, second := w.join(), w.prepare()
		id := w.report(first).Node
		err := cluster.Join(w.Context(), second.sys, second.service, first.address)
		require.ErrorContains(w, err, "another running node has the address")
		require.ErrorContains(w, err, first.address)

		time.Sleep(time.Minute)
		assert.Equal(w, id, w.report(first).Node)
	})
}

func TestAnAtMostOnceCallChangesStateOnceAcrossOwners(t *testing.T) {
	for name, fault := range map[string]storeFault{"its commit landed": acksAreHeld, "it did not": storeHangs} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				nodes := w.start(2)
				proxy, _ := w.lookup(nodes[1])
				key := w.keyAt(nodes[0], "")
				w.add(proxy, key, 1)
				nodes[0].store.set(fault)
				n, err := addOnce.Call(w.Context(), dispatch.Key(proxy, key), entry{ID: 2})
				require.NoError(w, err)
				assert.Equal(w, 2, n)
				assert.Equal(w, []int{1, 2}, w.read(proxy, key).Entries)
			})
		})
	}
}

func TestARepeatWhoseReceiptWasDroppedStaysUnknown(t *testing.T) {
	inWorld(t, func(w *world) {
		nodes := w.start(2)
		proxy, links := w.lookup(nodes[1])
		key := w.keyAt(nodes[0], "")
		w.add(proxy, key, 1)
		links.set(nodes[0].address, repliesLost)
		first := async(func() (int, error) { return addOnce.Call(w.Context(), dispatch.Key(proxy, key), entry{ID: 2}) })
		time.Sleep(10 * time.Millisecond)
		for range 200 { // callers that never acknowledge
			other, _ := w.lookup(nodes[0])
			_, err := addOnce.Call(w.Context(), dispatch.Key(other, key), entry{})
			require.NoError(w, err)
			require.NoError(w, other.Stop(w.Context()))
		}
		w.kill(nodes[0])
		err := <-first
		assert.ErrorContains(w, err, "no record of its result")
		assert.Equal(w, dispatch.Unknown, dispatch.OutcomeOf(err))
		assert.Len(w, w.read(proxy, key).Entries, 202)
		assert.Less(w, len(w.store.under("Ledgers/key/")[0].Value), 20<<10)
	})
}

func TestAcknowledgedReceiptsGo(t *testing.T) {
	inWorld(t, func(w *world) {
		n := w.join()
		for range 100 {
			_, err := addOnce.Call(w.Context(), dispatch.Key(n.service, "jack"), entry{})
			require.NoError(w, err)
		}
		assert.Less(w, len(w.store.under("Ledgers/key/")[0].Value), 300)
	})
}

func TestAHandlerThatOutlastsTheDrainIsUnknownAndChangesNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		w.config.Spec.StopTimeout = 2 * time.Second
		slow := func(d time.Duration) step {
			return func(_ context.Context, _ *node, _ *dispatch.Instance, l *ledger) error {
				l.Entries = append(l.Entries, 1)
				time.Sleep(d)
				return nil
			}
		}
		w.scripts(map[string]step{"slow": slow(1500 * time.Millisecond), "too slow": slow(3 * time.Second)})
		nodes := w.start(2)
		a, b := w.keyAt(nodes[0], "a"), w.keyAt(nodes[0], "b")
		inTime := async(func() (int, error) { return 0, w.run(nodes[1].service, a, "slow") })
		tooLate := async(func() (int, error) { return 0, w.run(nodes[1].service, b, "too slow") })
		time.Sleep(10 * time.Millisecond)
		require.NoError(w, nodes[0].sys.Shutdown(w.Context()))
		assert.NoError(w, <-inTime)
		assert.Equal(w, dispatch.Unknown, dispatch.OutcomeOf(<-tooLate))
		assert.Len(w, w.read(nodes[1].service, a).Entries, 1)
		assert.Empty(w, w.read(nodes[1].service, b).Entries)
	})
}

func TestKeysCallKeysAndCyclesAreRefusedAtOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		relay := dispatch.NewMethod[[]string, struct{}](ledgers, "relay")
		w.more = []dispatch.Declaration{relay}
		refusals := make(chan error, 100)
		w.extra = func(n *node, _ *dispatch.Instance, l *ledger) dispatch.Routes {
			return dispatch.Routes{relay.Handle(func(ctx context.Context, path []string) (_ struct{}, err error) {
				l.Entries = append(l.Entries, len(path))
				if len(path) > 0 {
					_, err = relay.Call(ctx, dispatch.Key(n.service, path[0]), path[1:])
				}
				if dispatch.OutcomeOf(err) == dispatch.NotRun {
					refusals <- err
				}
				return struct{}{}, err
			})}
		}
		nodes := w.start(2)
		a, b := w.keyAt(nodes[0], "a"), w.keyAt(nodes[1], "b")
		call := func(path ...string) error {
			_, err := relay.Call(w.Context(), dispatch.Key(nodes[1].service, a), path)
			return err
		}
		require.NoError(w, call(b, "c"))
		assert.Equal(w, []int{1}, w.read(nodes[0].service, b).Entries)

		began := time.Now()
		for _, cycle := range [][]string{{a}, {b, a}, {b, "c", b}} {
			assert.Error(w, call(cycle...))
			assert.ErrorIs(w, <-refusals, actor.ErrSelf)
		}
		assert.Less(w, time.Since(began), 100*time.Millisecond)

		var long []string
		for i := range 17 {
			long = append(long, fmt.Sprint(i))
		}
		assert.NoError(w, call(long[:16]...))
		assert.ErrorContains(w, call(long...), "more than 16 keys")
	})
}

func TestADrainDoesNotBlockTheCallsThatItWaitsFor(t *testing.T) {
	inWorld(t, func(w *world) {
		visitAll := func(ctx context.Context, n *node) error {
			time.Sleep(100 * time.Millisecond)
			for i := range 1500 { // some share the caller's shard
				if _, err := count.Call(ctx, dispatch.Key(n.service, fmt.Sprint(i)), struct{}{}); err != nil {
					return err
				}
			}
			return nil
		}
		visit := dispatch.NewMethod[bool, struct{}](ledgers, "visit")
		w.more, w.config.Spec.StopTimeout = []dispatch.Declaration{visit}, time.Minute
		w.extra = func(n *node, in *dispatch.Instance, _ *ledger) dispatch.Routes {
			return dispatch.Routes{visit.HandleLater(func(ctx context.Context, inTask bool, reply actor.Reply[struct{}]) {
				answer := func(_ context.Context, _ struct{}, err error) error {
					if err != nil {
						reply.Fail(err)
					}
					reply.Send(struct{}{})
					return nil
				}
				if inTask {
					actor.Go(in.Scope, func(ctx context.Context) (struct{}, error) { return struct{}{}, visitAll(ctx, n) }, answer)
				} else {
					_ = answer(ctx, struct{}{}, visitAll(ctx, n))
				}
			})}
		}
		nodes := w.start(2)
		var results []<-chan error
		for _, inTask := range []bool{false, true} {
			key := dispatch.Key(nodes[1].service, w.keyAt(nodes[0], fmt.Sprint(inTask)))
			results = append(results, async(func() (struct{}, error) { return visit.Call(w.Context(), key, inTask) }))
		}
		time.Sleep(10 * time.Millisecond)
		require.NoError(w, nodes[0].sys.Shutdown(w.Context()))
		assert.NoError(w, <-results[0])
		assert.NoError(w, <-results[1])
	})
}

func TestANodeWithoutAnAddressMustBeAlone(t *testing.T) {
	inWorld(t, func(w *world) {
		first, second := w.prepare(), w.prepare()
		require.NoError(w, cluster.Join(w.Context(), first.sys, first.service, ""))
		w.add(first.service, "jack", 1)
		assert.ErrorContains(w, cluster.Join(w.Context(), second.sys, second.service, ""), "must be the only one")
		assert.ErrorContains(w, cluster.Join(w.Context(), second.sys, second.service, second.address), "must be the only one")

		w.kill(first)
		require.NoError(w, cluster.Join(w.Context(), second.sys, second.service, ""))
		for id := 2; id <= 50; id++ {
			require.NoError(w, add.Send(w.Context(), dispatch.Key(second.service, "jack"), entry{ID: id}))
		}
		require.NoError(w, second.sys.Shutdown(w.Context()))
		assert.Len(w, w.read(w.join().service, "jack").Entries, 50, "a shutdown delivers the queued sends")
	})
}

func TestShardsStayWithNodesThatCanReadThem(t *testing.T) {
	inWorld(t, func(w *world) {
		old := w.start(1)[0]
		w.config.Version = 2
		upgraded := w.start(1)[0]
		key, owned := w.keyAt(upgraded, ""), w.report(upgraded).Owned
		w.add(old.service, key, 1)

		w.config.Version = 0
		w.start(2)
		assert.Equal(w, owned, w.report(upgraded).Owned)

		require.NoError(w, upgraded.sys.Shutdown(w.Context()))
		_, err := add.Call(w.Context(), dispatch.Key(old.service, key), entry{ID: 2})
		assert.ErrorContains(w, err, "has version 2")
		assert.Equal(w, dispatch.NotRun, dispatch.OutcomeOf(err))

		w.config.Version = 2
		w.start(1)
		assert.Equal(w, []int{1}, w.read(old.service, key).Entries)
	})
}

func TestALookupNeedsTheRegistryOnlyAtFirst(t *testing.T) {
	inWorld(t, func(w *world) {
		nodes, sys := w.start(2), newSystem(w)
		names, err := registry.Host(sys, registry.HostConfig{})
		require.NoError(w, err)
		cfg := registry.Config{Client: conn.ClientConfig{Dialer: w.network.Dial}}
		proxy, err := cluster.Lookup(sys, registry.At(names), "Ledgers", cfg)
		require.NoError(w, err)
		early := async(func() (int, error) { return add.Call(w.Context(), dispatch.Key(proxy, "jack"), entry{ID: 1}) })
		time.Sleep(5 * time.Second)
		_, err = registry.Bind(w.Context(), sys, registry.At(names), "Ledgers", nodes[0].address)
		require.NoError(w, err)
		assert.NoError(w, <-early)

		require.NoError(w, names.Stop(w.Context()))
		w.kill(nodes[0])
		assert.Equal(w, []int{1}, w.read(proxy, "jack").Entries)

		misnamed, err := cluster.Lookup(sys, registry.Fixed(nodes[1].address), "Legers", cfg)
		require.NoError(w, err)
		began := time.Now()
		_, err = count.Call(w.Context(), dispatch.Key(misnamed, "jack"), struct{}{})
		assert.ErrorIs(w, err, dispatch.UnknownService)
		assert.ErrorContains(w, err, "Ledgers")
		assert.Less(w, time.Since(began), time.Second)
	})
}

func TestALookupFollowsAClusterThatStartsAgainOnAnEmptyStore(t *testing.T) {
	inWorld(t, func(w *world) {
		nodes := w.start(2)
		proxy, _ := w.lookup(nodes...)
		w.add(proxy, "jack", 1)
		w.kill(nodes[0])
		w.kill(nodes[1])
		w.store, w.ports = newMemoryStore(), 0
		w.join()
		assert.Equal(w, 1, w.add(proxy, "jack", 1))
	})
}

func TestAProxysShutdownFinishesCallsAndDeliversSends(t *testing.T) {
	inWorld(t, func(w *world) {
		n := w.join()
		proxy, _ := w.lookup(n)
		w.add(proxy, "jill", 1)
		n.store.set(storeHangs)
		calling := async(func() (int, error) { return add.Call(w.Context(), dispatch.Key(proxy, "jill"), entry{ID: 2}) })
		time.AfterFunc(time.Second, n.heal)
		time.Sleep(time.Millisecond)
		for id := range 20 {
			require.NoError(w, add.Send(w.Context(), dispatch.Key(proxy, "jack"), entry{ID: id}))
		}
		require.NoError(w, proxy.Shutdown(w.Context()))
		assert.NoError(w, <-calling)
		assert.Len(w, w.read(n.service, "jack").Entries, 20)
	})
}

func TestNodesAndCallersPresentTheirCredentials(t *testing.T) {
	inWorld(t, func(w *world) {
		w.server.Authenticate = func(_ context.Context, _ dispatch.Peer, token string) (string, error) {
			if token != "secret" {
				return "", errRejected
			}
			return "jack", nil
		}
		w.config.Client.Token = func(context.Context) (string, error) { return "secret", nil }
		nodes := w.start(2)
		for i := range 20 {
			w.add(nodes[0].service, fmt.Sprint(i), 1)
		}
		stranger, _ := w.lookup(nodes...)
		began := time.Now()
		_, err := count.Call(w.Context(), dispatch.Key(stranger, "jack"), struct{}{})
		assert.ErrorIs(w, err, dispatch.Unauthenticated)
		assert.Less(w, time.Since(began), time.Second)
	})
}

func TestTwoServicesOfOneProtocolShareAStoreAndAServer(t *testing.T) {
	inWorld(t, func(w *world) {
		sys, address := newSystem(w), "127.0.0.1:7001"
		var services []*dispatch.Service
		for _, name := range []string{"blue", "green"} {
			service, err := cluster.Keyed(sys, cluster.Config{Store: w.store, Spec: dispatch.Spec{Name: name}}, ledgerRoutes, ledgerMethods...)
			require.NoError(w, err)
			services = append(services, service)
		}
		_, err := conn.Serve(sys, w.network.Listen(address), conn.ServerConfig{}, services...)
		require.NoError(w, err)
		for i, name := range []string{"blue", "green"} {
			require.NoError(w, cluster.Join(w.Context(), sys, services[i], address))
			proxy, err := cluster.Lookup(sys, registry.Fixed(address), name, registry.Config{Client: conn.ClientConfig{Dialer: w.network.Dial}})
			require.NoError(w, err)
			w.add(proxy, "jack", i)
			assert.Equal(w, []int{i}, w.read(services[i], "jack").Entries)
		}
	})
}
