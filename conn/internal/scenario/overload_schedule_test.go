package scenario

import (
	"context"
	"errors"
	"fmt"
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
	"github.com/stagecoach/stagecoach/dispatch"
)

// offer starts a call with a 200 ms deadline at every interval for 2 s, and
// returns how many were answered. The others must be refusals or time-outs.
func (r *loadRig) offer(to dispatch.Target, every time.Duration) int {
	var answered atomic.Int64
	var wg sync.WaitGroup
	for range 2 * time.Second / every {
		wg.Go(func() {
			ctx, cancel := context.WithTimeout(r.Context(), 200*time.Millisecond)
			defer cancel()
			if _, err := loadWork.Call(ctx, to, ""); err == nil {
				answered.Add(1)
			} else if !errors.Is(err, dispatch.Overloaded) {
				assert.ErrorIs(r, err, dispatch.DeadlineExceeded)
			}
		})
		time.Sleep(every)
	}
	wg.Wait()
	return int(answered.Load())
}

func TestAnswersStayAtCapacityUnderTenTimesTheLoad(t *testing.T) {
	underLoad(t, func(r *loadRig) {
		r.serve(conn.ServerConfig{}, r.pool(dispatch.Spec{Handlers: 2}, loadTaking(20*time.Millisecond)))
		assert.GreaterOrEqual(r, r.offer(r.dial(conn.ClientConfig{}), time.Millisecond), 195, "of 200")
	})
}

func TestTwoFloodsShareAServiceEvenly(t *testing.T) {
	underLoad(t, func(r *loadRig) {
		r.serve(conn.ServerConfig{}, r.pool(dispatch.Spec{Handlers: 2}, loadTaking(20*time.Millisecond)))
		heavy := make(chan int)
		go func() { heavy <- r.offer(r.dial(loadOneTry), 2*time.Millisecond) }()
		assert.InDelta(r, 100, r.offer(r.dial(loadOneTry), 10*time.Millisecond), 15)
		assert.InDelta(r, 100, <-heavy, 15)
	})
}

func TestSlowRepliesTriggerBackOff(t *testing.T) {
	underLoad(t, func(r *loadRig) {
		r.serve(conn.ServerConfig{}, r.pool(dispatch.Spec{Handlers: 1}, loadTaking(time.Second)))
		begin := time.Now()
		errs := r.start(20, loadWork, r.dial(loadOneTry), "")()
		assert.NoError(r, errors.Join(errs[:8]...), "they start within a quarter of their 30 s")
		for _, err := range errs[8:] {
			r.requireError(err, dispatch.Overloaded, dispatch.NotRun)
			refusal, _ := errors.AsType[*dispatch.Error](err)
			assert.Positive(r, refusal.RetryAfter)
		}
		assert.Equal(r, 8*time.Second, time.Since(begin))
	})
}

// loadCodec is CBOR that counts what it decodes.
type loadCodec struct {
	codec.Codec
	decoded *atomic.Int64
}

func (c loadCodec) Decode(data []byte, into any) error {
	c.decoded.Add(1)
	return c.Codec.Decode(data, into)
}

// countingPool is a service of the returned method that counts decoded requests.
func (r *loadRig) countingPool(f loadHandler) (dispatch.Method[string, string], *dispatch.Service, *atomic.Int64) {
	decoded := new(atomic.Int64)
	declare := func(c codec.Codec) dispatch.Method[string, string] {
		return dispatch.NewMethod[string, string](dispatch.Protocol{Name: "Counted", Codec: c}, "work")
	}
	service, err := dispatch.Pool(r.sys, dispatch.Spec{Handlers: 1}, declare(loadCodec{codec.CBOR, decoded}).Handle(f))
	require.NoError(r, err)
	return declare(codec.CBOR), service, decoded
}

func TestExpiredCallsAreNotDecoded(t *testing.T) {
	underLoad(t, func(r *loadRig) {
		jam := make(loadJam)
		method, service, decoded := r.countingPool(jam.handle)
		r.serve(conn.ServerConfig{}, service)
		client := r.dial(loadOneTry)
		running := r.start(1, method, client, "")
		for range 10 { // some are swept out, and the last are met by the handler
			ctx, cancel := context.WithTimeout(r.Context(), 13*time.Millisecond)
			_, err := method.Call(ctx, client, "")
			cancel()
			require.ErrorIs(r, err, context.DeadlineExceeded)
		}
		synctest.Wait()
		close(jam)
		require.NoError(r, running()[0])
		r.call(method, client, "")
		assert.EqualValues(r, 2, decoded.Load())
	})
}

func TestEachLaneGetsThroughAFloodOfTheOthers(t *testing.T) {
	methods := []dispatch.Method[string, string]{loadWork, loadHealth, loadReplicate}
	for i, free := range methods {
		underLoad(t, func(r *loadRig) {
			jam := make(loadJam)
			r.serve(conn.ServerConfig{Window: 4}, r.pool(dispatch.Spec{Handlers: 1, Queue: 3}, jam.handle))
			client := r.dial(loadOneTry)
			first, second := r.start(8, methods[(i+1)%3], client, ""), r.start(8, methods[(i+2)%3], client, "")
			begin := time.Now()
			r.call(free, client, "quick")
			assert.Zero(r, time.Since(begin))
			close(jam)
			first()
			second()
		})
	}
}

func TestPriorityCallGetsThroughAFullBudget(t *testing.T) {
	underLoad(t, func(r *loadRig) {
		jam := make(loadJam)
		r.serve(conn.ServerConfig{Budget: 32 << 10}, r.pool(dispatch.Spec{}, jam.handle))
		client := r.dial(loadOneTry)
		flood := r.start(200, loadWork, client, "")
		_, err := loadWork.Call(r.Context(), client, "quick")
		r.requireError(err, dispatch.Overloaded, dispatch.NotRun)
		r.call(loadHealth, client, "quick")
		close(jam)
		flood()
	})
}

func TestPriorityCallPassesAServiceActorsBacklog(t *testing.T) {
	underLoad(t, func(r *loadRig) {
		service, err := dispatch.Spawn(r.sys, dispatch.Spec{}, func(*dispatch.Instance) (dispatch.Routes, error) {
			return dispatch.Routes{loadWork.Handle(loadTaking(10 * time.Millisecond)), loadHealth.Handle(loadTaking(0))}, nil
		})
		require.NoError(r, err)
		r.serve(conn.ServerConfig{}, service)
		client := r.dial(loadOneTry)
		flood := r.start(50, loadWork, client, "")
		begin := time.Now()
		r.call(loadHealth, client, "")
		assert.LessOrEqual(r, time.Since(begin), 10*time.Millisecond)
		assert.NoError(r, errors.Join(flood()...))
	})
}

func TestServerDecidesWhoUsesWhichLane(t *testing.T) {
	adminsChoose := func(info dispatch.Info) dispatch.Lane {
		if info.Peer.Identity == "admin" {
			return info.Lane
		}
		return dispatch.Normal
	}
	for _, c := range []struct {
		hook   func(dispatch.Info) dispatch.Lane
		who    string
		method dispatch.Method[string, string]
		want   string
	}{
		{nil, "admin", loadWork, "normal"},
		{nil, "admin", dispatch.NewMethod[string, string](loadProtocol, "work", dispatch.Priority), "normal"},
		{nil, "guest", loadReplicate, "replication"},
		{adminsChoose, "admin", loadWork, "priority"},
		{adminsChoose, "guest", loadHealth, "normal"},
	} {
		underLoad(t, func(r *loadRig) {
			r.serve(conn.ServerConfig{Authenticate: loadTokenIsIdentity, Lane: c.hook}, r.pool(dispatch.Spec{},
				func(ctx context.Context, _ string) (string, error) { return dispatch.InfoOf(ctx).Lane.String(), nil }))
			lane, err := c.method.Call(dispatch.WithLane(r.Context(), dispatch.Priority), r.dial(conn.ClientConfig{Token: loadToken(c.who)}), "")
			require.NoError(r, err)
			assert.Equal(r, c.want, lane)
		})
	}
}

func TestQuietClientPassesAFloodThatFillsTheQueue(t *testing.T) {
	underLoad(t, func(r *loadRig) {
		r.serve(conn.ServerConfig{}, r.pool(dispatch.Spec{Handlers: 1, Queue: 50}, loadTaking(10*time.Millisecond)))
		flood := r.start(100, loadWork, r.dial(loadOneTry), "")
		quiet := r.dial(loadOneTry)
		for range 10 {
			begin := time.Now()
			r.call(loadWork, quiet, "")
			assert.LessOrEqual(r, time.Since(begin), 30*time.Millisecond)
			time.Sleep(20 * time.Millisecond)
		}
		flood()
	})
}

func TestFloodOnOneKeyLeavesRoomForAnotherCallersKey(t *testing.T) {
	underLoad(t, func(r *loadRig) {
		jam := make(loadJam)
		service, err := dispatch.Keyed(r.sys, dispatch.Spec{Queue: 10}, func(*dispatch.Instance) (dispatch.Routes, error) {
			return dispatch.Routes{loadWork.Handle(jam.handle)}, nil
		}, loadWork)
		require.NoError(r, err)
		r.serve(conn.ServerConfig{}, service)
		flood := r.start(20, loadWork, dispatch.Key(r.dial(loadOneTry), "hot"), "")
		_, err = loadWork.Call(r.Context(), dispatch.Key(r.dial(loadOneTry), "cold"), "quick")
		assert.NoError(r, err)
		close(jam)
		flood()
	})
}

func TestFairnessIsByIdentityElseByClientAndKeepsOrder(t *testing.T) {
	for identity, share := range map[string]int{"many": 50, "": 25} {
		underLoad(t, func(r *loadRig) {
			var order loadLog[string]
			r.serve(conn.ServerConfig{Authenticate: loadTokenIsIdentity}, r.pool(dispatch.Spec{Handlers: 1},
				func(_ context.Context, request string) (string, error) {
					order.add(request)
					time.Sleep(10 * time.Millisecond)
					return "", nil
				}))
			for name, token := range map[string]string{"a": identity, "b": identity, "c": identity, "lone": "lone"} {
				client := r.dial(conn.ClientConfig{Token: loadToken(token)})
				for i := range 100 {
					require.NoError(r, loadWork.Send(r.Context(), client, fmt.Sprint(name, " ", i)))
				}
			}
			time.Sleep(5 * time.Second)

			require.Len(r, order.all(), 400)
			next := map[string]int{}
			for i, request := range order.all() {
				name, number, _ := strings.Cut(request, " ")
				require.Equal(r, fmt.Sprint(next[name]), number)
				next[name]++
				if i == 99 {
					assert.InDelta(r, share, next["lone"], 6, "of the first 100, with identity %q", identity)
				}
			}
		})
	}
}
