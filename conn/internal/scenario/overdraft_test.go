package scenario

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

func TestQueuedSendsThatOverdrawTheBudgetStillGetRoomToRun(t *testing.T) {
	kitBubble(t, func(k *kit) {
		store := dispatch.NewMethod[[]string, int](dispatch.Protocol{Name: "Store"}, "store")
		names := []string{"a", "b"}
		for _, name := range names {
			k.actor(dispatch.Spec{Name: name}, store.Handle(func(context.Context, []string) (int, error) {
				time.Sleep(time.Second)
				return int(k.runs.Add(1)), nil
			}))
		}
		k.serve(conn.ServerConfig{Budget: 1 << 20})
		for _, name := range names {
			to := dispatch.Named(k.client(conn.ClientConfig{}), name)
			require.NoError(k, store.Send(k.within(time.Minute), to, nil)) // the next waits behind it
			require.NoError(k, store.Send(k.within(time.Minute), to, []string{strings.Repeat("x", 900<<10)}))
		}
		time.Sleep(time.Minute)
		assert.EqualValues(k, 4, k.runs.Load())
	})
}
