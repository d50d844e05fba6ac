package client_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/codec/protobuf"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/hadoop"
	"github.com/stagecoach/stagecoach/conn/hbase"
	"github.com/stagecoach/stagecoach/conn/internal/client"
	"github.com/stagecoach/stagecoach/dispatch"
)

func TestShortCallIDsWrapWithCallsInFlight(t *testing.T) {
	const callers = 8
	type text = *wrapperspb.StringValue
	for wire, bodies := range map[conn.Wire]codec.Codec{&hadoop.Wire{}: protobuf.Codec, &hbase.Wire{Service: "p"}: hbase.Codec} {
		sys := actortest.NewSystem(t)
		repeat := dispatch.NewMethod[text, text](dispatch.Protocol{Name: "p", Codec: bodies}, "repeat")
		var arrived, done sync.WaitGroup
		arrived.Add(callers)
		service, err := dispatch.Pool(sys, dispatch.Spec{Handlers: callers}, repeat.Handle(func(_ context.Context, s text) (text, error) {
			arrived.Done()
			arrived.Wait()
			return s, nil
		}))
		require.NoError(t, err)
		srv, err := conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{Wires: []conn.Wire{wire}}, service)
		require.NoError(t, err)
		peer, err := client.StartAfter(sys, srv.Addr().String(), wire, 1<<30-callers/2)
		require.NoError(t, err)
		for i := range callers {
			done.Go(func() {
				got, err := repeat.Call(t.Context(), peer, wrapperspb.String(fmt.Sprint(i)))
				assert.NoError(t, err)
				assert.Equal(t, fmt.Sprint(i), got.GetValue())
			})
		}
		done.Wait()
	}
}
