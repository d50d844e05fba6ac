package cluster_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry/cluster"
)

// deploy runs a node whose state is a list of Item, for one call that appends an item.
// It returns the list.
func deploy[Item any](w *world, cfg cluster.Config, item Item) ([]Item, error) {
	type cart struct{ Items []Item }
	put := dispatch.NewMethod[Item, []Item](ledgers, "put")
	sys := newSystem(w)
	service, err := cluster.Keyed(sys, cfg, func(_ *dispatch.Instance, c *cart) (dispatch.Routes, error) {
		return dispatch.Routes{put.Handle(func(_ context.Context, item Item) ([]Item, error) {
			c.Items = append(c.Items, item)
			return c.Items, nil
		})}, nil
	}, put)
	require.NoError(w, err)
	require.NoError(w, cluster.Join(w.Context(), sys, service, ""))
	defer func() { require.NoError(w, sys.Shutdown(w.Context())) }()
	return put.Call(w.Context(), dispatch.Key(service, "jack"), item)
}

func TestOnlyAHigherVersionDropsAField(t *testing.T) {
	type narrow struct{ Name string }
	type wide struct{ Name, Note string }
	for _, encoding := range []codec.Codec{nil, codec.JSON} {
		inWorld(t, func(w *world) {
			cfg := cluster.Config{Store: w.store, Codec: encoding}
			_, err := deploy(w, cfg, narrow{"tea"})
			require.NoError(w, err)
			_, err = deploy(w, cfg, wide{"jam", "a gift"})
			require.NoError(w, err)

			_, err = deploy(w, cfg, narrow{"ham"})
			assert.ErrorContains(w, err, `at .Items[0]: the type has no field "Note"`)
			assert.ErrorContains(w, err, "raise Config.Version")
			assert.Equal(w, dispatch.NotRun, dispatch.OutcomeOf(err))
			kept, err := deploy(w, cfg, wide{Name: "egg"})
			require.NoError(w, err)
			assert.Equal(w, []wide{{"tea", ""}, {"jam", "a gift"}, {"egg", ""}}, kept)

			cfg.Version++
			migrated, err := deploy(w, cfg, narrow{"ham"})
			require.NoError(w, err)
			assert.Equal(w, []narrow{{"tea"}, {"jam"}, {"egg"}, {"ham"}}, migrated)
		})
	}
}
