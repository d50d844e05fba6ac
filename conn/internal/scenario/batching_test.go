package scenario

import (
	"net"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/conn"
)

type countedWrites struct {
	net.Conn
	count *atomic.Int64
}

func (c countedWrites) Write(p []byte) (int, error) {
	c.count.Add(1)
	return c.Conn.Write(p)
}

// The speed comes from sharing writes, which no other test would miss. On one processor
// the count does not depend on the machine's load.
func TestRequestsShareWrites(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	const requests = 6400
	for name, load := range map[string]func(*kit, *conn.Client){
		"calls, by the yields": func(k *kit, client *conn.Client) {
			kitEach(64, func(int) {
				for range requests / 64 {
					k.works(client, 8)
				}
			})
		},
		"sends, by the permits": func(k *kit, client *conn.Client) { k.sendEntries(client, 0, requests) },
	} {
		kitBubble(t, func(k *kit) {
			k.serve(conn.ServerConfig{})
			var writes atomic.Int64
			client := k.client(conn.ClientConfig{Dialer: k.wrapping(func(c net.Conn) net.Conn { return countedWrites{c, &writes} })})
			load(k, client)
			require.NoError(k, client.Shutdown(k.Context()))
			k.Log(name, writes.Load())
			require.Less(k, writes.Load(), int64(requests/16), name)
		})
	}
}
