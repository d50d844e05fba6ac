package scenario

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

// kitSocketPath is short, since a socket's path has about 100 bytes at most.
func kitSocketPath(t *testing.T) string {
	dir, err := os.MkdirTemp("", "conn") //nolint:usetesting // The path of t.TempDir can be too long.
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return filepath.Join(dir, "s")
}

func TestUnixSocketServesAndIsRemoved(t *testing.T) {
	k, path := kitSockets(t), kitSocketPath(t)
	server := k.listen("unix:" + path)
	for _, address := range []string{"unix:" + path, "unix://" + path, server.Addr().String()} {
		k.works(k.dial(address, conn.ClientConfig{}), 1<<20)
	}
	_, err := conn.Listen(k.sys, path, conn.ServerConfig{}, k.services...)
	require.ErrorIs(t, err, syscall.EADDRINUSE)
	require.NoError(t, server.Shutdown(t.Context()))
	_, err = os.Lstat(path)
	require.ErrorIs(t, err, os.ErrNotExist)
	_, err = kitEcho.Call(t.Context(), k.dial(path, conn.ClientConfig{Attempts: 1}), nil)
	k.failed(err, dispatch.Unavailable, dispatch.NotRun, "cannot connect to "+path)
}

func TestListenTakesOverOnlyASocketThatNobodyServes(t *testing.T) {
	k, path := kitSockets(t), kitSocketPath(t)
	require.NoError(t, os.WriteFile(path, []byte("precious"), 0o600))
	_, err := conn.Listen(k.sys, path, conn.ServerConfig{}, k.services...)
	require.Error(t, err)
	require.FileExists(t, path)
	require.NoError(t, os.Remove(path))

	killed, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	require.NoError(t, err)
	killed.SetUnlinkOnClose(false)
	require.NoError(t, killed.Close())
	k.listen(path)
	k.works(k.dial(path, conn.ClientConfig{}), 1)
}

// countedSocket embeds the concrete type, and so inherits all of its fast paths.
type countedSocket struct {
	*net.TCPConn
	written *atomic.Int64
}

func (c countedSocket) Write(p []byte) (int, error) {
	c.written.Add(int64(len(p)))
	return c.TCPConn.Write(p)
}

func TestWrapperOfASocketSeesEveryByte(t *testing.T) {
	k := kitSockets(t)
	var written atomic.Int64
	count := func(c net.Conn, err error) (net.Conn, error) {
		if err != nil {
			return nil, err
		}
		return countedSocket{c.(*net.TCPConn), &written}, nil
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	k.serveOn(kitAccepts{l, func() (net.Conn, error) { return count(l.Accept()) }}, conn.ServerConfig{})
	client := k.dial(l.Addr().String(), conn.ClientConfig{Dialer: func(ctx context.Context, network, address string) (net.Conn, error) {
		return count(new(net.Dialer).DialContext(ctx, network, address))
	}})
	for _, size := range []int{8193, 1 << 20} {
		written.Store(0)
		k.works(client, size)
		require.Greater(t, written.Load(), int64(2*size))
	}
}

func TestFiftyCyclesOnPortZeroLeakNoSocket(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a finalizer would hide a leak
	k, sockets := kitSockets(t), kitOpenSockets()
	for i := range 50 {
		server := k.listen("127.0.0.1:0")
		client := k.dial(server.Addr().String(), conn.ClientConfig{})
		k.works(client, i)
		ends := []func(context.Context) error{server.Shutdown, client.Shutdown, server.Stop, client.Stop}
		require.NoError(t, ends[i%4](t.Context()))
		require.NoError(t, ends[(i+1)%4](t.Context()))
	}
	require.LessOrEqual(t, kitOpenSockets(), sockets)
}

func TestServerKeepsItsAddressAcrossARestart(t *testing.T) {
	for _, address := range []string{"127.0.0.1:0", kitSocketPath(t)} {
		t.Run("", func(t *testing.T) {
			k := kitSockets(t)
			again := dispatch.NewMethod[[]byte, []byte](dispatch.Protocol{Name: "Again"}, "echo", dispatch.Idempotent)
			k.pool(dispatch.Spec{}, again.Handle(func(_ context.Context, b []byte) ([]byte, error) { return b, nil }))
			group, restart := kitGroup(k)
			server, err := conn.Listen(group, address, conn.ServerConfig{MaxConnections: 1}, k.services...)
			require.NoError(t, err)
			client := k.dial(server.Addr().String(), conn.ClientConfig{Attempts: 20})
			for range 5 {
				restart()
				got, err := again.Call(t.Context(), client, []byte("back"))
				require.NoError(t, err)
				require.Equal(t, "back", string(got))
			}
			require.NoError(t, server.Err())
		})
	}
}

func TestLargeEchoesBothWaysThroughTinyBuffersAllFinish(t *testing.T) {
	k := kitSockets(t)
	shrink := func(c net.Conn, err error) (net.Conn, error) {
		if err == nil {
			err = c.(*net.UnixConn).SetWriteBuffer(1 << 10)
		}
		return c, err
	}
	l, err := net.Listen("unix", kitSocketPath(t))
	require.NoError(t, err)
	k.serveOn(kitAccepts{l, func() (net.Conn, error) { return shrink(l.Accept()) }}, conn.ServerConfig{})
	cfg := conn.ClientConfig{Dialer: func(ctx context.Context, network, address string) (net.Conn, error) {
		return shrink(new(net.Dialer).DialContext(ctx, network, address))
	}}
	client := k.dial(l.Addr().String(), cfg)
	kitEach(1000, func(i int) { k.works(client, []int{33_000, 600_000}[i%100/99]+i) })
}

func TestEchoesThroughAWindowOfOneAndNoBufferAllFinish(t *testing.T) {
	kitBubble(t, func(k *kit) {
		near, far := net.Pipe()
		l, first := k.network.Listen(kitAddress), true
		k.serveOn(kitAccepts{l, func() (net.Conn, error) {
			if first {
				first = false
				return far, nil
			}
			return l.Accept()
		}}, conn.ServerConfig{Window: 1})
		client := k.client(conn.ClientConfig{Dialer: func(context.Context, string, string) (net.Conn, error) { return near, nil }})
		kitEach(1000, func(i int) { k.works(client, 33_000+i) })
	})
}

// kitAbroad and kitAbroadListener give what is in memory another machine's address.
type (
	kitAbroad         struct{ net.Conn }
	kitAbroadListener struct{ net.Listener }
)

func (kitAbroad) RemoteAddr() net.Addr   { return kitAbroadListener{}.Addr() }
func (kitAbroadListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 1099} }

func TestBeyondLoopbackNeedsTLSOrPlaintext(t *testing.T) {
	kitBubble(t, func(k *kit) {
		_, err := conn.Serve(k.sys, kitAbroadListener{k.network.Listen(kitAddress)}, conn.ServerConfig{}, k.services...)
		require.ErrorContains(k, err, "ServerConfig.Plaintext")
		_, err = conn.Dial(k.sys, "192.0.2.1:1099", conn.ClientConfig{}) // which never connects by itself
		require.ErrorContains(k, err, "ClientConfig.Plaintext")

		server := k.serveOn(kitAbroadListener{k.network.Listen(kitAddress)}, conn.ServerConfig{Plaintext: true})
		abroad := k.wrapping(func(c net.Conn) net.Conn { return kitAbroad{c} })
		_, err = kitEcho.Call(k.Context(), k.client(conn.ClientConfig{Dialer: abroad}), nil)
		k.failed(err, dispatch.Invalid, dispatch.NotRun, "ClientConfig.Plaintext")
		require.Zero(k, k.stats(server).Requests)
		k.works(k.client(conn.ClientConfig{Dialer: abroad, Plaintext: true}), 1)
	})
}

func TestMissingOrWrongConfigurationIsRefused(t *testing.T) {
	k := kitSockets(t)
	listen := func(address string, cfg conn.ServerConfig, services ...*dispatch.Service) error {
		_, err := conn.Listen(k.sys, address, cfg, services...)
		return err
	}
	const free = "127.0.0.1:0"
	taken := k.listen(free).Addr().String()
	require.ErrorContains(t, listen(taken, conn.ServerConfig{}, k.services...), taken)
	require.ErrorContains(t, listen(free, conn.ServerConfig{}, nil), "nil")
	require.ErrorContains(t, listen(free, conn.ServerConfig{}, k.services[0], k.services[0]), "twice")
	require.ErrorContains(t, listen(free, conn.ServerConfig{Idle: -time.Second}, k.services...), "negative")
	require.ErrorContains(t, listen(free, conn.ServerConfig{MaxFrame: 1<<30 + 1}, k.services...), "1 GiB")
	for _, address := range []string{"", "localhost", "http://localhost:80", "unix:", "localhost:99999", "localhost:8o8o", "localhost:80 ", "localhost:80/Name"} {
		require.ErrorContains(t, listen(address, conn.ServerConfig{}, k.services...), "is not an address")
		_, err := conn.Dial(k.sys, address, conn.ClientConfig{})
		require.ErrorContains(t, err, "is not an address")
	}
}
