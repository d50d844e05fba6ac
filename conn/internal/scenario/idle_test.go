package scenario

import (
	"context"
	"net"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

// readers counts the server's readers, of which an idle connection has none.
func (k *kit) readers() (n int) {
	for _, a := range k.sys.Snapshot().Actors {
		if strings.HasPrefix(a.Path, "/server") && strings.HasSuffix(a.Path, "/reader") {
			n++
		}
	}
	return n
}

func (k *kit) waitUntilIdle() {
	time.Sleep(7 * time.Second)
	synctest.Wait()
	require.Zero(k, k.readers())
}

func TestIdleConnectionKeepsOneGoroutineAndServesAgain(t *testing.T) {
	kitBubble(t, func(k *kit) {
		const peers = 50
		server := k.serve(conn.ServerConfig{})
		k.waitUntilIdle()
		before := runtime.NumGoroutine()
		var all []*kitPeer
		for range peers {
			all = append(all, k.connect().greet(codec.Hello{}))
		}
		for round := range uint64(3) {
			k.waitUntilIdle()
			assert.Len(k, k.stats(server).Connections, peers)
			synctest.Wait()
			assert.Less(k, runtime.NumGoroutine()-before, peers*3/2)
			for _, p := range all {
				p.send(kitCall(round+1, "again"))
				require.Equal(k, "again", string(p.next().Body))
			}
			require.Equal(k, peers, k.readers())
		}
		require.EqualValues(k, 3*peers, k.stats(server).Requests)
		require.Empty(k, k.logged())
	})
}

func TestRequestsThatMeetTheIdleReleaseRunOnceAndInOrder(t *testing.T) {
	kitBubble(t, func(k *kit) {
		const rounds = 300
		k.serve(conn.ServerConfig{MaxAge: -1})
		client := k.client(conn.ClientConfig{Attempts: 1})
		for i := range rounds {
			require.NoError(k, kitLog.Send(k.Context(), client, kitEntry(i, 0)))
			k.works(client, []int{1, 300_000}[i%20/19])
			time.Sleep(time.Duration(5+i%3)*time.Second + time.Duration(i%5/2-1))
		}
		require.EqualValues(k, rounds, k.runs.Load())
		require.EqualValues(k, 1, k.dials.Load())
		k.inOrder(rounds)
	})
}

func TestFrameThatBeginsAsAConnectionGoesIdleArrivesWhole(t *testing.T) {
	kitBubble(t, func(k *kit) {
		k.serve(conn.ServerConfig{})
		for cut := 1; cut < 40; cut++ {
			p := k.connect().greet(codec.Hello{})
			frame := kitFrames(kitCall(1, strings.Repeat("x", 40)))
			time.Sleep(5 * time.Second)
			p.put(frame[:cut])
			time.Sleep(time.Millisecond)
			p.put(frame[cut:])
			require.Len(k, p.next().Body, 40)
			p.Close()
		}
	})
}

func TestIdleConnectionEndsLikeAnyOther(t *testing.T) {
	for name, end := range map[string]func(*kit, *conn.Server, *kitPeer){
		"culled": func(k *kit, _ *conn.Server, p *kitPeer) {
			require.Equal(k, codec.GoAway, p.next().Kind)
			p.Close()
		},
		"by its peer": func(_ *kit, _ *conn.Server, p *kitPeer) { p.Close() },
		"by a stop": func(k *kit, server *conn.Server, p *kitPeer) {
			require.NoError(k, server.Stop(k.Context()))
			rest, _ := p.rest()
			require.Empty(k, rest)
		},
		"by a shutdown, which still takes what is on its way": func(k *kit, server *conn.Server, p *kitPeer) {
			go func() { assert.NoError(k, server.Shutdown(context.Background())) }()
			require.Equal(k, codec.GoAway, p.next().Kind)
			p.send(kitCall(1, "last"))
			require.Equal(k, "last", string(p.next().Body))
			p.Close()
			<-server.Done()
		},
	} {
		t.Run(name, func(t *testing.T) {
			kitBubble(t, func(k *kit) {
				server := k.serve(conn.ServerConfig{})
				p := k.connect().greet(codec.Hello{})
				k.waitUntilIdle()
				end(k, server, p)
				synctest.Wait()
				for _, a := range k.sys.Snapshot().Actors {
					assert.NotContains(k, a.Path, "connection#")
				}
				require.Empty(k, k.logged())
			})
		})
	}
}

func TestSocketsOwnDeadlineEndsItsConnection(t *testing.T) {
	kitBubble(t, func(k *kit) {
		l := k.network.Listen(kitAddress)
		sockets := make(chan net.Conn, 1)
		server := k.serveOn(kitAccepts{l, func() (net.Conn, error) {
			c, err := l.Accept()
			if err == nil {
				sockets <- c
			}
			return c, err
		}}, conn.ServerConfig{})
		for _, after := range []time.Duration{time.Second, 10 * time.Second} {
			k.connect().greet(codec.Hello{})
			time.Sleep(after)
			require.NoError(k, (<-sockets).SetReadDeadline(time.Now()))
			require.Empty(k, k.stats(server).Connections)
		}
	})
}

func TestIdleReleaseKeepsTLSAndTheIdentity(t *testing.T) {
	underLoad(t, func(r *loadRig) {
		server, client := r.tlsPair("load.test")
		greetings := 0
		r.serve(conn.ServerConfig{TLS: server, Authenticate: func(context.Context, dispatch.Peer, string) (string, error) {
			greetings++
			return "ada", nil
		}, Authorize: func(info dispatch.Info) error {
			assert.Equal(r, "ada", info.Peer.Identity)
			return nil
		}}, r.pool(dispatch.Spec{}, secureWhoAmI))
		peer := r.dial(conn.ClientConfig{TLS: client})
		for range 3 {
			assert.Equal(r, "ada", r.call(loadWork, peer, ""))
			time.Sleep(10 * time.Second)
		}
		assert.Equal(r, 1, greetings)
	})
}

func TestConnectionReleasesAndResumesOnALinkWithNoBuffer(t *testing.T) {
	kitBubble(t, func(k *kit) {
		near, far := net.Pipe()
		l, first := k.network.Listen(kitAddress), true
		server := k.serveOn(kitAccepts{l, func() (net.Conn, error) {
			if first {
				first = false
				return far, nil
			}
			return l.Accept()
		}}, conn.ServerConfig{})
		client := k.client(conn.ClientConfig{Attempts: 1, Dialer: func(context.Context, string, string) (net.Conn, error) { return near, nil }})
		for _, size := range []int{1, 300_000, 1} {
			k.works(client, size)
			k.waitUntilIdle()
		}
		require.NoError(k, server.Shutdown(k.Context()))
		require.Empty(k, k.logged())
	})
}

func TestIdleConnectionMakesRoomAtTheLimit(t *testing.T) {
	kitBubble(t, func(k *kit) {
		server := k.serve(conn.ServerConfig{MaxConnections: 1})
		for range 5 {
			k.works(k.client(conn.ClientConfig{Attempts: 1}), 10)
			k.waitUntilIdle()
		}
		stats := k.stats(server)
		require.Len(k, stats.Connections, 1)
		require.EqualValues(k, 4, stats.Culled)
		require.Zero(k, stats.BudgetUsed)
	})
}
