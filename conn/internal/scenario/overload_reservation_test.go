package scenario

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

var (
	filesProtocol = dispatch.Protocol{Name: "Files"}
	filesGet      = dispatch.NewMethod[int, []byte](filesProtocol, "get")
	filesWatch    = dispatch.NewMethod[int, []byte](filesProtocol, "watch")
)

// files answers with as many bytes as it is asked for, after a pause.
func files(pause time.Duration) dispatch.Route {
	return filesGet.Handle(func(_ context.Context, size int) ([]byte, error) {
		time.Sleep(pause)
		return make([]byte, size), nil
	})
}

func (k *kit) fetch(m dispatch.Method[int, []byte], from dispatch.Target, size int) {
	reply, err := m.Call(k.Context(), from, size)
	assert.NoError(k, err)
	assert.Equal(k, size, len(reply))
}

func TestLongPollsThatFillTheBudgetHoldUpNoOtherMethod(t *testing.T) {
	for _, clients := range []int{1, 50} {
		kitBubble(t, func(k *kit) {
			const size = 50_000
			changed := make(chan struct{}, 1)
			k.pool(dispatch.Spec{}, files(0), filesWatch.Handle(func(context.Context, int) ([]byte, error) {
				<-changed
				return make([]byte, size), nil
			}))
			k.serve(conn.ServerConfig{Budget: 16 << 20})
			var all []*conn.Client
			for range clients {
				all = append(all, k.client(conn.ClientConfig{}))
			}
			changed <- struct{}{}
			k.fetch(filesWatch, all[0], size)
			k.fetch(filesGet, all[0], size)

			var polls sync.WaitGroup
			for i := range 400 {
				polls.Go(func() { k.fetch(filesWatch, all[i%clients], size) })
			}
			synctest.Wait()
			kitEach(30, func(int) { k.fetch(filesGet, all[0], size) })
			close(changed)
			polls.Wait()
		})
	}
}

func TestHandlersThatFillTheBudgetCanCallAnotherMethodOfTheirService(t *testing.T) {
	kitBubble(t, func(k *kit) {
		const size = 200_000
		var client atomic.Pointer[conn.Client]
		k.pool(dispatch.Spec{}, files(time.Millisecond), filesWatch.Handle(func(ctx context.Context, size int) ([]byte, error) {
			time.Sleep(time.Millisecond)
			return filesGet.Call(ctx, client.Load(), size)
		}))
		k.serve(conn.ServerConfig{Budget: 16 << 20})
		client.Store(k.client(conn.ClientConfig{}))
		outside := k.client(conn.ClientConfig{})
		for _, callers := range []int{1, 100} {
			kitEach(callers, func(i int) { k.fetch(filesWatch, []*conn.Client{outside, client.Load()}[i%2], size) })
		}
	})
}

func TestCallsThatWaitForMemoryLearnThatRepliesHaveShrunk(t *testing.T) {
	kitBubble(t, func(k *kit) {
		const pause = 50 * time.Millisecond
		k.pool(dispatch.Spec{}, files(pause))
		k.serve(conn.ServerConfig{Budget: 32 << 20})
		client := k.client(conn.ClientConfig{})
		k.fetch(filesGet, client, 2<<20)
		began := time.Now()
		kitEach(1000, func(int) { k.fetch(filesGet, client, 100) })
		assert.Less(k, time.Since(began), 20*pause)
	})
}
