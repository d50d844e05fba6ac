package scenario

import (
	"net"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

// kitEitherCuller runs f with an idle limit of 1 s on the server, the client and both.
func kitEitherCuller(t *testing.T, f func(*kit, *conn.Server, *conn.Client)) {
	for name, idle := range map[string][2]time.Duration{
		"server": {time.Second, time.Hour}, "client": {time.Hour, time.Second}, "both": {time.Second, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			kitBubble(t, func(k *kit) {
				f(k, k.serve(conn.ServerConfig{Idle: idle[0]}), k.client(conn.ClientConfig{Idle: idle[1], Attempts: 1}))
			})
		})
	}
}

func TestIdleConnectionClosesAndABusyOneStays(t *testing.T) {
	kitEitherCuller(t, func(k *kit, server *conn.Server, client *conn.Client) {
		require.NoError(k, <-k.sleeping(k.Context(), client, 10*time.Second))
		time.Sleep(900 * time.Millisecond)
		require.Len(k, k.stats(server).Connections, 1)
		time.Sleep(400 * time.Millisecond)
		require.Empty(k, k.stats(server).Connections)
		require.EqualValues(k, 1, k.dials.Load())
		k.works(client, 1)
		require.Empty(k, k.logged())
	})
}

func TestRequestThatMeetsACullRunsOnceWithoutARetry(t *testing.T) {
	kitEitherCuller(t, func(k *kit, _ *conn.Server, client *conn.Client) {
		const rounds = 300
		for i := range rounds {
			if i%2 == 0 {
				k.works(client, []int{1, 300_000}[i%20/18])
			}
			for n := range 3 {
				require.NoError(k, kitLog.Send(k.Context(), client, kitEntry(3*i+n, 0)))
			}
			time.Sleep([]time.Duration{time.Second, time.Second, time.Second - 1, time.Second + 1, time.Second}[i%5])
		}
		require.EqualValues(k, rounds/2, k.runs.Load())
		require.Greater(k, k.dials.Load(), int64(10))
		k.inOrder(3 * rounds)
	})
}

func TestCullerWorksInBatchesAndSparesARunningCall(t *testing.T) {
	kitBubble(t, func(k *kit) {
		server := k.serve(conn.ServerConfig{Idle: 4 * time.Second})
		busy := k.sleeping(k.Context(), k.client(conn.ClientConfig{}), 20*time.Second)
		for range 30 {
			k.works(k.client(conn.ClientConfig{}), 1)
		}
		time.Sleep(3500 * time.Millisecond)
		for _, open := range []int{31, 21, 11, 1, 1} {
			require.Len(k, k.stats(server).Connections, open)
			time.Sleep(time.Second)
		}
		require.EqualValues(k, 30, k.stats(server).Culled)
		require.NoError(k, <-busy)
	})
}

func TestPeerThatIgnoresAGoAwayIsClosedAllTheSame(t *testing.T) {
	kitBubble(t, func(k *kit) {
		server := k.serve(conn.ServerConfig{Idle: time.Second})
		p := k.connect().greet(codec.Hello{})
		require.Equal(k, codec.GoAway, p.next().Kind)
		p.send(kitCall(7, "still admitted"))
		require.Equal(k, "still admitted", string(p.next().Body))
		p.pinging()
		time.Sleep(time.Minute)
		require.Empty(k, k.stats(server).Connections)
		rest, _ := p.rest()
		require.Contains(k, rest, string(kitFrames(codec.Frame{Kind: codec.GoAway, Flags: codec.End, ID: 7})))
	})
}

func TestConnectionCapHoldsAndIdleOnesMakeRoom(t *testing.T) {
	kitBubble(t, func(k *kit) {
		server := k.serve(conn.ServerConfig{MaxConnections: 3})
		var busy []<-chan error
		for range 3 {
			busy = append(busy, k.sleeping(k.Context(), k.client(conn.ClientConfig{}), 10*time.Second))
		}
		_, err := kitEcho.Call(k.Context(), k.client(conn.ClientConfig{}), nil)
		k.failed(err, dispatch.Unavailable, dispatch.NotRun, "cannot connect")
		require.Contains(k, k.logged(), "raise MaxConnections")
		for _, call := range busy {
			require.NoError(k, <-call)
		}
		for range 20 {
			k.works(k.client(conn.ClientConfig{}), 1)
			require.LessOrEqual(k, len(k.stats(server).Connections), 3)
		}
	})
}

func TestCullerPressesHarderNearTheCap(t *testing.T) {
	kitBubble(t, func(k *kit) {
		server := k.serve(conn.ServerConfig{MaxConnections: 10})
		for range 8 {
			k.works(k.client(conn.ClientConfig{}), 1)
			time.Sleep(2 * time.Second)
		}
		require.Zero(k, k.stats(server).Culled)
		k.works(k.client(conn.ClientConfig{}), 1)
		require.EqualValues(k, 8, k.stats(server).Culled)
	})
}

func TestAcceptErrorsCullIdleConnectionsAndSpareTheServer(t *testing.T) {
	kitBubble(t, func(k *kit) {
		var accepts atomic.Int64
		l := k.network.Listen(kitAddress)
		server := k.serveOn(kitAccepts{l, func() (net.Conn, error) {
			if n := accepts.Add(1); n > 2 && n < 50 {
				return nil, syscall.EMFILE
			}
			return l.Accept()
		}}, conn.ServerConfig{})
		busy := k.sleeping(k.Context(), k.client(conn.ClientConfig{}), 10*time.Second)
		k.works(k.client(conn.ClientConfig{}), 1)
		time.Sleep(time.Second)
		assert.Less(k, accepts.Load(), int64(30), "it does not spin")
		require.EqualValues(k, 1, k.stats(server).Culled)
		k.works(k.client(conn.ClientConfig{}), 1)
		require.NoError(k, <-busy)
	})
}
