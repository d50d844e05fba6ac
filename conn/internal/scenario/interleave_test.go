package scenario

import (
	"context"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

// sluggish takes a millisecond over each write.
type sluggish struct{ net.Conn }

func (c sluggish) Write(p []byte) (int, error) {
	time.Sleep(time.Millisecond)
	return c.Conn.Write(p)
}

func TestLargeSendBetweenACallsChunksDoesNotWaitForThatCallsBytes(t *testing.T) {
	kitBubble(t, func(k *kit) {
		const size = 600 << 10 // the budget has room for one
		k.serve(conn.ServerConfig{Budget: 1 << 20})
		client := k.client(conn.ClientConfig{Dialer: k.wrapping(func(c net.Conn) net.Conn { return sluggish{c} })})
		k.works(client, 1)
		ctx := k.within(10 * time.Second)

		called := make(chan error, 1)
		go func() {
			_, err := kitEcho.Call(ctx, client, kitBytes(size))
			called <- err
		}()
		synctest.Wait()
		assert.NoError(k, kitLog.Send(ctx, client, kitEntry(7, size)))
		assert.NoError(k, <-called)
		synctest.Wait()
		k.locked(func() { assert.Equal(k, []int{7}, k.entries) })
	})
}

func TestCancellationReachesAnAtMostOnceCallOnAClosingConnection(t *testing.T) {
	kitBubble(t, func(k *kit) {
		wait := dispatch.NewMethod[int, int](dispatch.Protocol{Name: "Wait", Version: 1}, "wait", dispatch.AtMostOnce)
		ended := make(chan error, 1)
		k.pool(dispatch.Spec{}, wait.Handle(func(ctx context.Context, _ int) (int, error) {
			<-ctx.Done()
			ended <- ctx.Err()
			return 0, ctx.Err()
		}))
		k.serve(conn.ServerConfig{})
		client := k.client(conn.ClientConfig{})
		ctx, cancel := context.WithCancel(k.Context())
		time.AfterFunc(time.Second, func() { assert.NoError(k, client.Shutdown(k.Context())) })
		time.AfterFunc(2*time.Second, cancel)

		_, err := wait.Call(ctx, client, 0)
		require.ErrorIs(k, err, context.Canceled)
		require.ErrorIs(k, <-ended, context.Canceled)
		<-client.Done()
	})
}

func TestSendAsLargeAsTheBudgetDoesNotWaitForAnOpenStream(t *testing.T) {
	kitBubble(t, func(k *kit) {
		const budget = 1 << 20
		idle := dispatch.NewDuplex[int, int](dispatch.Protocol{Name: "Idle", Version: 1}, "idle")
		k.pool(dispatch.Spec{}, idle.Handle(func(ctx context.Context, _ *dispatch.Receiver[int], _ *dispatch.Sender[int]) error {
			<-ctx.Done()
			return nil
		}))
		server, client := k.serve(conn.ServerConfig{Budget: budget}), k.client(conn.ClientConfig{})
		for range 10 {
			_, _, err := idle.Open(k.Context(), client)
			require.NoError(k, err)
		}
		require.Positive(k, k.stats(server).BudgetUsed)

		assert.NoError(k, kitLog.Send(k.within(10*time.Second), client, kitEntry(0, budget-100)))
		synctest.Wait()
		k.inOrder(1)
	})
}
