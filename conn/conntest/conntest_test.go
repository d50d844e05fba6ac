package conntest_test

import (
	"context"
	"io"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/conn/conntest"
	"github.com/stagecoach/stagecoach/dispatch"
)

const address = "db.test:1099"

func connect(t *testing.T, n *conntest.Network, l net.Listener) (near, far net.Conn) {
	near, err := n.Dial(t.Context(), "tcp", address)
	require.NoError(t, err)
	far, err = l.Accept()
	require.NoError(t, err)
	return near, far
}

func TestRemoteGoesThroughTheWire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sys := actortest.NewSystem(t)
		echo := dispatch.NewMethod[[]byte, []byte](dispatch.Protocol{Name: "Echo", Version: 1}, "echo")
		service, err := dispatch.Pool(sys, dispatch.Spec{}, echo.Handle(func(_ context.Context, b []byte) ([]byte, error) { return b, nil }))
		require.NoError(t, err)
		sent := make([]byte, 3<<20)
		got, err := echo.Call(t.Context(), conntest.Remote(t, sys, service), sent)
		require.NoError(t, err)
		require.Equal(t, sent, got)
		require.NotSame(t, &sent[0], &got[0])
	})
}

func TestConnectionsActLikeSockets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := conntest.NewNetwork(t)
		near, far := connect(t, n, n.Listen(address))
		require.True(t, far.RemoteAddr().(*net.TCPAddr).IP.IsLoopback())

		require.NoError(t, near.SetWriteDeadline(time.Now().Add(time.Second)))
		written, err := near.Write(make([]byte, 2<<20))
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)
		require.NoError(t, near.(interface{ CloseWrite() error }).CloseWrite())
		got, err := io.ReadAll(far)
		require.NoError(t, err)
		require.Equal(t, []int{1 << 20, 1 << 20}, []int{written, len(got)})

		time.AfterFunc(time.Second, func() { _ = near.SetReadDeadline(time.Now()) })
		_, err = near.Read(got)
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)
		_, err = far.Write([]byte("still open"))
		require.NoError(t, err)
	})
}

func TestCutAndSilenceLastUntilHeal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := conntest.NewNetwork(t)
		l := n.Listen(address)
		near, _ := connect(t, n, l)
		time.AfterFunc(time.Second, n.Cut)
		_, err := near.Read(make([]byte, 1))
		require.ErrorContains(t, err, "cut")
		_, err = n.Dial(t.Context(), "tcp", address)
		require.ErrorContains(t, err, "cut")

		n.Heal()
		near, far := connect(t, n, l)
		n.Silence()
		_, err = near.Write([]byte("lost"))
		require.NoError(t, err)
		require.NoError(t, near.Close())
		require.NoError(t, far.SetDeadline(time.Now().Add(time.Hour)))
		_, err = far.Read(make([]byte, 1))
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = n.Dial(ctx, "tcp", address)
		require.ErrorIs(t, err, context.DeadlineExceeded)

		n.Heal()
		require.NoError(t, l.Close())
		_, err = n.Dial(t.Context(), "tcp", address)
		require.ErrorContains(t, err, "refused")
		connect(t, n, n.Listen(address))
	})
}
