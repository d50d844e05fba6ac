package inspect_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"runtime/pprof"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/conntest"
	"github.com/stagecoach/stagecoach/conn/inspect"
	"github.com/stagecoach/stagecoach/dispatch"
)

var (
	work = dispatch.Protocol{Name: "Work", Version: 3}
	nap  = dispatch.NewMethod[time.Duration, string](work, "nap", dispatch.Idempotent)
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func napper(sys *actor.System, spec dispatch.Spec) *dispatch.Service {
	return must(dispatch.Spawn(sys, spec, func(*dispatch.Instance) (dispatch.Routes, error) {
		return dispatch.Routes{nap.Handle(func(ctx context.Context, d time.Duration) (string, error) { return "up", sleep(ctx, d) })}, nil
	}))
}

// sleeper sleeps as long as each message says, and crashes on a negative one.
func sleeper(parent actor.Parent, name string) actor.Ref[time.Duration] {
	return must(actor.Spawn(parent, actor.Spec{Name: name, Mailbox: 4}, func(*actor.Context[time.Duration]) (actor.Receive[time.Duration], error) {
		return func(ctx context.Context, d time.Duration) error {
			if d < 0 {
				panic("bad dream")
			}
			return sleep(ctx, d)
		}, nil
	}))
}

func take(t *testing.T, sys *actor.System, q inspect.Query) (inspect.Snapshot, map[string]inspect.Actor) {
	t.Helper()
	s, err := inspect.Take(t.Context(), sys, q)
	require.NoError(t, err)
	byPath := make(map[string]inspect.Actor)
	for _, a := range s.Actors {
		byPath[a.Path] = a
	}
	return s, byPath
}

func TestOnlyAnActorThatStaysOnOneMessageIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sys, ctx := actortest.NewSystem(t), t.Context()
		defer sys.Stop(ctx) //nolint:errcheck // The system's clean-up checks it.
		sleeper(sys, "idle")
		alone, jammed, steady := sleeper(sys, "alone"), sleeper(sys, "jammed"), sleeper(sys, "steady")
		require.NoError(t, alone.Send(ctx, time.Minute))
		for range 5 {
			require.NoError(t, jammed.Send(ctx, time.Hour))
			require.NoError(t, steady.Send(ctx, 900*time.Millisecond))
		}
		synctest.Wait()
		later := time.After(3 * time.Second)
		take(t, sys, inspect.Query{})
		<-later

		s, actors := take(t, sys, inspect.Query{})
		assert.Equal(t, 2, s.Stuck)
		assert.Equal(t, inspect.Actor{Path: "/alone", Name: "alone", Depth: 1, State: actor.Running, Capacity: 4, Busy: 3 * time.Second}, actors["/alone"])
		assert.True(t, actors["/jammed"].Stuck() && actors["/jammed"].Full())

		time.Sleep(time.Minute)
		_, actors = take(t, sys, inspect.Query{})
		assert.Zero(t, actors["/alone"].Busy)
		assert.Equal(t, 63*time.Second, actors["/jammed"].Busy)
	})
}

func TestSnapshotReportsCrashesAndDeadLettersWithoutStacks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sys, ctx := actortest.NewSystem(t), t.Context()
		require.NoError(t, sleeper(sys, "a/b").Send(ctx, -1))
		doomed := sleeper(sys, "doomed")
		require.NoError(t, errors.Join(doomed.Send(ctx, time.Hour), doomed.Send(ctx, 0), doomed.Send(ctx, 0)))
		synctest.Wait()
		require.NoError(t, doomed.Stop(ctx))

		s, actors := take(t, sys, inspect.Query{})
		assert.Equal(t, inspect.Actor{Path: "/a/b", Name: "a/b", Depth: 1, State: actor.Running, Capacity: 4, Restarts: 1, LastCrash: "panic: bad dream"}, actors["/a/b"])
		assert.EqualValues(t, 2, s.DeadLetters)
	})
}

func TestSnapshotShowsAStuckHandlerAndItsFullQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sys := actortest.NewSystem(t)
		service := napper(sys, dispatch.Spec{Name: "slow", Queue: 2})
		for range 4 {
			go nap.Call(t.Context(), service, 5*time.Second) //nolint:errcheck // The snapshot counts the outcomes.
			synctest.Wait()
		}
		time.Sleep(2 * time.Second)

		s, _ := take(t, sys, inspect.Query{})
		got, handler := s.Services[0], s.Actors[2]
		assert.Equal(t, inspect.Lane{Name: "normal", Queued: 2, Capacity: 2}, got.Lanes[0])
		assert.Equal(t, []int{1, 1, 1}, []int{got.Handlers, got.Busy, got.Stuck})
		assert.Equal(t, "Work.nap", handler.Method)
		assert.Equal(t, 2250*time.Millisecond, handler.Busy, "a full queue gets a second look")

		time.Sleep(time.Minute)
		s, _ = take(t, sys, inspect.Query{})
		assert.Zero(t, s.Stuck)
		assert.Equal(t, []inspect.Method{{Name: "Work.nap", Version: 3, Calls: 3, Refused: 1, QueueTime: 15 * time.Second, RunTime: 15 * time.Second}}, s.Services[0].Methods)
	})
}

func TestACrowdHidesNeitherTroubleNorTheRestOfTheTree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sys := actortest.NewSystem(t)
		defer sys.Stop(t.Context()) //nolint:errcheck // The system's clean-up checks it.
		crowd := must(actor.Supervise(sys, actor.Spec{Name: "crowd", Children: actor.Policy{Strategy: actor.Dynamic}}))
		for i := range 5000 { // more than one survey wakes
			if ref := sleeper(crowd, fmt.Sprint("n", i)); i == 4320 || i == 4321 {
				require.NoError(t, ref.Send(t.Context(), time.Hour))
			}
		}
		sleeper(sys, "late")
		for range 2 {
			synctest.Wait()
			take(t, sys, inspect.Query{})
			time.Sleep(time.Second)
		}

		s, actors := take(t, sys, inspect.Query{Limit: 20})
		assert.Len(t, s.Actors, 20)
		assert.Equal(t, 5003, s.Members)
		assert.Equal(t, 5003-20, actors["/crowd"].Omitted)
		assert.True(t, actors["/crowd/n4320"].Stuck() && actors["/crowd/n4321"].Stuck())
		assert.Contains(t, actors, "/late")

		s, actors = take(t, sys, inspect.Query{Match: "n4999"})
		assert.Len(t, s.Actors, 3)
		assert.Contains(t, actors, "/crowd/n4999")
	})
}

func serve(t *testing.T, cfg conn.ServerConfig) (*dispatch.Service, *conn.Client) {
	sys := actortest.NewSystem(t)
	service := napper(sys, dispatch.Spec{})
	server := must(conn.Listen(sys, "127.0.0.1:0", cfg, service))
	return service, dial(sys, server, "")
}

func dial(sys *actor.System, server *conn.Server, token string) *conn.Client {
	return must(conn.Dial(sys, server.Addr().String(), conn.ClientConfig{Attempts: 1, Token: func(context.Context) (string, error) { return token, nil }}))
}

func TestLookFindsServersClientsAndTheirCallsInFlight(t *testing.T) {
	service, client := serve(t, conn.ServerConfig{})
	for range 3 {
		go nap.Call(t.Context(), client, time.Hour) //nolint:errcheck // The test's end cancels it.
	}
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		s, err := inspect.Look.Call(context.Background(), client, inspect.Query{})
		require.NoError(t, err)
		require.Len(t, s.Services, 1, "the built-in service is left out")
		assert.Equal(t, 2, s.Services[0].Lanes[0].Queued)
		assert.Positive(t, s.Services[0].Lanes[0].Bytes)
		assert.Equal(t, []string{service.Path()}, s.Servers[0].Services)
		assert.Equal(t, 4, s.Servers[0].Connections[0].InFlight, "three naps and the look")
		assert.Contains(t, s.Servers[0].Connections[0].Peer, "127.0.0.1:")
		assert.Equal(t, 4, s.Clients[0].InFlight)
	}, 10*time.Second, 10*time.Millisecond)

	var profile bytes.Buffer
	require.NoError(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
	assert.Contains(t, profile.String(), `"actor":"`+service.Path()+"/handler#")
}

func TestHealthFollowsTheServices(t *testing.T) {
	service, client := serve(t, conn.ServerConfig{})
	check := func(name string) error {
		_, err := inspect.Check.Call(t.Context(), dispatch.Named(client, "any"), name)
		return err
	}
	assert.NoError(t, check(""))
	assert.NoError(t, check("Work"))
	assert.ErrorIs(t, check("Play"), dispatch.UnknownService)
	require.NoError(t, service.Stop(t.Context()))
	assert.ErrorIs(t, check(""), dispatch.Unavailable)
}

func TestAServiceOfYourOwnReplacesABuiltinOne(t *testing.T) {
	sys := actortest.NewSystem(t)
	own := must(dispatch.Pool(sys, dispatch.Spec{}, inspect.Check.Handle(
		func(context.Context, string) (struct{}, error) { return struct{}{}, errors.New("the disk is full") })))
	_, err := inspect.Check.Call(t.Context(), dial(sys, must(conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{}, own)), ""), "")
	assert.EqualError(t, err, "the disk is full")
}

func TestAnUnknownServiceIsNotToldOfTheBuiltinOnes(t *testing.T) {
	_, client := serve(t, conn.ServerConfig{})
	_, err := dispatch.NewMethod[string, string](dispatch.Protocol{Name: "Play"}, "x").Call(t.Context(), client, "")
	assert.ErrorContains(t, err, "on offer: Work (")
}

// distant makes loopback peers look as if they were on another machine.
type (
	distant     struct{ net.Listener }
	distantConn struct{ net.Conn }
)

func (l distant) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	return distantConn{c}, err
}

func (distantConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 1} }

func TestAStrangerGetsHealthButNeitherReflectionNorTheSnapshot(t *testing.T) {
	sys, ctx := actortest.NewSystem(t), t.Context()
	cfg := conn.ServerConfig{Authenticate: func(_ context.Context, _ dispatch.Peer, token string) (string, error) { return token, nil }}
	server := must(conn.Serve(sys, distant{must(net.Listen("tcp", "127.0.0.1:0"))}, cfg, napper(sys, dispatch.Spec{})))
	stranger, known := dial(sys, server, ""), dial(sys, server, "ops")

	_, err := inspect.Check.Call(ctx, stranger, "")
	assert.NoError(t, err)
	_, err = inspect.Describe.Call(ctx, stranger, struct{}{})
	assert.ErrorIs(t, err, dispatch.Denied)
	_, err = inspect.Look.Call(ctx, stranger, inspect.Query{})
	assert.ErrorIs(t, err, dispatch.Denied)

	methods, err := inspect.Describe.Call(ctx, known, struct{}{})
	require.NoError(t, err)
	assert.Equal(t, inspect.Signature{
		Protocol: "Work", Version: 3, Name: "nap", Shape: dispatch.Unary, Lane: "normal", Idempotent: true,
		Request:  inspect.Message{Codec: "cbor", Types: []inspect.Type{{Kind: inspect.Int, Name: "time.Duration", Size: 64}}},
		Response: inspect.Message{Codec: "raw", Types: []inspect.Type{{Kind: inspect.String}}},
	}, methods[0])
}

func TestInspectCanCloseTheSnapshotToLoopback(t *testing.T) {
	_, client := serve(t, conn.ServerConfig{Inspect: func(dispatch.Peer) bool { return false }})
	_, err := inspect.Look.Call(t.Context(), client, inspect.Query{})
	assert.ErrorIs(t, err, dispatch.Denied)
}

func TestAServerLinksNeitherHTTPNorOpenTelemetry(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "..").Output()
	require.NoError(t, err)
	require.Contains(t, string(out), "conn/inspect\n")
	for dependency := range strings.Lines(string(out)) {
		assert.NotRegexp(t, `^net/http|opentelemetry|prometheus|protobuf`, dependency)
	}
}

func TestAHandlerThatHoldsUpARestartIsStuckAndDelaysNoSnapshot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sys, ctx := actortest.NewSystem(t), t.Context()
		group := must(actor.Supervise(sys, actor.Spec{Name: "group", Children: actor.Policy{Strategy: actor.OneForAll}}))
		deaf := nap.Handle(func(_ context.Context, d time.Duration) (string, error) { time.Sleep(d); return "", nil })
		restarted, drained := must(dispatch.Pool(group, dispatch.Spec{}, deaf)), must(dispatch.Pool(sys, dispatch.Spec{Name: "drained"}, deaf))
		require.NoError(t, errors.Join(nap.Send(ctx, restarted, 4*time.Second), nap.Send(ctx, drained, 4*time.Second)))
		synctest.Wait()
		require.NoError(t, sleeper(group, "sibling").Send(ctx, -1))
		go drained.Shutdown(ctx) //nolint:errcheck // The system's clean-up checks it.
		synctest.Wait()
		take(t, sys, inspect.Query{})
		time.Sleep(time.Second)

		s, actors := take(t, sys, inspect.Query{})
		assert.Zero(t, s.Took)
		assert.Equal(t, actor.Stopping, actors[restarted.Path()].State)
		assert.Equal(t, 2, s.Stuck, "the handler of each")
		require.Len(t, s.Services, 1)
		assert.Equal(t, "drained", s.Services[0].Name)
		time.Sleep(4 * time.Second)
	})
}

func serveInMemory(t *testing.T, sys *actor.System, cfg conn.ServerConfig) (dial func() *conn.Client) {
	network := conntest.NewNetwork(t)
	server := must(conn.Serve(sys, network.Listen("127.0.0.1:0"), cfg, napper(sys, dispatch.Spec{})))
	return func() *conn.Client {
		return must(conn.Dial(sys, server.Addr().String(), conn.ClientConfig{Attempts: 1, Dialer: network.Dial}))
	}
}

func TestAConnectionStuckInAHookNeitherDelaysNorHidesItsServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sys, release := actortest.NewSystem(t), make(chan struct{})
		defer close(release)
		dial := serveInMemory(t, sys, conn.ServerConfig{Idle: time.Second, Authorize: func(dispatch.Info) error { <-release; return nil }})
		go nap.Call(t.Context(), dial(), 0) //nolint:errcheck // It is never admitted.
		for range 120 {
			time.Sleep(time.Second)
			synctest.Wait()
			s, _ := take(t, sys, inspect.Query{})
			require.Zero(t, s.Took)
			require.Len(t, s.Servers, 1)
		}
	})
}

func TestAServersCountsDoNotDipAsConnectionsClose(t *testing.T) {
	synctest.Test(t, countWhileClosing) // where no pause makes a server late with its report
}

func countWhileClosing(t *testing.T) {
	sys := actortest.NewSystem(t)
	dial := serveInMemory(t, sys, conn.ServerConfig{})
	for round := range 20 {
		var clients []*conn.Client
		for range 20 {
			clients = append(clients, dial())
			must(nap.Call(t.Context(), clients[len(clients)-1], 0))
		}
		for _, c := range clients {
			go c.Stop(t.Context()) //nolint:errcheck // The loop below waits for it.
		}
		for open := 1; open > 0; {
			s, _ := take(t, sys, inspect.Query{})
			require.EqualValues(t, 20*(round+1), s.Servers[0].Requests)
			open = s.Servers[0].Open
		}
	}
}

func TestAServiceWithItsOwnHealthCheckIsInTheSnapshot(t *testing.T) {
	sys := actortest.NewSystem(t)
	must(dispatch.Pool(sys, dispatch.Spec{Name: "own"},
		inspect.Check.Handle(func(context.Context, string) (struct{}, error) { return struct{}{}, nil })))
	s, _ := take(t, sys, inspect.Query{})
	assert.Len(t, s.Services, 1)
}
