package dispatch_test

import (
	"context"
	"crypto/rand"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
	"github.com/stagecoach/stagecoach/internal/transport"
)

// BenchmarkManyConnections keeps a pool busy with 256 stand-ins for connections, each
// with one call in flight. In its CPU profile, the label "actor" tells the actors apart.
func BenchmarkManyConnections(b *testing.B) {
	const connections = 256
	pool, err := dispatch.Pool(actortest.NewSystem(b), dispatch.Spec{},
		labWork.Handle(func(_ context.Context, n int) (int, error) { return n, nil }))
	require.NoError(b, err)
	table, err := bridge.NewTable(pool)
	require.NoError(b, err)

	var callers sync.WaitGroup
	for range connections {
		callers.Go(func() {
			w := &wire{service: pool, endpoint: table.Endpoints()[0], completed: make(chan *transport.Request, 1)}
			w.session = bridge.NewSession(w, dispatch.Peer{}, rand.Text())
			call := codec.Frame{Kind: codec.Call, Timeout: time.Minute, Body: []byte{1}}
			for range b.N / connections {
				request := blankRequest()
				w.session.Prepare(request, w.endpoint, &call, 0, time.Now())
				w.submit(request)
				var reply codec.Frame
				(<-w.completed).Finish(&reply)
				if reply.Fault != nil {
					assert.Fail(b, reply.Fault.Message)
				}
			}
		})
	}
	callers.Wait()
}

// BenchmarkSends sends to a service actor in process, so that most sends are in a series.
func BenchmarkSends(b *testing.B) {
	s, err := dispatch.Spawn(actortest.NewSystem(b), dispatch.Spec{}, func(*dispatch.Instance) (dispatch.Routes, error) {
		return dispatch.Routes{labWork.Handle(echoInt)}, nil
	})
	require.NoError(b, err)
	ctx := context.Background()
	b.ReportAllocs()
	for n := range b.N {
		if err := labWork.Send(ctx, s, n); err != nil {
			require.NoError(b, err)
		}
	}
	_, err = labWork.Call(ctx, s, 0)
	require.NoError(b, err)
}
