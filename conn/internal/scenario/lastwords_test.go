package scenario

import (
	"net"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

// resetConn is a connection whose peer resets it: writes fail, and what has arrived can still be read.
type resetConn struct {
	net.Conn
	reset *atomic.Bool
}

func (c resetConn) Write(p []byte) (int, error) {
	if c.reset.Load() {
		return 0, syscall.ECONNRESET
	}
	return c.Conn.Write(p)
}

func TestAFailedWriteLosesNoReplyThatIsYetToBeRead(t *testing.T) {
	kitBubble(t, func(k *kit) {
		var reset atomic.Bool
		k.serve(conn.ServerConfig{})
		client := k.client(conn.ClientConfig{Dialer: k.wrapping(func(c net.Conn) net.Conn { return resetConn{c, &reset} })})
		answered := k.sleeping(k.Context(), client, time.Millisecond)

		reset.Store(true)
		began := time.Now()
		_, err := kitEcho.Call(k.Context(), client, nil)

		assert.NoError(k, <-answered)
		k.failed(err, dispatch.Unavailable, dispatch.Unknown, syscall.ECONNRESET.Error())
		assert.LessOrEqual(k, time.Since(began), time.Second, "a reader that never ends holds up the failure")
	})
}
