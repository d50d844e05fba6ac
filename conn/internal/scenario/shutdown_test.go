package scenario

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

func TestShutdownDeliversEverySendInOrder(t *testing.T) {
	for _, window := range []int{1, 16, 0} {
		kitBubble(t, func(k *kit) {
			server, client := k.serve(conn.ServerConfig{Window: window}), k.client(conn.ClientConfig{})
			k.logPause.Store(int64(time.Millisecond))
			for i := range 2000 {
				require.NoError(k, kitLog.Send(k.Context(), client, kitEntry(i, []int{0, 5000, 40000}[i%100/49])))
			}
			require.NoError(k, client.Shutdown(k.Context()))
			require.NoError(k, server.Shutdown(k.Context()))
			k.inOrder(2000)
			require.Empty(k, k.logged())
		})
	}
}

func TestServerShutdownHandlesEverySendThatWasAccepted(t *testing.T) {
	for _, window := range []int{4, 0} {
		kitBubble(t, func(k *kit) {
			server, client := k.serve(conn.ServerConfig{Window: window}), k.client(conn.ClientConfig{})
			accepted := 0
			for ; kitLog.Send(k.Context(), client, kitEntry(accepted, 0)) == nil; accepted++ {
				if accepted == 500 {
					go func() { assert.NoError(k, server.Shutdown(context.Background())) }()
				}
			}
			<-server.Done()
			k.inOrder(accepted)
		})
	}
}

func TestShutdownLetsRunningCallsFinish(t *testing.T) {
	for _, side := range []int{0, 1} {
		kitBubble(t, func(k *kit) {
			server, client := k.pair()
			call, start := k.sleeping(k.Context(), client, 10*time.Second), time.Now()
			ending := []actor.Handle{server.Handle, client.Handle}[side]
			go func() { assert.NoError(k, ending.Shutdown(context.Background())) }()
			synctest.Wait()
			_, err := kitEcho.Call(k.Context(), client, nil)
			k.failed(err, dispatch.Unavailable, dispatch.NotRun, kitAddress)
			require.NoError(k, <-call)
			<-ending.Done()
			require.NoError(k, ending.Err())
			require.Equal(k, 10*time.Second, time.Since(start))
		})
	}
}

func TestShutdownFlushesAndClosesThoughTheClientNeverDoes(t *testing.T) {
	kitBubble(t, func(k *kit) {
		server := k.serve(conn.ServerConfig{})
		p := k.connect().greet(codec.Hello{})
		p.send(codec.Frame{Kind: codec.Call, ID: 1, Route: kitRoute(kitSleep), Body: []byte{0x1a, 0x77, 0x35, 0x94, 0x00}}) // 2 s
		k.connect()                                                                                                         // and one that never says hello
		synctest.Wait()
		start := time.Now()
		require.NoError(k, server.Shutdown(k.Context()))
		require.Less(k, time.Since(start), 10*time.Second)
		require.Equal(k, codec.GoAway, p.next().Kind)
		require.Equal(k, "awake", string(p.next().Body))
		require.Equal(k, codec.Frame{Kind: codec.GoAway, Flags: codec.End, ID: 1, Body: []byte{}}, p.next())
		rest, _ := p.rest()
		require.Empty(k, rest)
	})
}

func TestShutdownWaitsForASlowLinkToTakeTheLastReply(t *testing.T) {
	kitBubble(t, func(k *kit) {
		server := k.serve(conn.ServerConfig{})
		client := k.client(conn.ClientConfig{Dialer: k.wrapping(kitSlowly(500 * time.Millisecond))})
		time.AfterFunc(time.Second, func() { assert.NoError(k, server.Shutdown(context.Background())) })
		k.works(client, 900<<10)
		<-server.Done()
	})
}

func TestShutdownGivesAMovingStreamTenSeconds(t *testing.T) {
	ticks := dispatch.NewStream[int, int](dispatch.Protocol{Name: "Clock"}, "ticks")
	for _, side := range []int{0, 1} {
		for seconds, took := range map[int]time.Duration{3: 3 * time.Second, 60: 10 * time.Second, 0: 2 * time.Second} {
			kitBubble(t, func(k *kit) {
				k.pool(dispatch.Spec{}, ticks.Handle(func(ctx context.Context, n int, out *dispatch.Sender[int]) (err error) {
					if n == 0 { // it never moves
						<-ctx.Done()
					}
					for i := 0; i < n && err == nil; i++ {
						time.Sleep(time.Second)
						err = out.Send(ctx, i)
					}
					return cmp.Or(err, ctx.Err())
				}))
				server, client := k.pair()
				in, err := ticks.Open(k.Context(), client, seconds)
				require.NoError(k, err)
				start := time.Now()
				go func() {
					assert.NoError(k, []actor.Handle{server.Handle, client.Handle}[side].Shutdown(context.Background()))
				}()
				for err == nil {
					_, err = in.Recv(k.Context())
				}
				require.Equal(k, seconds == 3, errors.Is(err, io.EOF), "%v", err)
				require.InDelta(k, took, time.Since(start), float64(time.Second))
			})
		}
	}
}

func TestShutdownHasATimeLimit(t *testing.T) {
	kitBubble(t, func(k *kit) {
		server, client := k.pair()
		call, start := k.sleeping(k.within(time.Hour), client, time.Hour), time.Now()
		require.ErrorIs(k, server.Shutdown(context.Background()), context.DeadlineExceeded)
		require.Equal(k, 30*time.Second, time.Since(start))
		k.failed(<-call, dispatch.Unavailable, dispatch.Unknown, "was lost")
	})
}

func TestInterruptedShutdownKeepsTheInterruption(t *testing.T) {
	kitBubble(t, func(k *kit) {
		_, client := k.pair()
		call := k.sleeping(k.Context(), client, time.Hour)
		ctx, cancel := context.WithCancel(k.Context())
		time.AfterFunc(time.Second, cancel)
		require.ErrorIs(k, client.Shutdown(ctx), context.Canceled)
		k.failed(<-call, dispatch.Unavailable, dispatch.Unknown, "stopped")
		<-client.Done()
	})
}

func TestStopCancelsHandlersAndTheirServiceWaitsForThem(t *testing.T) {
	kitBubble(t, func(k *kit) {
		var clean atomic.Bool
		work := dispatch.NewMethod[string, string](dispatch.Protocol{Name: "Slow"}, "work")
		k.pool(dispatch.Spec{}, work.Handle(func(ctx context.Context, _ string) (string, error) {
			<-ctx.Done()
			time.Sleep(2 * time.Second)
			clean.Store(true)
			return "", nil
		}))
		server, client := k.pair()
		time.AfterFunc(time.Second, func() { assert.NoError(k, server.Stop(context.Background())) })
		start := time.Now()
		_, err := work.Call(k.Context(), client, "")
		k.failed(err, dispatch.Unavailable, dispatch.Unknown, "was lost")
		require.NoError(k, k.sys.Stop(k.Context()))
		require.True(k, clean.Load())
		require.Equal(k, 3*time.Second, time.Since(start))
	})
}

func TestStoppedClientFailsEveryRequestTruthfully(t *testing.T) {
	kitBubble(t, func(k *kit) {
		k.serve(conn.ServerConfig{Window: 1})
		client := k.client(conn.ClientConfig{})
		require.NoError(k, kitLog.Send(k.Context(), client, kitEntry(0, 0)))
		running, waiting := k.sleeping(k.Context(), client, time.Hour), k.sleeping(k.Context(), client, time.Hour)
		require.NoError(k, client.Stop(k.Context()))
		k.failed(<-running, dispatch.Unavailable, dispatch.Unknown, "stopped")
		k.failed(<-waiting, dispatch.Unavailable, dispatch.NotRun, "stopped")
		k.failed(<-k.sleeping(k.Context(), client, 0), dispatch.Unavailable, dispatch.NotRun, "stopped")
		require.ErrorIs(k, kitLog.Send(k.Context(), client, kitEntry(1, 0)), actor.ErrStopped)
	})
}

// kitCloses counts how often a connection is closed.
type kitCloses struct {
	net.Conn
	count *atomic.Int64
}

func (c kitCloses) Close() error {
	c.count.Add(1)
	return c.Conn.Close()
}

func TestRacingClosesCloseEachSocketOnce(t *testing.T) {
	kitBubble(t, func(k *kit) {
		var closes atomic.Int64
		dialer := k.wrapping(func(c net.Conn) net.Conn { return kitCloses{c, &closes} })
		const rounds = 1000
		for i := range rounds {
			l := k.network.Listen(kitAddress)
			server := k.serveOn(kitAccepts{l, func() (net.Conn, error) {
				c, err := l.Accept()
				return kitCloses{c, &closes}, err
			}}, conn.ServerConfig{Idle: time.Second})
			client := k.client(conn.ClientConfig{Idle: time.Second, Dialer: dialer})
			k.works(client, 1)
			time.Sleep(time.Second)
			ends := []func(context.Context) error{server.Shutdown, client.Shutdown, server.Stop, client.Stop}
			kitEach(3, func(n int) { assert.NoError(k, ends[(i+n)%4](k.Context())) })
		}
		synctest.Wait()
		require.EqualValues(k, 2*rounds, closes.Load())
	})
}
