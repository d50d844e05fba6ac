//go:build unix

package postgres_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/internal/pgtest"
	"github.com/stagecoach/stagecoach/registry/cluster"
	"github.com/stagecoach/stagecoach/registry/cluster/postgres"
	"github.com/stagecoach/stagecoach/registry/cluster/storetest"
)

func TestOnARealServer(t *testing.T) {
	server := pgtest.Start(t)
	open := func(t *testing.T) cluster.Store {
		url, err := server.NewSchema()
		require.NoError(t, err)
		store, err := postgres.Open(actortest.NewSystem(t), url)
		require.NoError(t, err)
		return store
	}

	t.Run("Conformance", func(t *testing.T) { storetest.Run(t, open) })

	t.Run("NodesThatStartTogetherShareOneTable", func(t *testing.T) {
		url, err := server.NewSchema()
		require.NoError(t, err)
		sys := actortest.NewSystem(t)
		results := make(chan error)
		for range 8 {
			go func() {
				_, err := postgres.Open(sys, url)
				results <- err
			}()
		}
		for range 8 {
			assert.NoError(t, <-results)
		}
	})

	t.Run("AStoreOutlastsACrashOfTheDatabase", func(t *testing.T) {
		store := open(t)
		require.NoError(t, store.Commit(t.Context(), []cluster.Write{{Key: "a", Value: []byte("1")}}))
		server.Crash()
		err := store.Commit(t.Context(), []cluster.Write{{Key: "a", Value: []byte("2")}})
		require.Error(t, err)
		assert.NotErrorIs(t, err, cluster.ErrConflict)

		require.NoError(t, server.Resume())
		assert.EventuallyWithT(t, func(c *assert.CollectT) {
			values, err := store.Get(t.Context(), []string{"a"})
			require.NoError(c, err)
			assert.Equal(c, [][]byte{[]byte("1")}, values)
		}, time.Minute, 10*time.Millisecond)
	})
}

func TestABadURLIsRefusedWithoutItsPassword(t *testing.T) {
	sys := actortest.NewSystem(t)
	_, err := postgres.Open(sys, "")
	assert.ErrorContains(t, err, "the URL is empty")
	_, err = postgres.Open(sys, "postgres://jack:secret@127.0.0.1:port/bank")
	require.Error(t, err)
	assert.NotContains(t, err.Error(), "secret")
}
