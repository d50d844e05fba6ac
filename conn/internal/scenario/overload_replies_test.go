package scenario

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

func TestCallsWithHugeRepliesLeaveRoomForValueAndEncoding(t *testing.T) {
	kitBubble(t, func(k *kit) {
		const budget, size = 32 << 20, 2 << 20
		fetch, reply := dispatch.NewMethod[int, []byte](dispatch.Protocol{Name: "Huge"}, "fetch"), make([]byte, size)
		var running atomic.Int64
		k.pool(dispatch.Spec{}, fetch.Handle(func(context.Context, int) ([]byte, error) {
			assert.LessOrEqual(k, running.Add(1), int64(budget/size/2))
			defer running.Add(-1)
			time.Sleep(100 * time.Millisecond)
			return reply, nil
		}))
		k.serve(conn.ServerConfig{Budget: budget})
		client := k.client(conn.ClientConfig{})
		for _, callers := range []int{1, 30} { // the first call shows the size
			kitEach(callers, func(int) {
				_, err := fetch.Call(k.Context(), client, 0)
				assert.NoError(k, err)
			})
		}
	})
}
