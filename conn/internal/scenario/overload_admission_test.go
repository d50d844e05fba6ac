package scenario

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/internal/wire"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

// rawPeer connects as a client that writes frames itself, and reads nothing more.
func (r *loadRig) rawPeer() net.Conn {
	c, err := r.net.Dial(r.Context(), "tcp", loadAddress)
	require.NoError(r, err)
	r.Cleanup(func() { c.Close() })
	_, _, err = conn.Native.Connect(&wire.Handshake{ReadWriter: c}, codec.Hello{})
	require.NoError(r, err)
	return c
}

func loadFrame(id uint64, body string) []byte {
	route := bridge.Route(loadWork.Signature(), "")
	f := codec.Frame{Kind: codec.Call, ID: id, Route: &route, Body: []byte(body)}
	return append(codec.AppendHeader(nil, &f), body...)
}

func loadLiveHeap() int {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}

func TestFullQueueGivesARetryableRefusal(t *testing.T) {
	underLoad(t, func(r *loadRig) {
		jam := make(loadJam)
		r.serve(conn.ServerConfig{}, r.pool(dispatch.Spec{Handlers: 1, Queue: 2}, jam.handle))
		client := r.dial(loadOneTry)
		admitted := r.start(3, loadWork, client, "")

		_, err := loadWork.Call(r.Context(), client, "quick")
		r.requireError(err, dispatch.Overloaded, dispatch.NotRun)
		refusal, _ := errors.AsType[*dispatch.Error](err)
		assert.Positive(r, refusal.RetryAfter)

		close(jam)
		assert.NoError(r, errors.Join(admitted()...))
		r.call(loadWork, client, "quick")
	})
}

func TestByteBudgetSpansConnectionsAndSparesSmallCallers(t *testing.T) {
	for _, size := range []int{20 << 10, 200 << 10} { // read whole, and claimed first
		underLoad(t, func(r *loadRig) {
			const budget, clients, each = 1 << 20, 4, 25
			jam := make(loadJam)
			server := r.serve(conn.ServerConfig{Budget: budget}, r.pool(dispatch.Spec{}, jam.handle))
			var floods []func() []error
			for range clients {
				floods = append(floods, r.start(each, loadWork, r.dial(loadOneTry), strings.Repeat("x", size)))
			}
			admitted := int(r.stats(server).Requests)
			assert.LessOrEqual(r, admitted*size, budget+clients*16<<10)
			assert.Greater(r, admitted*size, budget*3/4)
			r.call(loadWork, r.dial(loadOneTry), "quick")

			close(jam)
			refused := 0
			for _, wait := range floods {
				for _, err := range wait() {
					if err != nil {
						r.requireError(err, dispatch.Overloaded, dispatch.NotRun)
						refused++
					}
				}
			}
			assert.Equal(r, clients*each-admitted, refused)
			stats := r.stats(server)
			assert.EqualValues(r, refused, stats.Refused)
			assert.Zero(r, stats.BudgetUsed)
		})
	}
}

func TestPartialFrameHoldsBudgetUntilItsPeerIsDropped(t *testing.T) {
	underLoad(t, func(r *loadRig) {
		server := r.serve(conn.ServerConfig{Budget: 1 << 20}, r.pool(dispatch.Spec{}, loadTaking(0)))
		large := strings.Repeat("x", 700<<10)
		_, err := r.rawPeer().Write(loadFrame(1, large)[:1000])
		require.NoError(r, err)
		assert.Greater(r, r.stats(server).BudgetUsed, 600<<10)
		client := r.dial(loadOneTry)
		_, err = loadWork.Call(r.Context(), client, large)
		r.requireError(err, dispatch.Overloaded, dispatch.NotRun)
		refusal, _ := errors.AsType[*dispatch.Error](err)
		assert.Greater(r, refusal.RetryAfter, 100*time.Millisecond, "a large request stays away longer")

		time.Sleep(10 * time.Second)
		assert.Zero(r, r.stats(server).BudgetUsed)
		r.call(loadWork, client, large)
	})
}

func TestUnreadStreamsAreBoundedByTheBudget(t *testing.T) {
	underLoad(t, func(r *loadRig) {
		feed := dispatch.NewStream[string, string](loadProtocol, "feed")
		item := strings.Repeat("x", 1<<10)
		service, err := dispatch.Pool(r.sys, dispatch.Spec{}, feed.Handle(func(ctx context.Context, _ string, out *dispatch.Sender[string]) error {
			_ = out.Send(ctx, item)
			<-ctx.Done()
			return nil
		}))
		require.NoError(r, err)
		server := r.serve(conn.ServerConfig{Budget: 1 << 20}, service)
		client := r.dial(loadOneTry)

		ctx, cancel := context.WithCancel(r.Context())
		open := 0
		for range 2000 {
			if _, err := feed.Open(ctx, client, ""); err == nil {
				open++
			} else {
				r.requireError(err, dispatch.Overloaded, dispatch.NotRun)
			}
		}
		assert.InDelta(r, 200, open, 100)
		cancel()
		assert.Zero(r, r.stats(server).BudgetUsed)
	})
}

func TestStreamsAreCheapUntilItemsWaitInThem(t *testing.T) {
	underLoad(t, func(r *loadRig) {
		const streams = 150
		deaf := dispatch.NewDuplex[string, string](loadProtocol, "deaf")
		service, err := dispatch.Pool(r.sys, dispatch.Spec{}, deaf.Handle(func(ctx context.Context, _ *dispatch.Receiver[string], _ *dispatch.Sender[string]) error {
			<-ctx.Done()
			return nil
		}))
		require.NoError(r, err)
		server := r.serve(conn.ServerConfig{Budget: 1 << 20}, service)
		client := r.dial(loadOneTry)

		ctx, cancel := context.WithCancel(r.Context())
		var senders []*dispatch.Sender[string]
		for range streams {
			out, _, err := deaf.Open(ctx, client)
			require.NoError(r, err)
			senders = append(senders, out)
		}
		for _, out := range senders {
			for range 200 {
				_ = out.TrySend("") // it fails once the stream is full or has ended
			}
			synctest.Wait()
		}
		time.Sleep(11 * time.Second) // items wait that long for room, and only once
		stats := r.stats(server)
		assert.Less(r, stats.Connections[0].InFlight, streams, "the queues of empty items count")
		assert.Positive(r, stats.Connections[0].InFlight)
		cancel()
		assert.Zero(r, r.stats(server).BudgetUsed)
	})
}

func TestSendsWaitForTheBudgetAndAreNeverShed(t *testing.T) {
	for _, size := range []int{2 << 10, 100 << 10} {
		underLoad(t, func(r *loadRig) {
			const budget = 256 << 10
			total, jam := 4<<20/size, make(loadJam)
			var got loadLog[uint32]
			server := r.serve(conn.ServerConfig{Budget: budget}, r.pool(dispatch.Spec{Handlers: 1, Queue: 1},
				func(ctx context.Context, request string) (string, error) {
					got.add(binary.BigEndian.Uint32([]byte(request)))
					return jam.handle(ctx, request)
				}))
			client := r.dial(loadOneTry)
			var want []uint32
			var sender sync.WaitGroup
			sender.Go(func() {
				for i := range uint32(total) {
					body := make([]byte, size)
					binary.BigEndian.PutUint32(body, i)
					assert.NoError(r, loadWork.Send(r.Context(), client, string(body)))
					want = append(want, i)
				}
			})

			time.Sleep(time.Minute) // far beyond every time-out of the connection
			assert.Less(r, int(r.stats(server).Requests)*size, 2*budget)
			close(jam)
			sender.Wait()
			time.Sleep(time.Second)
			assert.Equal(r, want, got.all())
			assert.Zero(r, r.stats(server).BudgetUsed)
		})
	}
}

func TestSlowConsumerIsPausedThenClosedAndHarmsNoOther(t *testing.T) {
	underLoad(t, func(r *loadRig) {
		const budget = 32 << 20
		reply := strings.Repeat("x", 1<<20)
		var ran atomic.Int64
		server := r.serve(conn.ServerConfig{Budget: budget}, r.pool(dispatch.Spec{Handlers: 2}, func(context.Context, string) (string, error) {
			ran.Add(1)
			time.Sleep(time.Millisecond)
			return reply, nil
		}))
		slow := r.rawPeer()
		var requests []byte
		for id := range uint64(1000) {
			requests = append(requests, loadFrame(id+1, "")...)
		}
		_, err := slow.Write(requests)
		require.NoError(r, err)

		time.Sleep(2 * time.Second)
		stats := r.stats(server)
		require.Len(r, stats.Connections, 1)
		assert.Less(r, stats.Connections[0].Unwritten, budget/3) // a sixth, and the calls that were running
		before := ran.Load()
		assert.Less(r, before, int64(12))

		begin := time.Now()
		assert.Len(r, r.call(loadWork, r.dial(loadOneTry), ""), len(reply))
		assert.Equal(r, time.Millisecond, time.Since(begin))

		time.Sleep(12 * time.Second)
		stats = r.stats(server)
		assert.Len(r, stats.Connections, 1, "only the good client is left")
		assert.Zero(r, stats.BudgetUsed)
		assert.Equal(r, before+1, ran.Load(), "no call of the closed connection starts")
	})
}

func TestFloodMemoryIsBoundedAndFreedAfterAStop(t *testing.T) {
	underLoad(t, func(r *loadRig) {
		before := loadLiveHeap()
		service := r.pool(dispatch.Spec{Handlers: 1}, make(loadJam).handle)
		server := r.serve(conn.ServerConfig{Budget: 8 << 20}, service)
		client := r.dial(conn.ClientConfig{})
		body := strings.Repeat("x", 64<<10)
		ctx, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		sent := 0
		for ; sent < 4000 && loadWork.Send(ctx, client, body) == nil; sent++ {
		}
		assert.Less(r, sent, 1000, "the sender must wait")
		assert.InDelta(r, 30<<20, loadLiveHeap()-before, 22<<20, "the client's window and the server's budget")

		require.NoError(r, errors.Join(client.Stop(r.Context()), server.Stop(r.Context()), service.Stop(r.Context())))
		r.net.Cut()
		synctest.Wait()
		assert.Less(r, loadLiveHeap()-before, 3<<20)
		runtime.KeepAlive([]any{client, server, service})
	})
}

func TestCountersMatchTheTraffic(t *testing.T) {
	underLoad(t, func(r *loadRig) {
		service := r.pool(dispatch.Spec{}, func(_ context.Context, request string) (string, error) {
			if time.Sleep(time.Millisecond); request == "fail" {
				return "", fmt.Errorf("cannot %s", request)
			}
			return request + request, nil
		})
		server := r.serve(conn.ServerConfig{}, service)
		client := r.dial(loadOneTry)
		for range 10 {
			r.call(loadWork, client, "12345")
		}
		_, err := loadWork.Call(r.Context(), client, "fail")
		r.requireError(err, dispatch.Application, dispatch.Failed)
		_, err = dispatch.NewMethod[string, string](loadProtocol, "absent").Call(r.Context(), client, "")
		r.requireError(err, dispatch.UnknownMethod, dispatch.NotRun)
		require.NoError(r, client.Shutdown(r.Context()))

		assert.Equal(r, conn.Totals{Requests: 11, Refused: 1, BytesIn: 54, BytesOut: 100}, r.stats(server).Totals)
		stats, err := service.Stats(r.Context())
		require.NoError(r, err)
		work := stats.Methods[0]
		assert.Equal(r, []any{uint64(11), uint64(1), 11 * time.Millisecond}, []any{work.Calls, work.Failed, work.RunTime})
	})
}
