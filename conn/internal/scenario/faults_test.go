package scenario

import (
	"context"
	"errors"
	"io"
	"net"
	"runtime"
	"sync"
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

func TestFailedSetUpIsReportedAndNotCached(t *testing.T) {
	errStep := errors.New("this step failed")
	answer := func(text string) func(*kit) (net.Conn, error) {
		return func(*kit) (net.Conn, error) {
			near, far := net.Pipe()
			go func() {
				defer far.Close()
				_, _ = codec.ReadHello(far)
				_, _ = io.WriteString(far, text)
			}()
			return near, nil
		}
	}
	hello := string(codec.AppendHello(nil, codec.Hello{MaxBody: 1000}))
	for name, c := range map[string]struct {
		dial func(*kit) (net.Conn, error)
		code dispatch.Code
		text string
	}{
		"dial error":     {func(*kit) (net.Conn, error) { return nil, errStep }, dispatch.Unavailable, "this step failed"},
		"dial panic":     {func(*kit) (net.Conn, error) { panic(errStep) }, dispatch.Unavailable, "crashed"},
		"no hello":       {answer(""), dispatch.Unavailable, "no answer to the handshake"},
		"cut hello":      {answer(hello[:len(hello)-2]), dispatch.Unavailable, "no answer to the handshake"},
		"other protocol": {answer("SSH-2.0-OpenSSH\r\n"), dispatch.Invalid, "check the address and port"},
		"other version":  {answer("STGC\x02"), dispatch.Invalid, "upgrade the older side"},
	} {
		t.Run(name, func(t *testing.T) {
			kitBubble(t, func(k *kit) {
				k.serve(conn.ServerConfig{})
				var used atomic.Bool
				client := k.client(conn.ClientConfig{Attempts: 1, Dialer: func(ctx context.Context, network, address string) (net.Conn, error) {
					if used.Swap(true) {
						return k.dialer(ctx, network, address)
					}
					return c.dial(k)
				}})
				_, err := kitEcho.Call(k.Context(), client, nil)
				k.failed(err, c.code, dispatch.NotRun, c.text)
				require.Equal(k, name == "dial error", errors.Is(err, errStep))
				require.Equal(k, name == "dial panic", len(k.takeCrashes()) > 0)
				time.Sleep(20 * time.Millisecond)
				k.works(client, 1)
			})
		})
	}
}

func TestDialsStopAtTheConfiguredAttempts(t *testing.T) {
	kitBubble(t, func(k *kit) {
		client := k.client(conn.ClientConfig{Attempts: 3})
		time.Sleep(time.Minute)
		require.Zero(k, k.dials.Load(), "it dials on first use")
		_, err := kitEcho.Call(k.Context(), client, nil)
		k.failed(err, dispatch.Unavailable, dispatch.NotRun, "cannot connect to "+kitAddress)
		time.Sleep(time.Minute)
		require.EqualValues(k, 3, k.dials.Load())
	})
}

func TestBoundButUnservedPortTimesOut(t *testing.T) {
	kitBubble(t, func(k *kit) {
		k.network.Listen(kitAddress)
		start := time.Now()
		_, err := kitEcho.Call(k.Context(), k.client(conn.ClientConfig{Attempts: 1}), nil)
		k.failed(err, dispatch.Unavailable, dispatch.NotRun, "no answer within 5s")
		require.NotErrorIs(k, err, context.DeadlineExceeded)
		require.Equal(k, 5*time.Second, time.Since(start))
		_, err = kitEcho.Call(k.within(time.Second), k.client(conn.ClientConfig{}), nil)
		k.failed(err, dispatch.DeadlineExceeded, dispatch.NotRun, "deadline")
	})
}

func TestHalfOpenConnectionIsFoundInSecondsOnBothSides(t *testing.T) {
	kitBubble(t, func(k *kit) {
		server, client := k.pair()
		call := k.sleeping(k.Context(), client, time.Hour)
		k.network.Silence()
		start := time.Now()
		k.failed(<-call, dispatch.Unavailable, dispatch.Unknown, "gone silent")
		require.LessOrEqual(k, time.Since(start), 5*time.Second)
		time.Sleep(time.Second)
		require.Empty(k, k.stats(server).Connections)
		require.EqualValues(k, 1, k.cancelled.Load())
		k.network.Heal()
		k.works(client, 1)
	})
}

func TestDeadPeerIsFoundEvenIfEveryCallerGivesUpFirst(t *testing.T) {
	kitBubble(t, func(k *kit) {
		_, client := k.pair()
		k.works(client, 1)
		k.network.Silence()
		k.network.Heal()
		for failures := 0; <-k.sleeping(k.within(100*time.Millisecond), client, 0) != nil; failures++ {
			require.Less(k, failures, 30)
			time.Sleep(100 * time.Millisecond)
		}
	})
}

func TestBrokenConnectionLeavesACallUnknownAndLosesNoSend(t *testing.T) {
	kitBubble(t, func(k *kit) {
		_, client := k.pair()
		require.NoError(k, kitLog.Send(k.Context(), client, kitEntry(0, 0)))
		call := k.sleeping(k.Context(), client, time.Hour)
		k.network.Silence()
		for i := range 3 {
			require.NoError(k, kitLog.Send(k.Context(), client, kitEntry(i+1, 0)))
		}
		synctest.Wait()
		k.network.Cut()
		k.network.Heal()
		k.failed(<-call, dispatch.Unavailable, dispatch.Unknown, "was lost")
		k.works(client, 1)
		synctest.Wait()
		require.EqualValues(k, 2, k.runs.Load())
		k.inOrder(4)
	})
}

func TestOutageCostsFewDialsAndCallsResume(t *testing.T) {
	kitBubble(t, func(k *kit) {
		_, client := k.pair()
		k.works(client, 1)
		k.network.Cut()
		synctest.Wait()
		time.AfterFunc(2*time.Second, k.network.Heal)
		start := time.Now()
		kitEach(1000, func(int) {
			for time.Since(start) < 5*time.Second {
				_, err := kitEcho.Call(k.Context(), client, nil)
				if err == nil || !assert.Equal(k, dispatch.NotRun, dispatch.OutcomeOf(err)) {
					return
				}
			}
		})
		require.EqualValues(k, 1001, k.runs.Load())
		require.Less(k, k.dials.Load(), int64(15))
	})
}

func TestOutcomesStayTrueWhileTheServerComesAndGoes(t *testing.T) {
	kitBubble(t, func(k *kit) {
		var ran, told sync.Map
		mark := dispatch.NewMethod[int64, int64](dispatch.Protocol{Name: "Marks"}, "mark")
		k.pool(dispatch.Spec{}, mark.Handle(func(_ context.Context, n int64) (int64, error) {
			_, twice := ran.LoadOrStore(n, true)
			assert.False(k, twice)
			time.Sleep(time.Duration(n%5) * time.Millisecond)
			return n, nil
		}))
		client := k.client(conn.ClientConfig{Attempts: 2})
		var next atomic.Int64
		var over atomic.Bool
		kitEach(101, func(i int) {
			for round := 0; i == 100 && round < 18; round++ {
				server := k.serve(conn.ServerConfig{})
				time.Sleep(30 * time.Millisecond)
				if round%3 == 0 {
					k.network.Cut()
					k.network.Heal()
				}
				assert.NoError(k, []func(context.Context) error{server.Stop, server.Shutdown}[round%2](k.Context()))
				time.Sleep(time.Duration(round%4) * 5 * time.Millisecond)
				over.Store(round == 17)
			}
			for !over.Load() {
				n := next.Add(1)
				got, err := mark.Call(k.within(time.Duration(1+n%20)*time.Millisecond), client, n)
				assert.True(k, err != nil || got == n)
				told.Store(n, dispatch.OutcomeOf(err))
				time.Sleep(5 * time.Millisecond)
			}
		})
		time.Sleep(time.Second)
		count := map[any]int{}
		for n, outcome := range told.Range {
			_, did := ran.Load(n)
			require.True(k, outcome == dispatch.Unknown || did == (outcome != dispatch.NotRun), "call %d: %v, but ran is %v", n, outcome, did)
			count[outcome]++
		}
		require.Positive(k, min(count[dispatch.Succeeded], count[dispatch.NotRun], count[dispatch.Unknown]), "%v", count)
	})
}

// kitGroup returns a one-for-all supervisor, and a function that restarts its children.
func kitGroup(k *kit) (*actor.Supervisor, func()) {
	group, err := actor.Supervise(k.sys, actor.Spec{Children: actor.Policy{Strategy: actor.OneForAll, MaxRestarts: -1, Backoff: -1}})
	require.NoError(k, err)
	started := make(chan struct{}, 1)
	fuse, err := actor.Spawn(group, actor.Spec{Restart: actor.Permanent}, func(*actor.Context[struct{}]) (actor.Receive[struct{}], error) {
		started <- struct{}{}
		return func(context.Context, struct{}) error { return actor.Done }, nil
	})
	require.NoError(k, err)
	<-started
	return group, func() {
		assert.NoError(k, fuse.Send(k.Context(), struct{}{}))
		<-started
	}
}

func TestClientRestartsPromptlyUnderAFloodOfCallers(t *testing.T) {
	kitBubble(t, func(k *kit) {
		k.serve(conn.ServerConfig{})
		group, restart := kitGroup(k)
		client, err := conn.Dial(group, kitAddress, conn.ClientConfig{Dialer: k.dialer})
		require.NoError(k, err)
		start := time.Now()
		for range 3 {
			var wg sync.WaitGroup
			for range 1000 {
				wg.Go(func() {
					if _, err := kitSleep.Call(k.Context(), client, time.Second); err != nil {
						k.works(client, 1)
					}
				})
			}
			synctest.Wait()
			restart()
			wg.Wait()
		}
		require.Less(k, time.Since(start), 4*time.Second)
	})
}

func TestCallsGivenUpOnDoNotPileUpBehindAPeerThatDoesNotRead(t *testing.T) {
	kitBubble(t, func(k *kit) {
		listener := k.network.Listen(kitAddress)
		client := k.client(conn.ClientConfig{})
		k.sleeping(k.within(time.Millisecond), client, 0)
		server := k.peer(listener.Accept()).greet(codec.Hello{MaxBody: 1 << 20})
		server.pinging()
		body, before := make([]byte, 1<<20), kitHeap()
		for range 128 {
			_, err := kitEcho.Call(k.within(time.Second), client, body)
			require.ErrorIs(k, err, context.DeadlineExceeded)
		}
		require.Less(k, kitHeap()-before, 64<<20)

		result := k.sleeping(k.Context(), client, time.Second)
		f, start := server.next(), time.Now()
		for f.Kind != codec.Call || f.Route.Method != "sleep" || f.ID == 1 {
			require.Zero(k, time.Since(start), "the call goes out as soon as the peer reads")
			f = server.next()
		}
		server.send(codec.Frame{Kind: codec.Reply, ID: f.ID})
		require.NoError(k, <-result)
		require.NoError(k, client.Stop(k.Context()))
	})
}

func kitHeap() int {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}

func TestSendsThatWereNotAdmittedGoAgainInOrder(t *testing.T) {
	kitBubble(t, func(k *kit) {
		listener := k.network.Listen(kitAddress)
		client, sizes := k.client(conn.ClientConfig{}), []int{0, 40000, 40000, 5000, 0}
		go func() {
			for n, size := range sizes {
				if n == 3 {
					time.Sleep(time.Second)
				}
				assert.NoError(k, kitLog.Send(k.Context(), client, kitEntry(n, size)))
			}
		}()
		old := k.peer(listener.Accept()).greet(codec.Hello{})
		old.send(codec.Frame{Kind: codec.Reply, ID: old.next().ID})
		old.next()
		old.next()
		old.send(codec.Frame{Kind: codec.GoAway, Flags: codec.End, ID: 1})

		fresh := k.peer(listener.Accept()).greet(codec.Hello{Bytes: 50000})
		time.Sleep(2 * time.Second)
		for n := 1; n < len(sizes); n++ {
			f := fresh.next()
			require.Equal(k, kitEntry(n, 0), f.Body[:4])
			fresh.send(codec.Frame{Kind: codec.Reply, ID: f.ID}, codec.Frame{Kind: codec.Credit, Route: f.Route, Count: 1})
		}
	})
}
