package cluster_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry/cluster"
)

// These tests shut all the nodes of a cluster down at about the same time.

// relay adds an entry, and sends on to the next of some keys until no hops are left.
var relay = dispatch.NewMethod[int, int](ledgers, "relay")

const relayKeys = 10

func relayKey(hops int) string { return fmt.Sprint("key", hops%relayKeys) }

func (w *world) offerRelay() {
	w.more = []dispatch.Declaration{relay}
	w.extra = func(n *node, _ *dispatch.Instance, l *ledger) dispatch.Routes {
		return dispatch.Routes{relay.Handle(func(ctx context.Context, hops int) (int, error) {
			l.Entries = append(l.Entries, hops)
			if hops == 1 {
				return 0, nil
			}
			return 0, relay.Send(ctx, dispatch.Key(n.service, relayKey(hops-1)), hops-1)
		})}
	}
}

// shutDownAll gives each node a start of its own, and fails the test if any has a dead letter.
func (w *world) shutDownAll(dice *rand.Rand, nodes []*node) {
	var results []<-chan error
	for _, n := range nodes {
		delay := time.Duration(dice.IntN(3) * dice.IntN(40) * int(time.Millisecond))
		results = append(results, async(func() (any, error) {
			time.Sleep(delay)
			return nil, n.sys.Shutdown(w.Context())
		}))
	}
	for i, n := range nodes {
		require.NoError(w, <-results[i])
		assert.Zero(w, n.sys.Snapshot().DeadLetters)
	}
	assert.Empty(w, w.store.under("Ledgers/node/"))
}

func (w *world) relayed() (entries int) {
	next := w.join().service
	for i := range relayKeys {
		entries += len(w.read(next, relayKey(i)).Entries)
	}
	return entries
}

func TestNodesThatShutDownTogetherFinishTheirChainsOfSends(t *testing.T) {
	for seed := range uint64(8) {
		inWorld(t, func(w *world) {
			const hops = 100
			dice := rand.New(rand.NewPCG(seed, 0))
			w.offerRelay()
			nodes := w.start(2 + dice.IntN(3))
			for _, n := range nodes {
				require.NoError(w, relay.Send(w.Context(), dispatch.Key(n.service, relayKey(hops)), hops))
			}
			began := time.Now()
			w.shutDownAll(dice, nodes)
			assert.Less(w, time.Since(began), 3*time.Second, "seed %d", seed)
			assert.Equal(w, hops*len(nodes), w.relayed(), "seed %d", seed)
		})
	}
}

func TestNodesThatShutDownTogetherRunTheSendsOfThoseWhoKeepSending(t *testing.T) {
	for seed := range uint64(4) {
		inWorld(t, func(w *world) {
			var keys []string
			for i := range relayKeys {
				keys = append(keys, relayKey(i))
			}
			nodes := w.start(3)
			var senders []<-chan int
			for _, n := range nodes {
				senders = append(senders, w.keepSending(n.service, keys...))
			}
			time.Sleep(20 * time.Millisecond)
			w.shutDownAll(rand.New(rand.NewPCG(seed, 0)), nodes)
			accepted := 0
			for _, count := range senders {
				accepted += <-count
			}
			assert.Equal(w, accepted, w.relayed(), "seed %d", seed)
		})
	}
}

func TestTheLastNodeWaitsForASlowOneOnlyForItsStopTimeout(t *testing.T) {
	inWorld(t, func(w *world) {
		slow, last := w.prepare(), w.join()
		_, err := actor.Spawn(slow.sys, actor.Spec{}, func(c *actor.Context[int]) (actor.Receive[int], error) {
			c.OnShutdown(func(context.Context) error {
				time.Sleep(20 * time.Second)
				return actor.Done
			})
			return func(context.Context, int) error { return nil }, nil
		})
		require.NoError(w, err)
		require.NoError(w, cluster.Join(w.Context(), slow.sys, slow.service, slow.address))
		slowEnded := async(func() (any, error) { return nil, slow.sys.Shutdown(w.Context()) })
		time.Sleep(time.Second)

		began := time.Now()
		require.NoError(w, last.sys.Shutdown(w.Context()))
		assert.InDelta(w, 5.5, time.Since(began).Seconds(), 0.5)
		assert.NoError(w, <-slowEnded)
	})
}

func TestASlowHandOverDoesNotUseUpTheLastNodesWait(t *testing.T) {
	for range 4 { // the choice of the last node is random
		inWorld(t, func(w *world) {
			w.more = []dispatch.Declaration{plainLater}
			w.extra = func(*node, *dispatch.Instance, *ledger) dispatch.Routes {
				return dispatch.Routes{plainLater.HandleLater(func(context.Context, int, actor.Reply[int]) {})}
			}
			nodes := w.start(2)
			proxy, _ := w.lookup(nodes...)
			keys := []string{w.keyAt(nodes[0], "a"), w.keyAt(nodes[1], "b")}
			for _, key := range keys {
				async(func() (int, error) { return plainLater.Call(w.Context(), dispatch.Key(proxy, key), 0) })
			}
			time.Sleep(time.Second)

			var senders []<-chan int
			for _, n := range nodes {
				senders = append(senders, repeatUntilItFails(20*time.Millisecond, func(id int) error {
					return add.Send(w.Context(), dispatch.Key(n.service, keys[id%2]), entry{ID: id})
				}))
			}
			w.shutDownAll(rand.New(rand.NewPCG(0, 0)), nodes)
			accepted := <-senders[0] + <-senders[1]
			next := w.join().service
			assert.Equal(w, accepted, len(w.read(next, keys[0]).Entries)+len(w.read(next, keys[1]).Entries))
		})
	}
}

func TestAStoreThatIsDownDoesNotUseUpTheLastNodesWait(t *testing.T) {
	inWorld(t, func(w *world) {
		w.scripts(map[string]step{"slow": func(_ context.Context, _ *node, _ *dispatch.Instance, l *ledger) error {
			time.Sleep(100 * time.Millisecond)
			l.Entries = append(l.Entries, 0)
			return nil
		}})
		nodes := w.start(2)
		first, last := nodes[0], nodes[1]
		firstEnded := async(func() (any, error) { return nil, first.sys.Shutdown(w.Context()) })
		time.Sleep(time.Millisecond) // so that it has begun to leave before the sends
		const sends = 20
		for range sends {
			require.NoError(w, script.Send(w.Context(), dispatch.Key(first.service, "jack"), "slow"))
		}
		time.Sleep(500 * time.Millisecond)
		for _, n := range nodes {
			time.AfterFunc(100*time.Millisecond, func() { n.store.set(storeFails) })
			time.AfterFunc(12*time.Second, func() { n.store.set(storeWorks) })
		}

		require.NoError(w, last.sys.Shutdown(w.Context()))
		require.NoError(w, <-firstEnded)
		assert.Len(w, w.read(w.join().service, "jack").Entries, sends)
	})
}
