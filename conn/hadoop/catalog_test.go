package hadoop_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/codec/protobuf"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/hadoop"
	"github.com/stagecoach/stagecoach/conn/hbase"
	"github.com/stagecoach/stagecoach/dispatch"
)

func TestAddAndRemoveReachAnOpenConnection(t *testing.T) {
	type text = *wrapperspb.StringValue
	which := dispatch.NewMethod[text, text](dispatch.Protocol{Name: "Changing", Version: 1, Codec: protobuf.Codec}, "Which")
	for _, wire := range []conn.Wire{hadoop.Wire{User: "alice", Protocol: "Changing"}, hbase.Wire{User: "alice", Service: "Changing"}} {
		t.Run(fmt.Sprintf("%T", wire), func(t *testing.T) {
			sys := actortest.NewSystem(t)
			srv := serve(t, sys, conn.ServerConfig{})
			peer := dial(t, sys, srv.Addr().String(), conn.ClientConfig{Wire: wire, Attempts: 1})
			addresses := make(chan string, 2)
			for _, name := range []string{"first", "second"} {
				service, err := dispatch.Pool(sys, dispatch.Spec{}, which.Handle(func(ctx context.Context, _ text) (text, error) {
					addresses <- dispatch.InfoOf(ctx).Peer.Addr.String()
					return wrapperspb.String(name), nil
				}))
				require.NoError(t, err)
				require.NoError(t, srv.Add(service))
				got, err := which.Call(t.Context(), peer, wrapperspb.String(""))
				require.NoError(t, err)
				assert.Equal(t, name, got.GetValue())

				require.NoError(t, srv.Remove(service))
				_, err = which.Call(t.Context(), peer, wrapperspb.String(""))
				assertError(t, err, dispatch.UnknownService, dispatch.NotRun, "Changing")
			}
			assert.Equal(t, <-addresses, <-addresses, "both came over one connection")
		})
	}
}
