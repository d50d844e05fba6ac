package scenario

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

// record is an item whose size only its encoding tells.
type record struct{ Lines []string }

var (
	feedProtocol = dispatch.Protocol{Name: "Feed", Version: 1}
	rawFeed      = dispatch.NewStream[int, []byte](feedProtocol, "raw")
	recordFeed   = dispatch.NewStream[int, record](feedProtocol, "records")
	upload       = dispatch.NewDuplex[[]byte, int](feedProtocol, "upload")
)

// endless sends items of the size asked for, and adds up their bytes.
func endless[T any](feed dispatch.Stream[int, T], sent *atomic.Int64, cut func(size int) T) dispatch.Route {
	return feed.Handle(func(ctx context.Context, size int, out *dispatch.Sender[T]) error {
		for out.Send(ctx, cut(size)) == nil {
			sent.Add(int64(size))
		}
		return nil
	})
}

// feeds starts a service with both feeds, and returns the count of the bytes that they send.
func (k *kit) feeds(spec dispatch.Spec) (*dispatch.Service, *atomic.Int64) {
	sent, text := new(atomic.Int64), strings.Repeat("x", 1<<20)
	data := []byte(text)
	k.pool(spec,
		endless(rawFeed, sent, func(size int) []byte { return data[:size] }),
		endless(recordFeed, sent, func(size int) record { return record{[]string{text[:size]}} }))
	return k.services[len(k.services)-1], sent
}

func TestUnreadStreamsAreBoundedInTotalAndStarveNoOther(t *testing.T) {
	t.Run("raw", func(t *testing.T) { unreadStreams(t, rawFeed) })
	t.Run("encoded", func(t *testing.T) { unreadStreams(t, recordFeed) })
}

func unreadStreams[T any](t *testing.T, feed dispatch.Stream[int, T]) {
	kitBubble(t, func(k *kit) {
		service, sent := k.feeds(dispatch.Spec{})
		k.serve(conn.ServerConfig{Budget: 32 << 20})
		for target, most := range map[dispatch.Target]int{k.client(conn.ClientConfig{}): 32 << 20, service: 128 << 20} {
			for range 2 { // the second time finds all that the first has given back
				ctx, leave := context.WithCancel(k.Context())
				sent.Store(0)
				for range 60 {
					_, err := feed.Open(ctx, target, 1<<20)
					require.NoError(k, err)
				}
				synctest.Wait()
				assert.InDelta(k, most, sent.Load(), float64(most/16))

				for size, count := range map[int]int{10: 2000, 20 << 10: 20, 1 << 20: 3} {
					healthy, err := feed.Open(ctx, target, size)
					require.NoError(k, err)
					for range count {
						_, err = healthy.Recv(ctx)
						require.NoError(k, err)
					}
				}
				leave()
				synctest.Wait()
			}
		}
	})
}

func TestStreamsThatStallAfterARunLeaveRoomToGrow(t *testing.T) {
	kitBubble(t, func(k *kit) {
		const streams, size, items = 100, 1 << 20, 3
		_, sent := k.feeds(dispatch.Spec{})
		_, client := k.pair()
		ctx, leave := context.WithCancel(k.Context())
		defer leave()
		for range streams {
			in, err := rawFeed.Open(ctx, client, size)
			require.NoError(k, err)
			for range items {
				_, err = in.Recv(ctx)
				require.NoError(k, err)
				in.Release()
			}
		}
		synctest.Wait()
		assert.Less(k, int(sent.Load())-streams*size*items, (64+2+32)<<20)
	})
}

func TestAnOpenBeyondTheLimitIsRefused(t *testing.T) {
	kitBubble(t, func(k *kit) {
		service, _ := k.feeds(dispatch.Spec{Streams: 2})
		k.serve(conn.ServerConfig{})
		for _, target := range []dispatch.Target{service, k.client(conn.ClientConfig{Streams: 2})} {
			_, err := dispatch.NewStream[int, int](feedProtocol, "unknown").Open(k.Context(), target, 0)
			require.ErrorIs(k, err, dispatch.UnknownMethod, "and it keeps no slot")
			for range 2 {
				ctx, leave := context.WithCancel(k.Context())
				for range 2 {
					_, err = rawFeed.Open(ctx, target, 1)
					require.NoError(k, err)
				}
				_, err = rawFeed.Open(ctx, target, 1)
				k.failed(err, dispatch.Overloaded, dispatch.NotRun, ".Streams")
				leave()
				synctest.Wait()
			}
		}
	})
}

func TestAClientOfTheFirstReleaseGetsLargeItemsUnasked(t *testing.T) {
	kitBubble(t, func(k *kit) {
		k.feeds(dispatch.Spec{})
		k.serve(conn.ServerConfig{})
		p := k.connect().greet(codec.Hello{})
		for id := range uint64(40) {
			p.send(codec.Frame{Kind: codec.Open, ID: id + 1, Route: kitRoute(rawFeed), Body: []byte{0x1a, 0, 0x10, 0, 0}})
			require.Equal(k, codec.Credit, p.next().Kind)
			require.Len(k, p.next().Body, 1<<20)
		}
		require.NoError(k, p.Close())
	})
}

func TestLargeItemsWaitForTheBudgetBeforeTheyAreEncoded(t *testing.T) {
	for _, feed := range []dispatch.Declaration{rawFeed, recordFeed} {
		kitBubble(t, func(k *kit) {
			const budget = 8 << 20
			_, sent := k.feeds(dispatch.Spec{})
			k.serve(conn.ServerConfig{Budget: budget})
			for range 40 {
				p := k.connect().greet(codec.Hello{})
				defer p.Close()
				p.send(codec.Frame{Kind: codec.Open, ID: 1, Route: kitRoute(feed), Body: []byte{0x1a, 0, 0x10, 0, 0}})
			}
			synctest.Wait()
			assert.InDelta(k, budget*3/4, sent.Load(), budget/2)
		})
	}
}

func TestUnreadDuplexesHoldUpTheirSendersBeforeTheyFillTheBudget(t *testing.T) {
	for _, size := range []int{0, 1 << 10, 1 << 20} {
		kitBubble(t, func(k *kit) {
			const streams, items, budget = 200, 2, 8 << 20
			listen := make(chan struct{})
			k.pool(dispatch.Spec{}, upload.Handle(func(ctx context.Context, in *dispatch.Receiver[[]byte], out *dispatch.Sender[int]) error {
				select {
				case <-listen:
				case <-ctx.Done():
				}
				for range items {
					if _, err := in.Recv(ctx); err != nil {
						return err
					}
				}
				return out.Send(ctx, items)
			}))
			server, client := k.serve(conn.ServerConfig{Budget: budget}), k.client(conn.ClientConfig{})
			item, results := make([]byte, size), make([]*dispatch.Receiver[int], streams)
			for i := range results {
				out, in, err := upload.Open(k.Context(), client)
				require.NoError(k, err)
				results[i] = in
				go func() {
					for out.Send(k.Context(), item) == nil {
					}
				}()
			}
			stats := k.stats(server)
			require.Equal(k, streams, stats.Connections[0].InFlight)
			require.Less(k, stats.BudgetUsed, budget*2/3)

			close(listen)
			for _, in := range results {
				_, err := in.Recv(k.Context())
				require.NoError(k, err)
			}
			time.Sleep(2 * time.Second)
			require.Zero(k, k.stats(server).BudgetUsed)
		})
	}
}

func TestUploadsBeyondTheBudgetTakeTurns(t *testing.T) {
	for size, budget := range map[int]int{30 << 10: 1 << 20, 256 << 10: 4 << 20} {
		kitBubble(t, func(k *kit) {
			const clients, items = 60, 4
			k.pool(dispatch.Spec{}, upload.Handle(func(ctx context.Context, in *dispatch.Receiver[[]byte], out *dispatch.Sender[int]) error {
				for range items {
					time.Sleep(20 * time.Millisecond)
					if _, err := in.Recv(ctx); err != nil {
						return err
					}
				}
				return out.Send(ctx, items)
			}))
			server, item := k.serve(conn.ServerConfig{Budget: budget}), make([]byte, size)
			kitEach(clients, func(int) {
				out, in, err := upload.Open(k.Context(), k.client(conn.ClientConfig{}))
				if !assert.NoError(k, err) {
					return
				}
				for range items {
					assert.NoError(k, out.Send(k.Context(), item))
				}
				_, err = in.Recv(k.Context())
				assert.NoError(k, err)
			})
			time.Sleep(2 * time.Second)
			require.Zero(k, k.stats(server).BudgetUsed)
		})
	}
}

// neverReads starts a service whose uploads last until they are cancelled.
func (k *kit) neverReads() {
	k.pool(dispatch.Spec{}, upload.Handle(func(ctx context.Context, _ *dispatch.Receiver[[]byte], _ *dispatch.Sender[int]) error {
		<-ctx.Done()
		return ctx.Err()
	}))
}

func TestAnItemThatNeverGetsRoomEndsOnlyItsStream(t *testing.T) {
	for _, size := range []int{30 << 10, 60 << 10} {
		kitBubble(t, func(k *kit) {
			const clients, budget = 60, 1 << 20
			k.neverReads()
			server, start := k.serve(conn.ServerConfig{Budget: budget}), time.Now()
			var ended atomic.Int64
			kitEach(clients, func(int) {
				client := k.client(conn.ClientConfig{})
				out, in, err := upload.Open(k.within(15*time.Second), client)
				if !assert.NoError(k, err) {
					return
				}
				assert.NoError(k, out.Send(k.Context(), make([]byte, size)))
				if _, err = in.Recv(k.Context()); errors.Is(err, dispatch.Overloaded) {
					ended.Add(1)
					assert.Equal(k, 10*time.Second, time.Since(start))
					k.works(client, 10)
				}
			})
			assert.Greater(k, int(ended.Load()), clients/4)
			time.Sleep(2 * time.Second)
			require.Zero(k, k.stats(server).BudgetUsed)
		})
	}
}

func TestALargeItemOfNoOpenStreamGetsNoMemory(t *testing.T) {
	kitBubble(t, func(k *kit) {
		server := k.serve(conn.ServerConfig{})
		p := k.connect().greet(codec.Hello{})
		item := kitFrames(codec.Frame{Kind: codec.Item, ID: 7, Body: make([]byte, 1<<20)})
		p.put(item[:len(item)/2])
		assert.Zero(k, k.stats(server).BudgetUsed)
		p.put(item[len(item)/2:])
		p.send(kitCall(8, "on"))
		assert.Equal(k, "on", string(p.next().Body))
		require.NoError(k, p.Close())
	})
}

func TestItemsThatSwellTakeTurnsInTheBudget(t *testing.T) {
	kitBubble(t, func(k *kit) {
		type wide struct {
			Cells [128]int64 `json:",omitzero" cbor:",omitzero"`
		}
		const budget, each = 16 << 20, 2 << 20
		swell := dispatch.NewDuplex[[]wide, []byte](feedProtocol, "swell")
		var holders atomic.Int64
		k.pool(dispatch.Spec{}, swell.Handle(func(ctx context.Context, in *dispatch.Receiver[[]wide], out *dispatch.Sender[[]byte]) error {
			_, err := in.Recv(k.within(time.Millisecond))
			if err != nil { // it has lost nothing by giving up
				_, err = in.Recv(ctx)
			}
			if err != nil {
				return err
			}
			assert.LessOrEqual(k, holders.Add(1), int64(budget/each))
			defer holders.Add(-1)
			time.Sleep(time.Second)
			return out.Send(ctx, make([]byte, 1<<20))
		}))
		server, client := k.serve(conn.ServerConfig{Budget: budget}), k.client(conn.ClientConfig{})
		kitEach(30, func(int) {
			out, in, err := swell.Open(k.within(time.Minute), client)
			if assert.NoError(k, err) {
				assert.NoError(k, out.Send(k.Context(), make([]wide, each>>10)))
				_, err = in.Recv(k.Context())
				assert.NoError(k, err)
			}
		})
		time.Sleep(2 * time.Second)
		require.Zero(k, k.stats(server).BudgetUsed)
	})
}
