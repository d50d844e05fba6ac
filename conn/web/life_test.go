package web

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

func TestACallerThatLeavesAtAnyStageLeavesNothingBehind(t *testing.T) {
	r := unstartedRig(t, conn.ServerConfig{})
	var begun, ended atomic.Int64
	inner := r.http.Config.Handler
	r.http.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		begun.Add(1)
		defer ended.Add(1)
		inner.ServeHTTP(w, request)
	})
	r.http.Start()
	idle := dispatch.Protocol{Name: "Idle", Codec: lab.Codec}
	r.add(dispatch.Spec{},
		dispatch.NewDuplex[*text, *text](idle, "Duplex").Handle(func(ctx context.Context, _ *dispatch.Receiver[*text], _ *dispatch.Sender[*text]) error {
			<-ctx.Done()
			return ctx.Err()
		}),
		dispatch.NewStream[*text, *text](idle, "Stream").Handle(func(ctx context.Context, _ *text, _ *dispatch.Sender[*text]) error {
			<-ctx.Done()
			return ctx.Err()
		}))

	const bare, enveloped = "application/json", "application/connect+json"
	large := `"` + strings.Repeat("x", 100_000) + `"`
	for _, stage := range []struct {
		name, path, format, body string
		unsent                   int
	}{
		{"inside a body", "/test.Lab/Echo", bare, large[:50_000], 50_000},
		{"in a call", "/test.Lab/Hold", bare, large, 0},
		{"in an enveloped call", "/test.Lab/Hold", enveloped, envelopes(large), 0},
		{"in a busy stream", "/test.Lab/Repeat", enveloped, envelopes(large), 0},
		{"in a quiet stream", "/Idle/Stream", enveloped, envelopes(large), 0},
		{"inside an item", "/test.Lab/Mirror", enveloped, envelopes(large)[:50_000], 50_000},
		{"between items", "/test.Lab/Mirror", enveloped, envelopes(large), 50_000},
		{"ahead of its handler", "/Idle/Duplex", enveloped, envelopes(large, large), 50_000},
		{"in a watch", "/grpc.health.v1.Health/Watch", enveloped, envelopes("{}"), 0},
	} {
		for version, client := range map[string]*http.Client{"HTTP/1.1": r.http.Client(), "HTTP/2": r.h2} {
			if stage.path == "/Idle/Duplex" && client != r.h2 {
				continue // that takes a minute; see stall_test.go
			}
			t.Run(stage.name+" "+version, func(t *testing.T) {
				before, endedBefore := begun.Load(), ended.Load()
				ctx, leave := context.WithCancel(t.Context())
				defer leave()
				var body io.Reader = strings.NewReader(stage.body)
				if stage.unsent > 0 {
					rest, _ := io.Pipe()
					context.AfterFunc(ctx, func() { rest.Close() })
					body = io.MultiReader(body, rest)
				}
				request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.http.URL+stage.path, body)
				require.NoError(t, err)
				request.ContentLength = int64(len(stage.body) + stage.unsent)
				request.Header.Set("Content-Type", stage.format)
				go client.Do(request) //nolint:errcheck,bodyclose // It is cancelled.
				require.Eventually(t, func() bool { return begun.Load() > before }, time.Minute, time.Millisecond)
				time.Sleep(50 * time.Millisecond) // to reach the stage; an earlier one must pass too
				leave()
				require.Eventually(t, func() bool { return ended.Load() > endedBefore }, time.Minute, time.Millisecond)
			})
		}
	}
	r.holdsNothing()
}

func TestCallsPassAgainAfterTheServerRestarts(t *testing.T) {
	r := unstartedRig(t, conn.ServerConfig{})
	sys := actor.NewSystem(actor.Config{Logger: new(zerolog.Nop())})
	defer sys.Stop(context.Background()) //nolint:errcheck // The test is over.
	group, err := actor.Supervise(sys, actor.Spec{Children: actor.Policy{Strategy: actor.OneForAll}})
	require.NoError(t, err)
	r.server, err = conn.Listen(group, "127.0.0.1:0", conn.ServerConfig{})
	require.NoError(t, err)
	r.add(dispatch.Spec{}, r.routes()...)
	sibling, err := actor.Spawn(group, actor.Spec{}, func(*actor.Context[error]) (actor.Receive[error], error) {
		return func(_ context.Context, crash error) error { return crash }, nil
	})
	require.NoError(t, err)
	r.http.Config.Handler = Handler(r.server)
	r.http.Start()

	for range 2 {
		running := r.begin(t.Context(), hold, strings.Repeat("x", 100_000))
		handler := <-r.held
		require.NoError(t, sibling.Send(t.Context(), errors.New("crash")))
		r.failed(<-running, connect.CodeUnavailable, "unknown")
		<-handler.Done()
		for {
			_, err := r.call(t.Context(), echo, "hi")
			if err == nil {
				break
			}
			require.Equal(t, connect.CodeUnavailable, connect.CodeOf(err), "%v", err)
		}
		r.holdsNothing()
	}
}

func TestShutdownLetsAMovingDuplexFinish(t *testing.T) {
	r := newRig(t, conn.ServerConfig{})
	running := r.begin(t.Context(), hold, "") // while it runs, no stream is ended as quiet
	<-r.held
	stream := r.client(mirror, connect.WithGRPC()).CallBidiStream(t.Context())
	exchange := func(value string) {
		require.NoError(t, stream.Send(&text{Value: value}))
		got, err := stream.Receive()
		require.NoError(t, err)
		require.Equal(t, len(value), len(got.GetValue()))
	}
	exchange("before")
	shutDown := make(chan error, 1)
	go func() { shutDown <- r.server.Shutdown(t.Context()) }()
	for err := error(nil); err == nil; {
		_, err = r.call(t.Context(), echo, "")
	}
	for range 3 {
		exchange(strings.Repeat("x", 100_000))
	}
	require.NoError(t, stream.CloseRequest())
	_, err := stream.Receive()
	require.ErrorIs(t, err, io.EOF)
	close(r.release)
	require.NoError(t, <-running)
	require.NoError(t, <-shutDown)
}
