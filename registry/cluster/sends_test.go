package cluster_test

import (
	"context"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/chans"
	"github.com/stagecoach/stagecoach/registry"
	"github.com/stagecoach/stagecoach/registry/cluster"
)

func TestAShutdownHasTimeForABurstOfSendsToOneKey(t *testing.T) {
	inWorld(t, func(w *world) {
		const sends = 800
		w.offerPuts(func(*node, int) {})
		n := w.prepare()
		n.store.latency = 50 * time.Millisecond
		require.NoError(w, cluster.Join(w.Context(), n.sys, n.service, n.address))
		proxy, _ := w.lookup(n)
		for id := range sends {
			require.NoError(w, put.Send(w.Context(), dispatch.Key(proxy, "jack"), id))
		}
		assert.NoError(w, proxy.Shutdown(w.Context()))
		entries := w.read(n.service, "jack").Entries
		assert.Equal(w, sends, len(entries))
		assert.IsIncreasing(w, entries)
	})
}

func TestOfTheSendsThatAStoppedProxyLeavesOnlyThoseOnTheirWayMayHaveRun(t *testing.T) {
	inWorld(t, func(w *world) {
		n := w.join()
		outcomes := make(chan dispatch.Outcome, 8)
		sys := actor.NewSystem(actor.Config{Logger: new(zerolog.Nop()), Observe: func(e actor.Event) {
			if e.Kind == actor.DeadLetter {
				outcomes <- dispatch.OutcomeOf(e.Err)
			}
		}})
		defer func() { assert.NoError(w, sys.Stop(context.Background())) }()
		proxy, err := cluster.Lookup(sys, registry.Fixed(n.address), "Ledgers", registry.Config{Client: conn.ClientConfig{Dialer: w.network.Dial}})
		require.NoError(w, err)
		w.add(proxy, "jack", 0)

		n.store.set(storeFails)
		for id := 1; id <= 3; id++ {
			require.NoError(w, add.Send(w.Context(), dispatch.Key(proxy, "jack"), entry{ID: id}))
		}
		time.Sleep(100 * time.Millisecond)
		require.NoError(w, proxy.Stop(w.Context()))
		n.heal()
		assert.Equal(w, []int{0, 1}, w.read(n.service, "jack").Entries)
		require.Len(w, outcomes, 3)
		assert.Equal(w, []dispatch.Outcome{dispatch.Unknown, dispatch.NotRun, dispatch.NotRun}, []dispatch.Outcome{<-outcomes, <-outcomes, <-outcomes})
	})
}

func TestAPlainClientsSendsToOneKeyShareCommits(t *testing.T) {
	for dialled := range 2 {
		inWorld(t, func(w *world) {
			const sends = 640
			nodes := w.start(2)
			client, name := w.plain(nodes[dialled]), w.keyAt(nodes[1], "")
			before := nodes[1].store.commits.Load()
			for id := range sends {
				require.NoError(w, addOnce.Send(w.Context(), dispatch.Key(client, name), entry{ID: id}))
			}
			require.NoError(w, client.Shutdown(w.Context()))
			assert.Less(w, nodes[1].store.commits.Load()-before, int64(sends/10))
			w.kill(nodes[1])
			entries := w.read(nodes[0].service, name).Entries
			assert.Equal(w, sends, len(entries))
			assert.IsIncreasing(w, entries)
		})
	}
}

func TestASendThatWasAnsweredEarlyIsDurableOrADeadLetter(t *testing.T) {
	leave := func(w *world, n *node) {
		n.heal()
		require.NoError(w, n.sys.Shutdown(w.Context()))
	}
	for name, c := range map[string]struct {
		method dispatch.Method[entry, int]
		fault  func(*world, *node)
		loses  bool
	}{
		"crash":               {add, (*world).kill, true},
		"crash, at most once": {addOnce, (*world).kill, false},
		"leave":               {add, leave, false},
		"leave, at most once": {addOnce, leave, false},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				const sends, stallAt = 250, 30 // few enough that no Send waits
				var owner *node
				stalled := make(chan struct{})
				w.config.Spec.Interceptors = []dispatch.Interceptor{func(ctx context.Context, info dispatch.Info, next func(context.Context) error) error {
					if info.Headers["stall"] != "" && !chans.IsClosed(stalled) {
						owner.store.set(storeHangs)
						close(stalled)
					}
					time.Sleep(time.Millisecond) // so that a fault or a hand-over falls within a group
					return next(ctx)
				}}
				nodes := w.start(2)
				owner = nodes[1]
				name := w.keyAt(owner, "")
				for id := range sends {
					ctx := w.Context()
					if id == stallAt {
						ctx = dispatch.WithHeader(ctx, "stall", "now")
					}
					require.NoError(w, c.method.Send(ctx, dispatch.Key(nodes[0].service, name), entry{ID: id}))
				}
				<-stalled
				c.fault(w, owner)

				entries := w.read(nodes[0].service, name).Entries
				letters := int(nodes[0].sys.Snapshot().DeadLetters)
				assert.IsIncreasing(w, entries)
				assert.GreaterOrEqual(w, len(entries)+letters, sends)
				assert.LessOrEqual(w, letters, 64)
				assert.Equal(w, c.loses, letters > 0)
			})
		})
	}
}

func TestSendsThatFailHoldUpNoOthers(t *testing.T) {
	inWorld(t, func(w *world) {
		nodes := w.start(2)
		name := w.keyAt(nodes[1], "")
		var want []int
		for id := range 100 {
			method := addFail
			if id%7 > 0 {
				method, want = add, append(want, id)
			}
			require.NoError(w, method.Send(w.Context(), dispatch.Key(nodes[0].service, name), entry{ID: id}))
		}
		assert.Equal(w, want, w.read(nodes[0].service, name).Entries)
		assert.Zero(w, nodes[0].sys.Snapshot().DeadLetters)
	})
}
