package scenario

import (
	"context"
	"net"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

// A client that has called very many methods forgets the windows that hold nothing. That of
// a send which must go again holds nothing either, and a later send would pass it in a new one.
func TestSendThatGoesAgainStaysFirstWhileTheClientCallsManyNames(t *testing.T) {
	const manyNames = 4096
	kitBubble(t, func(k *kit) {
		k.serve(conn.ServerConfig{})
		var stuck, broken atomic.Bool
		mended := make(chan struct{})
		dial := k.wrapping(func(c net.Conn) net.Conn { return &stuckWrites{Conn: c, stuck: &stuck, closed: make(chan struct{})} })
		client := k.client(conn.ClientConfig{Dialer: func(ctx context.Context, network, address string) (net.Conn, error) {
			if broken.Load() {
				<-mended
			}
			return dial(ctx, network, address)
		}})
		sendEntry := func(n int) {
			go func() { assert.NoError(k, kitLog.Send(k.Context(), client, kitEntry(n, 0))) }()
			synctest.Wait()
		}

		require.NoError(k, kitEcho.Send(k.Context(), client, nil))
		synctest.Wait()
		stuck.Store(true)
		require.NoError(k, kitEcho.Send(k.Context(), client, nil)) // its write begins, so all waits for its fate
		synctest.Wait()
		sendEntry(0) // it is never written, and as the first of its method it has no permit
		stuck.Store(false)
		broken.Store(true)
		k.breakConnections(0)

		brief := k.within(time.Millisecond)
		kitEach(manyNames, func(i int) {
			_, err := kitEcho.Call(brief, dispatch.Named(client, strconv.Itoa(i)), nil)
			assert.Error(k, err)
		})
		sendEntry(1)
		close(mended)
		time.Sleep(time.Minute)
		k.inOrder(2)
	})
}
