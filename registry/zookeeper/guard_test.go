package zookeeper_test

import (
	"context"
	"sync/atomic"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
	"github.com/stagecoach/stagecoach/registry/zookeeper"
)

func init() {
	type initFunc = func(*dispatch.Instance) (dispatch.Routes, error)
	singleServerTests["ServiceActorStartsEachTermAfresh"] = func(t *fixture) {
		t.checkFreshTerms(func(spec dispatch.Spec, init initFunc) dispatch.Target {
			return must(dispatch.Spawn(t.sys, spec, init))
		})
	}
	singleServerTests["KeyStartsEachTermAfresh"] = func(t *fixture) {
		t.checkFreshTerms(func(spec dispatch.Spec, init initFunc) dispatch.Target {
			return dispatch.Key(must(dispatch.Keyed(t.sys, spec, init, increment)), "k")
		})
	}
}

// checkFreshTerms runs an actor that loads a counter at its start and writes it through.
// Before each term, another owner seems to have added 100.
func (t *fixture) checkFreshTerms(start func(dispatch.Spec, func(*dispatch.Instance) (dispatch.Routes, error)) dispatch.Target) {
	var stored, running atomic.Int64
	election := must(zookeeper.Elect(t.sys, t.url+"/Counter", lasting))
	target := start(dispatch.Spec{Interceptors: []dispatch.Interceptor{election.Guard}}, func(in *dispatch.Instance) (dispatch.Routes, error) {
		assert.EqualValues(t, 1, running.Add(1), "the actor before it has cleaned up")
		in.Defer(func() { running.Add(-1) })
		cached, token := stored.Load(), int64(0)
		return dispatch.Routes{increment.Handle(func(ctx context.Context, by int) (int, error) {
			assert.Contains(t, []int64{0, zookeeper.Token(ctx)}, token, "one actor has served two terms")
			token = zookeeper.Token(ctx)
			cached += int64(by)
			stored.Store(cached)
			return int(cached), nil
		})}, nil
	})
	_, err := increment.Call(t.Context(), target, 1)
	require.ErrorIs(t, err, dispatch.Unavailable, "it stands by, with the state of this moment")

	require.NoError(t, election.Stand(t.Context(), "a:1", func(context.Context, int64) error {
		stored.Add(100)
		return nil
	}))
	reg := t.open(lasting)
	for term := 1; term <= 3; term++ {
		t.expectOwner(reg, "a:1")
		for range 9 { // the first of these meets the old actor
			require.NoError(t, increment.Send(t.Context(), target, 1))
		}
		got, err := increment.Call(t.Context(), target, 1)
		require.NoError(t, err)
		require.Equal(t, 110*term, got)
		require.NoError(t, reg.Unbind(t.Context(), "Counter"))
	}
}

func (t *fixture) expectOwner(reg registry.Registry, address string) {
	t.Helper()
	t.eventually(func(c *assert.CollectT) {
		all, _ := reg.List(t.Context())
		assert.Equal(c, []string{address}, all["Counter"])
	})
}
