package scenario

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

func TestBacklogOfOneServiceOrCallerLeavesRoomForOthers(t *testing.T) {
	const budget = 32 << 20
	idle := dispatch.NewStream[[]byte, int](kitProtocol, "idle")
	for name, hog := range map[string]func(context.Context, *kit){
		"sends to a slow actor": func(ctx context.Context, k *kit) {
			for range 10 {
				producer := k.client(conn.ClientConfig{})
				go func() {
					for kitLog.Send(ctx, producer, kitEntry(0, 64<<10)) == nil {
					}
				}()
			}
		},
		"one client's idle streams": func(ctx context.Context, k *kit) {
			client := k.client(conn.ClientConfig{Attempts: 1})
			for err := error(nil); err == nil; {
				_, err = idle.Open(ctx, client, make([]byte, 16<<10))
			}
		},
	} {
		kitBubble(t, func(k *kit) {
			k.services = k.services[1:]
			k.pool(dispatch.Spec{},
				kitEcho.Handle(func(_ context.Context, b []byte) ([]byte, error) { return b, nil }),
				idle.HandleLater(func(context.Context, []byte, *dispatch.Sender[int]) error { return nil }))
			k.logPause.Store(int64(time.Second))
			server := k.serve(conn.ServerConfig{Budget: budget})
			ctx, cancel := context.WithCancel(k.Context())
			hog(ctx, k)
			assert.InDelta(k, budget*3/4, k.stats(server).BudgetUsed, budget/8, name)

			quiet := k.client(conn.ClientConfig{Attempts: 1})
			for range 5 {
				k.works(quiet, 100_000)
			}
			cancel()
			k.logPause.Store(0)
		})
	}
}

func TestCallsThatWereNotWrittenLeaveAsNotRun(t *testing.T) {
	kitBubble(t, func(k *kit) {
		k.serve(conn.ServerConfig{})
		var stalled atomic.Bool
		woken := make(chan struct{})
		client := k.client(conn.ClientConfig{Dialer: k.wrapping(func(c net.Conn) net.Conn { return &stuckWrites{Conn: c, stuck: &stalled, closed: woken} })})
		k.works(client, 1)
		stalled.Store(true)
		var unknown atomic.Int64
		ctx := k.within(time.Second)
		kitEach(100, func(i int) {
			_, err := kitEcho.Call(ctx, client, make([]byte, []int{100 << 10, 1 << 20}[i%2]))
			assert.ErrorIs(k, err, context.DeadlineExceeded)
			if dispatch.OutcomeOf(err) != dispatch.NotRun {
				unknown.Add(1)
			}
		})
		require.Less(k, unknown.Load(), int64(15), "only about two MiB were with the responder")

		stalled.Store(false)
		woken <- struct{}{}
		k.works(client, 1)
		synctest.Wait()
		require.LessOrEqual(k, k.runs.Load()-2, unknown.Load())
	})
}
