package cluster_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry/cluster"
)

func TestTheLastNodeRunsTheSendsThatWaitForAKeyToLoad(t *testing.T) {
	inWorld(t, func(w *world) {
		const sends = 500
		w.extra = func(*node, *dispatch.Instance, *ledger) dispatch.Routes {
			time.Sleep(200 * time.Millisecond)
			return nil
		}
		n := w.join()
		client := w.plain(n)
		for id := range sends {
			require.NoError(w, add.Send(w.Context(), dispatch.Key(client, "jack"), entry{ID: id}))
		}
		time.Sleep(50 * time.Millisecond)
		require.NoError(w, n.sys.Shutdown(w.Context()))
		assert.Empty(w, w.store.under("Ledgers/node/"))

		entries := w.read(w.join().service, "jack").Entries
		assert.Equal(w, sends, len(entries))
		assert.IsIncreasing(w, entries)
	})
}

func TestTheLastNodeRunsTheSendsThatItsSendsLeadTo(t *testing.T) {
	inWorld(t, func(w *world) {
		const rounds = 100
		w.scripts(map[string]step{"again": func(ctx context.Context, n *node, _ *dispatch.Instance, l *ledger) error {
			time.Sleep(100 * time.Millisecond) // so that the chain outlasts StopTimeout
			l.Entries = append(l.Entries, 0)
			if len(l.Entries) == rounds {
				return nil
			}
			return script.Send(ctx, dispatch.Key(n.service, "jack"), "again")
		}})
		n := w.join()
		require.NoError(w, script.Send(w.Context(), dispatch.Key(n.service, "jack"), "again"))
		require.NoError(w, n.sys.Shutdown(w.Context()))
		assert.Equal(w, rounds, len(w.read(w.join().service, "jack").Entries))
	})
}

func TestNoSenderStreamOrProxyHoldsUpTheLastNode(t *testing.T) {
	inWorld(t, func(w *world) {
		w.offerStreams()
		n := w.join()
		proxy, _ := w.lookup(n)
		items, err := follow.Open(w.Context(), dispatch.Key(proxy, "jill"), struct{}{})
		require.NoError(w, err)
		accepted := make(chan int, 1)
		go func() {
			id := 0
			for add.Send(w.Context(), dispatch.Key(n.service, "jack"), entry{ID: id}) == nil {
				id++
				time.Sleep(500 * time.Microsecond)
			}
			accepted <- id
		}()
		time.Sleep(20 * time.Millisecond)
		began := time.Now()
		require.NoError(w, n.sys.Shutdown(w.Context()))
		assert.Less(w, time.Since(began), 500*time.Millisecond)
		_, err = items.Recv(w.Context())
		assert.ErrorIs(w, err, dispatch.Unavailable)
		assert.Equal(w, <-accepted, len(w.read(w.join().service, "jack").Entries))
	})
}

func TestACallThatIsNeverAnsweredHoldsUpTheLastNodeOnlyForItsStopTimeout(t *testing.T) {
	inWorld(t, func(w *world) {
		w.more = []dispatch.Declaration{plainLater}
		w.extra = func(*node, *dispatch.Instance, *ledger) dispatch.Routes {
			return dispatch.Routes{plainLater.HandleLater(func(context.Context, int, actor.Reply[int]) {})}
		}
		n := w.join()
		key := dispatch.Key(w.plain(n), "jack")
		poll := async(func() (int, error) { return plainLater.Call(w.Context(), key, 0) })
		time.Sleep(time.Second)
		began := time.Now()
		require.NoError(w, n.sys.Shutdown(w.Context()))
		assert.Less(w, time.Since(began), 6*time.Second)
		assert.Equal(w, dispatch.Unknown, dispatch.OutcomeOf(<-poll))
	})
}

func TestALastNodeWithAParentOfItsOwnLeavesWithItAndCanJoinAgain(t *testing.T) {
	inWorld(t, func(w *world) {
		n := w.prepare()
		for id := range 2 {
			parent, err := actor.Supervise(n.sys, actor.Spec{})
			require.NoError(w, err)
			require.NoError(w, cluster.Join(w.Context(), parent, n.service, n.address))
			assert.Equal(w, id+1, w.add(n.service, "jack", id))
			require.NoError(w, parent.Shutdown(w.Context()))
			assert.Empty(w, w.store.under("Ledgers/node/"))
		}
	})
}

func TestTheLastNodeRunsItsSendsWhenItsServiceHasASupervisorOfItsOwn(t *testing.T) {
	inWorld(t, func(w *world) {
		const hops = 100
		w.offerRelay()
		n := &node{sys: newSystem(w)}
		parent, err := actor.Supervise(n.sys, actor.Spec{})
		require.NoError(w, err)
		n.service, err = cluster.Keyed(parent, cluster.Config{Store: &faultyStore{Store: w.store, latency: time.Millisecond}},
			func(in *dispatch.Instance, l *ledger) (dispatch.Routes, error) { return w.extra(n, in, l), nil }, relay)
		require.NoError(w, err)
		require.NoError(w, cluster.Join(w.Context(), n.sys, n.service, ""))
		require.NoError(w, relay.Send(w.Context(), dispatch.Key(n.service, relayKey(hops)), hops))

		require.NoError(w, n.sys.Shutdown(w.Context()))
		assert.Zero(w, n.sys.Snapshot().DeadLetters)
		assert.Equal(w, hops, w.relayed())
	})
}

// keepSending sends to the keys in turn until a send is refused, and then reports how many were not.
func (w *world) keepSending(target dispatch.Target, keys ...string) <-chan int {
	return repeatUntilItFails(time.Millisecond, func(id int) error {
		return add.Send(w.Context(), dispatch.Key(target, keys[id%len(keys)]), entry{ID: id})
	})
}

// repeatUntilItFails reports how often f succeeded.
func repeatUntilItFails(pause time.Duration, f func(round int) error) <-chan int {
	succeeded := make(chan int, 1)
	go func() {
		round := 0
		for f(round) == nil {
			round++
			time.Sleep(pause)
		}
		succeeded <- round
	}()
	return succeeded
}

// shutDownTogether fails the test unless all have ended well within a few seconds.
func (w *world) shutDownTogether(members ...actor.Handle) {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.Context(), 5*time.Second)
	defer cancel()
	var results []<-chan error
	for _, member := range members {
		results = append(results, async(func() (any, error) { return nil, member.Shutdown(ctx) }))
	}
	for _, result := range results {
		assert.NoError(w, <-result)
	}
}

func TestAServiceThatShutsDownAloneRunsTheSendsThatItAccepted(t *testing.T) {
	inWorld(t, func(w *world) {
		w.extra = func(*node, *dispatch.Instance, *ledger) dispatch.Routes {
			time.Sleep(200 * time.Millisecond)
			return nil
		}
		n := w.join()
		accepted := w.keepSending(n.service, "jill")
		client := w.plain(n)
		const remote = 100
		for id := range remote {
			require.NoError(w, add.Send(w.Context(), dispatch.Key(client, "jack"), entry{ID: id}))
		}
		time.Sleep(50 * time.Millisecond)
		w.shutDownTogether(n.service.Handle)

		next := w.join().service
		assert.Equal(w, remote, len(w.read(next, "jack").Entries))
		assert.Equal(w, <-accepted, len(w.read(next, "jill").Entries))
		assert.Zero(w, n.sys.Snapshot().DeadLetters)
	})
}

func TestAClientThatKeepsSendingDoesNotHoldUpAService(t *testing.T) {
	inWorld(t, func(w *world) {
		n := w.prepare()
		n.store.latency = 10 * time.Millisecond // so that some send is always waiting
		require.NoError(w, cluster.Join(w.Context(), n.sys, n.service, n.address))
		client := w.plain(n)
		accepted := w.keepSending(client, "jack")
		time.Sleep(50*time.Millisecond + time.Microsecond) // between two sends
		w.shutDownTogether(n.service.Handle)
		assert.Zero(w, n.sys.Snapshot().DeadLetters)
		require.NoError(w, client.Stop(w.Context()))
		<-accepted
	})
}

func TestAServiceAndThenItsSystemShutDownDuringAChainOfSends(t *testing.T) {
	inWorld(t, func(w *world) {
		const rounds = 100
		w.scripts(map[string]step{"again": func(ctx context.Context, n *node, _ *dispatch.Instance, l *ledger) error {
			l.Entries = append(l.Entries, 0)
			if len(l.Entries) == rounds {
				return nil
			}
			return script.Send(ctx, dispatch.Key(n.service, "jack"), "again")
		}})
		n := w.join()
		require.NoError(w, script.Send(w.Context(), dispatch.Key(n.service, "jack"), "again"))
		alone := async(func() (any, error) { return nil, n.service.Shutdown(w.Context()) })
		time.Sleep(10 * time.Millisecond)
		w.shutDownTogether(n.sys.Handle)
		assert.NoError(w, <-alone)
		assert.Equal(w, rounds, len(w.read(w.join().service, "jack").Entries))
	})
}

func TestServicesThatShutDownTogetherRunEachOthersSends(t *testing.T) {
	inWorld(t, func(w *world) {
		nodes := w.start(2)
		keys := []string{w.keyAt(nodes[0], "a"), w.keyAt(nodes[1], "b")}
		first, second := w.keepSending(nodes[0].service, keys...), w.keepSending(nodes[1].service, keys...)
		time.Sleep(50 * time.Millisecond)
		w.shutDownTogether(nodes[0].service.Handle, nodes[1].service.Handle)
		next := w.join().service
		assert.Equal(w, <-first+<-second, len(w.read(next, keys[0]).Entries)+len(w.read(next, keys[1]).Entries))
	})
}

func TestNodesThatShutDownTogetherDoNotWaitForEachOther(t *testing.T) {
	inWorld(t, func(w *world) {
		nodes := w.start(2)
		keys := []string{w.keyAt(nodes[0], "a"), w.keyAt(nodes[1], "b")}
		for _, n := range nodes {
			time.AfterFunc(time.Microsecond, func() { w.keepSending(n.service, keys...) })
		}
		w.shutDownTogether(nodes[0].sys.Handle, nodes[1].sys.Handle)
		time.Sleep(time.Second) // for the senders to end
		assert.Empty(w, w.store.under("Ledgers/node/"))
	})
}

func TestANewNodeDoesNotEvictOneThatIsRunningItsLastSends(t *testing.T) {
	for _, sameAddress := range []bool{false, true} {
		inWorld(t, func(w *world) {
			const sends = 100
			w.scripts(map[string]step{"slow": func(_ context.Context, _ *node, _ *dispatch.Instance, l *ledger) error {
				time.Sleep(20 * time.Millisecond)
				l.Entries = append(l.Entries, 0)
				return nil
			}})
			routes := w.extra
			w.extra = func(n *node, in *dispatch.Instance, l *ledger) dispatch.Routes {
				time.Sleep(50 * time.Millisecond) // so that the sends outlast the hand-over
				return routes(n, in, l)
			}
			old := w.join()
			client := w.plain(old)
			for range sends {
				require.NoError(w, script.Send(w.Context(), dispatch.Key(client, "jack"), "slow"))
			}
			time.Sleep(10 * time.Millisecond)
			ended := async(func() (any, error) { return nil, old.sys.Shutdown(w.Context()) })
			time.Sleep(100 * time.Millisecond)
			if sameAddress {
				w.ports--
			}
			next := w.join()
			require.NoError(w, <-ended)
			assert.Equal(w, sends, len(w.read(next.service, "jack").Entries))
		})
	}
}

// offerTell has the script "tell" send "slow" to another key. That adds an entry in 100 ms.
func (w *world) offerTell() {
	w.scripts(map[string]step{
		"tell": func(ctx context.Context, n *node, in *dispatch.Instance, _ *ledger) error {
			time.Sleep(10 * time.Millisecond)
			return script.Send(ctx, dispatch.Key(n.service, "told by "+in.Key()), "slow")
		},
		"slow": func(_ context.Context, _ *node, _ *dispatch.Instance, l *ledger) error {
			time.Sleep(100 * time.Millisecond)
			l.Entries = append(l.Entries, 0)
			return nil
		},
	})
}

func TestCallsThatKeepSendsQueuedDoNotHoldUpAShutdown(t *testing.T) {
	for name, c := range map[string]struct {
		nodes int
		part  func(*node) actor.Handle
	}{
		"the last node":          {1, func(n *node) actor.Handle { return n.sys.Handle }},
		"the last service":       {1, func(n *node) actor.Handle { return n.service.Handle }},
		"a service with an heir": {2, func(n *node) actor.Handle { return n.service.Handle }},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.offerTell()
				nodes := w.start(c.nodes)
				n, keys := nodes[0], []string{w.keyAt(nodes[0], "a"), w.keyAt(nodes[0], "b")}
				told := map[string]<-chan int{}
				for _, key := range keys {
					told[key] = repeatUntilItFails(120*time.Millisecond, func(int) error { return w.run(n.service, key, "tell") })
					time.Sleep(65 * time.Millisecond) // so that the keys' sends overlap
				}
				ctx, cancel := context.WithTimeout(w.Context(), 10*time.Second)
				defer cancel()
				assert.NoError(w, c.part(n).Shutdown(ctx))

				next := w.join().service
				time.Sleep(time.Second)
				for key, count := range told {
					assert.Equal(w, <-count, len(w.read(next, "told by "+key).Entries))
				}
			})
		})
	}
}

func TestARunningCallMayStillSendWhenItsServiceShutsDownBesideAnother(t *testing.T) {
	inWorld(t, func(w *world) {
		w.offerTell()
		nodes := w.start(2)
		key := w.keyAt(nodes[0], "a")
		told := async(func() (any, error) { return nil, w.run(nodes[1].service, key, "tell") })
		time.Sleep(5 * time.Millisecond)
		w.shutDownTogether(nodes[0].service.Handle)
		require.NoError(w, <-told)
		time.Sleep(time.Second)
		assert.Len(w, w.read(nodes[1].service, "told by "+key).Entries, 1)
	})
}

func TestALeavingNodesSendsSurviveACutLinkToItsOnlyPeer(t *testing.T) {
	inWorld(t, func(w *world) {
		w.scripts(map[string]step{"slow": func(_ context.Context, _ *node, _ *dispatch.Instance, l *ledger) error {
			time.Sleep(100 * time.Millisecond)
			l.Entries = append(l.Entries, 0)
			return nil
		}})
		nodes := w.start(2)
		leaving, key := nodes[0], w.keyAt(nodes[1], "key")
		ended := async(func() (any, error) { return nil, leaving.sys.Shutdown(w.Context()) })
		time.Sleep(time.Millisecond) // so that it has begun to leave before the sends
		const sends = 20
		for range sends {
			require.NoError(w, script.Send(w.Context(), dispatch.Key(leaving.service, key), "slow"))
			time.Sleep(time.Millisecond)
		}
		time.Sleep(500 * time.Millisecond)
		leaving.links.set("", refused)
		time.Sleep(200 * time.Millisecond)
		leaving.links.set("", linkWorks)

		require.NoError(w, <-ended)
		assert.Len(w, w.read(nodes[1].service, key).Entries, sends)
		assert.EqualValues(w, 1, leaving.sys.Snapshot().DeadLetters, "the send that was running is in doubt")
	})
}
