package bolt_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/registry/cluster"
	"github.com/stagecoach/stagecoach/registry/cluster/bolt"
	"github.com/stagecoach/stagecoach/registry/cluster/storetest"
)

func open(t *testing.T, path string) *bolt.Store {
	store, err := bolt.Open(actortest.NewSystem(t), path)
	require.NoError(t, err)
	return store
}

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) cluster.Store { return open(t, filepath.Join(t.TempDir(), "db")) })
}

func TestAFileOpensOnceAtATimeAndKeepsItsRows(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "db")
	first := open(t, path)
	require.NoError(t, first.Commit(t.Context(), []cluster.Write{{Key: "a", Value: []byte("1")}}))
	_, err := bolt.Open(actortest.NewSystem(t), path)
	assert.ErrorContains(t, err, "is already open")

	require.NoError(t, first.Stop(t.Context()))
	values, err := open(t, path).Get(t.Context(), []string{"a"})
	require.NoError(t, err)
	assert.Equal(t, [][]byte{[]byte("1")}, values)
}

func TestAnotherKindOfFileIsRefusedAndKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "notes.txt")
	require.NoError(t, os.WriteFile(path, []byte("my notes"), 0o600))
	_, err := bolt.Open(actortest.NewSystem(t), path)
	assert.ErrorContains(t, err, path)
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, "my notes", string(text))
}
