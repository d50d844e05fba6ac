package scenario

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

var selfRelay = dispatch.NewMethod[int, int](dispatch.Protocol{Name: "Relay"}, "relay")

func TestHandlerThatSendsToItselfOverAFullWindowMakesProgress(t *testing.T) {
	kitBubble(t, func(k *kit) {
		client := k.client(conn.ClientConfig{})
		var passed []int
		k.actor(dispatch.Spec{}, selfRelay.Handle(func(ctx context.Context, n int) (int, error) {
			if n < 0 {
				k.locked(func() { passed = append(passed, -n) })
				return 0, nil
			}
			time.Sleep(time.Millisecond)
			assert.NoError(k, selfRelay.Send(ctx, client, -n))
			return 0, nil
		}))
		k.serve(conn.ServerConfig{Window: 16})
		ctx := k.within(time.Second)
		for n := 1; n <= 300; n++ {
			require.NoError(k, selfRelay.Send(ctx, client, n))
		}
		time.Sleep(time.Second)
		k.locked(func() {
			require.Len(k, passed, 300)
			require.IsIncreasing(k, passed)
		})
	})
}

func TestHandlerThatSendsToItselfWithoutEndIsRefused(t *testing.T) {
	kitBubble(t, func(k *kit) {
		client := k.client(conn.ClientConfig{})
		var sent, handled atomic.Int64
		refusal := make(chan error)
		k.actor(dispatch.Spec{}, selfRelay.Handle(func(ctx context.Context, n int) (_ int, err error) {
			if n == 0 {
				handled.Add(1)
				return 0, nil
			}
			for ; err == nil; sent.Add(1) {
				err = selfRelay.Send(ctx, client, 0)
			}
			refusal <- err
			return 0, nil
		}))
		k.serve(conn.ServerConfig{Window: 16})
		require.NoError(k, selfRelay.Send(k.Context(), client, 1))
		select {
		case err := <-refusal:
			k.failed(err, dispatch.DeadlineExceeded, dispatch.NotRun, "may be waiting for itself")
		case <-time.After(time.Minute):
			k.Error("the handler hangs")
			go func() { <-refusal }()
			return
		}
		require.NoError(k, client.Shutdown(k.Context()))
		require.Equal(k, sent.Load()-1, handled.Load())
	})
}
