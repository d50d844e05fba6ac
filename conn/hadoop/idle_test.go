package hadoop_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/codec/protobuf"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/conntest"
	"github.com/stagecoach/stagecoach/conn/hadoop"
	"github.com/stagecoach/stagecoach/conn/hbase"
	"github.com/stagecoach/stagecoach/dispatch"
)

func TestConnectionsOnTheJavaWiresReleaseAndResume(t *testing.T) {
	type text = *wrapperspb.StringValue
	protocol := dispatch.Protocol{Name: "Who", Version: 1, Codec: protobuf.Codec}
	who := dispatch.NewMethod[text, text](protocol, "who")
	for _, wire := range []conn.Wire{hadoop.Wire{User: "alice", Protocol: protocol.Name}, hbase.Wire{User: "alice", Service: protocol.Name}} {
		synctest.Test(t, func(t *testing.T) {
			network, sys := conntest.NewNetwork(t), actortest.NewSystem(t)
			service, err := dispatch.Pool(sys, dispatch.Spec{}, who.Handle(func(ctx context.Context, _ text) (text, error) {
				return wrapperspb.String(dispatch.InfoOf(ctx).Peer.Claim), nil
			}))
			require.NoError(t, err)
			server, err := conn.Serve(sys, network.Listen("127.0.0.1:0"), conn.ServerConfig{Wires: []conn.Wire{wire}}, service)
			require.NoError(t, err)
			client := dial(t, sys, server.Addr().String(), conn.ClientConfig{Wire: wire, Dialer: network.Dial, Attempts: 1})
			for _, size := range []int{1, 100_000, 1} {
				name, err := who.Call(t.Context(), client, wrapperspb.String(strings.Repeat("x", size)))
				require.NoError(t, err)
				require.Equal(t, "alice", name.Value)
				time.Sleep(7 * time.Second)
				for _, a := range sys.Snapshot().Actors {
					require.NotRegexp(t, "^/server.*/reader$", a.Path)
				}
			}
			stats, err := server.Stats(t.Context())
			require.NoError(t, err)
			require.Len(t, stats.Connections, 1)
			require.EqualValues(t, 3, stats.Connections[0].Requests)
			require.NoError(t, server.Shutdown(t.Context()))
		})
	}
}

func TestAHalfOpenConnectionOnAJavaWireIsReplaced(t *testing.T) {
	type text = *wrapperspb.StringValue
	protocol := dispatch.Protocol{Name: "Echo", Version: 1, Codec: protobuf.Codec}
	echo := dispatch.NewMethod[text, text](protocol, "echo")
	for _, wire := range []conn.Wire{hadoop.Wire{}, hbase.Wire{Service: protocol.Name}} {
		synctest.Test(t, func(t *testing.T) {
			network, sys := conntest.NewNetwork(t), actortest.NewSystem(t)
			service, err := dispatch.Pool(sys, dispatch.Spec{}, echo.Handle(func(_ context.Context, s text) (text, error) { return s, nil }))
			require.NoError(t, err)
			server, err := conn.Serve(sys, network.Listen("127.0.0.1:0"), conn.ServerConfig{Wires: []conn.Wire{wire}}, service)
			require.NoError(t, err)
			client := dial(t, sys, server.Addr().String(), conn.ClientConfig{Wire: wire, Dialer: network.Dial})
			call := func() error {
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				_, err := echo.Call(ctx, client, wrapperspb.String(""))
				return err
			}
			require.NoError(t, call())
			network.Silence()
			network.Heal()
			for range 5 { // a PeerTimeout in all
				require.ErrorIs(t, call(), dispatch.DeadlineExceeded)
			}
			require.NoError(t, call())
		})
	}
}
