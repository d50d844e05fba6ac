package actor_test

import (
	"context"
	"runtime"
	"testing"
	"weak"

	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/actor/actortest"
)

func TestManyDynamicChildrenStartAndStop(t *testing.T) {
	sys := actortest.NewSystem(t)
	sup, err := actor.Supervise(sys, actor.Spec{Children: actor.Policy{Strategy: actor.Dynamic}})
	require.NoError(t, err)
	handled := make(chan struct{}, manyChildren)
	for range manyChildren {
		child, err := actor.Spawn(sup, actor.Spec{Mailbox: 1, StopTimeout: -1}, runJobs)
		require.NoError(t, err)
		require.NoError(t, child.TrySend(with(func(self) { handled <- struct{}{} })))
	}
	require.Len(t, sys.Snapshot().Actors, manyChildren+2)
	require.NoError(t, sup.Shutdown(t.Context()))
	require.Len(t, handled, manyChildren)
	require.Len(t, sys.Snapshot().Actors, 1)
}

func TestKeptRefHoldsNoStateArgumentsOrMessages(t *testing.T) {
	type big [1 << 16]byte
	withFixture(t, func(fx *fixture) {
		var held recorder[weak.Pointer[big]]
		track := func() *big {
			b := new(big)
			held.add(weak.Make(b))
			return b
		}
		argument := track()
		a, err := actor.Spawn(fx.sys, actor.Spec{}, func(c self) (actor.Receive[job], error) {
			state := track()
			c.Defer(func() { state[0] = argument[0] })
			c.Every(1e12, func(context.Context) error { state[0]++; return nil })
			return runJobs(c)
		})
		fx.NoError(err)
		message := track()
		fx.send(a, crash, untilStop, with(func(self) { message[0]++ }))
		fx.NoError(a.Stop(fx.ctx))
		fx.Equal(1, fx.deadLetters())
		fx.events.take()

		runtime.GC()
		runtime.GC()
		for i, p := range held.take() {
			fx.True(p.Value() == nil, "allocation %d is still held", i)
		}
		runtime.KeepAlive(a)
	})
}
