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
	inWorld(t, func(w *world) {
		var held tape[weak.Pointer[big]]
		track := func() *big {
			b := new(big)
			held.add(weak.Make(b))
			return b
		}
		argument := track()
		a, err := actor.Spawn(w.sys, actor.Spec{}, func(c self) (actor.Receive[job], error) {
			state := track()
			c.Defer(func() { state[0] = argument[0] })
			c.Every(1e12, func(context.Context) error { state[0]++; return nil })
			return runJobs(c)
		})
		w.NoError(err)
		message := track()
		w.send(a, crash, untilStop, with(func(self) { message[0]++ }))
		w.NoError(a.Stop(w.ctx))
		w.Equal(1, w.dead())
		w.events.take()

		runtime.GC()
		runtime.GC()
		for i, p := range held.take() {
			w.True(p.Value() == nil, "allocation %d is still held", i)
		}
		runtime.KeepAlive(a)
	})
}
