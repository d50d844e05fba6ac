package scenario

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

// slowClient is the client of a new server, on a link from it that takes 64 KiB a second.
func (k *kit) slowClient(cfg conn.ServerConfig) *conn.Client {
	l := k.network.Listen(kitAddress)
	k.serveOn(kitAccepts{l, func() (net.Conn, error) {
		c, err := l.Accept()
		return &slowWrites{Conn: c, rate: 64 << 10}, err
	}}, cfg)
	return k.client(conn.ClientConfig{Attempts: 1})
}

// slowWrites takes so many bytes at once, and after them only rate bytes a second.
type slowWrites struct {
	net.Conn
	atOnce, rate int
}

func (c *slowWrites) Write(p []byte) (total int, err error) {
	for total < len(p) && err == nil {
		var n int
		n, err = c.Conn.Write(p[total:min(len(p), total+c.rate/4)])
		total += n
		c.atOnce -= n
		if c.atOnce < 0 {
			time.Sleep(time.Duration(n) * time.Second / time.Duration(c.rate))
		}
	}
	return total, err
}

func TestLinkThatSlowsDownStaysOpenBothWays(t *testing.T) {
	for _, rate := range []int{30_000, 4_000} {
		kitBubble(t, func(k *kit) {
			slowDown := func(c net.Conn) net.Conn { return &slowWrites{Conn: c, atOnce: 18 << 20, rate: rate} }
			l := k.network.Listen(kitAddress)
			k.serveOn(kitAccepts{l, func() (net.Conn, error) {
				c, err := l.Accept()
				return slowDown(c), err
			}}, conn.ServerConfig{})
			client := k.client(conn.ClientConfig{Attempts: 1, Dialer: k.wrapping(slowDown)})
			got, err := kitEcho.Call(k.within(time.Hour), client, kitBytes(20<<20)) // its chunks have grown by then
			require.NoError(k, err)
			require.Len(k, got, 20<<20)
		})
	}
}

func TestPeerOnASlowLinkGetsALargeItem(t *testing.T) {
	kitBubble(t, func(k *kit) {
		items := dispatch.NewStream[int, []byte](dispatch.Protocol{Name: "Items"}, "one")
		k.pool(dispatch.Spec{}, items.Handle(func(ctx context.Context, size int, out *dispatch.Sender[[]byte]) error {
			return out.Send(ctx, kitBytes(size))
		}))
		in, err := items.Open(k.Context(), k.slowClient(conn.ServerConfig{}), 1<<20)
		require.NoError(k, err)
		item, err := in.Recv(k.Context())
		require.NoError(k, err)
		require.Len(k, item, 1<<20)
	})
}

func TestPeerThatIsBehindOnASlowLinkGetsItsLargeReplies(t *testing.T) {
	kitBubble(t, func(k *kit) {
		client := k.slowClient(conn.ServerConfig{Budget: 32 << 20})
		errs := make([]error, 2)
		kitEach(len(errs), func(i int) { _, errs[i] = kitMake.Call(k.within(time.Hour), client, 12<<20) })
		require.Equal(k, []error{nil, nil}, errs)
	})
}
