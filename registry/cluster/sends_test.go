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
	"github.com/stagecoach/stagecoach/registry"
	"github.com/stagecoach/stagecoach/registry/cluster"
)

func TestAShutdownHasTimeForABurstOfSendsToOneKey(t *testing.T) {
	inWorld(t, func(w *world) {
		const sends = 800
		n := w.prepare()
		n.store.latency = 50 * time.Millisecond
		require.NoError(w, cluster.Join(w.Context(), n.sys, n.service, n.address))
		proxy, _ := w.lookup(n)
		for id := range sends {
			require.NoError(w, add.Send(w.Context(), dispatch.Key(proxy, "jack"), entry{ID: id}))
		}
		assert.NoError(w, proxy.Shutdown(w.Context()))
		entries := w.read(n.service, "jack").Entries
		assert.Equal(w, sends, len(entries))
		assert.IsIncreasing(w, entries)
	})
}

func TestOfTheSendsThatAStoppedProxyLeavesOnlyTheFirstMayHaveRun(t *testing.T) {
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
