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
