package web

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec/protobuf"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

type (
	text  = wrapperspb.StringValue
	order struct {
		Item  string `json:"item"`
		Count int64  `json:"count"`
	}
)

var (
	shop     = dispatch.Protocol{Name: "Shop", Version: 1}
	sayHello = dispatch.NewMethod[string, string](shop, "sayHello")
	place    = dispatch.NewMethod[order, order](shop, "place", dispatch.AtMostOnce)
	ping     = dispatch.NewMethod[struct{}, struct{}](shop, "ping")

	lab    = dispatch.Protocol{Name: "test.Lab", Codec: protobuf.Codec}
	echo   = dispatch.NewMethod[*text, *text](lab, "Echo")
	hold   = dispatch.NewMethod[*text, *text](lab, "Hold")
	repeat = dispatch.NewStream[*text, *text](lab, "Repeat") // without end
	mirror = dispatch.NewDuplex[*text, *text](lab, "Mirror")
)

// rig is a server behind an HTTP server on loopback, which speaks HTTP/1.1 and HTTP/2.
type rig struct {
	*testing.T
	sys    *actor.System
	server *conn.Server
	http   *httptest.Server
	h2     *http.Client

	runs, sent atomic.Int64
	infos      chan dispatch.Info   // of sayHello
	held       chan context.Context // of hold, which then waits for release
	release    chan struct{}
	ended      chan error // of the streams
}

func newRig(t *testing.T, cfg conn.ServerConfig, origins ...string) *rig {
	r := unstartedRig(t, cfg, origins...)
	r.http.Start()
	return r
}

func unstartedRig(t *testing.T, cfg conn.ServerConfig, origins ...string) *rig {
	r := &rig{T: t, infos: make(chan dispatch.Info, 64), held: make(chan context.Context, 64), release: make(chan struct{}), ended: make(chan error, 64)}
	// Unlike zerolog.Nop, this logger reads what it is given, so the race detector sees that too.
	r.sys = actor.NewSystem(actor.Config{Logger: new(zerolog.New(io.Discard)), Observe: func(e actor.Event) {
		assert.NotContains(t, []actor.EventKind{actor.Crashed, actor.DeadLetter}, e.Kind, "%v", e.Err)
	}})
	var err error
	r.server, err = conn.Listen(r.sys, "127.0.0.1:0", cfg, r.pool(dispatch.Spec{}, r.routes()...))
	require.NoError(t, err)

	r.http = httptest.NewUnstartedServer(Handler(r.server, origins...))
	r.http.Config.Protocols = new(http.Protocols)
	r.http.Config.Protocols.SetHTTP1(true)
	r.http.Config.Protocols.SetUnencryptedHTTP2(true)
	r.h2 = r.newH2Client()
	t.Cleanup(func() {
		assert.NoError(t, r.sys.Stop(context.Background()))
		r.http.CloseClientConnections()
		r.http.Close()
	})
	return r
}

func (r *rig) newH2Client() *http.Client {
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	r.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

func (r *rig) routes() dispatch.Routes {
	return dispatch.Routes{
		sayHello.Handle(func(ctx context.Context, name string) (string, error) {
			r.runs.Add(1)
			r.infos <- dispatch.InfoOf(ctx)
			return "Hello " + name, nil
		}),
		place.Handle(func(_ context.Context, o order) (order, error) { r.runs.Add(1); return o, nil }),
		ping.Handle(func(context.Context, struct{}) (struct{}, error) { return struct{}{}, nil }),
		echo.Handle(func(_ context.Context, m *text) (*text, error) { r.runs.Add(1); return m, nil }),
		hold.Handle(func(ctx context.Context, _ *text) (*text, error) {
			r.held <- ctx
			select {
			case <-r.release:
				return &text{Value: "released"}, nil
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}),
		repeat.Handle(func(ctx context.Context, m *text, out *dispatch.Sender[*text]) (err error) {
			defer func() { r.ended <- err }()
			for ; err == nil; r.sent.Add(1) {
				err = out.Send(ctx, m)
			}
			return err
		}),
		mirror.Handle(func(ctx context.Context, in *dispatch.Receiver[*text], out *dispatch.Sender[*text]) (err error) {
			defer func() { r.ended <- err }()
			for {
				m, err := in.Recv(ctx)
				switch {
				case errors.Is(err, io.EOF):
					return nil
				case err != nil:
					return err
				case m.GetValue() == "quit":
					return dispatch.Aborted
				}
				if err := out.Send(ctx, m); err != nil {
					return err
				}
			}
		}),
	}
}

func (r *rig) pool(spec dispatch.Spec, routes ...dispatch.Route) *dispatch.Service {
	service, err := dispatch.Pool(r.sys, spec, routes...)
	require.NoError(r, err)
	return service
}

func (r *rig) add(spec dispatch.Spec, routes ...dispatch.Route) *dispatch.Service {
	service := r.pool(spec, routes...)
	require.NoError(r, r.server.Add(service))
	return service
}

// reply is an HTTP response that has been read.
type reply struct {
	*http.Response
	body string
}

// post sends JSON as curl does. headers are names and values in turn.
func (r *rig) post(path, body string, headers ...string) reply {
	r.Helper()
	return r.postFrom(strings.NewReader(body), path, headers...)
}

func (r *rig) postFrom(body io.Reader, path string, headers ...string) reply {
	r.Helper()
	request, err := http.NewRequestWithContext(r.Context(), http.MethodPost, r.http.URL+path, body)
	require.NoError(r, err)
	request.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Del(headers[i])
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Add(headers[i], headers[i+1])
	}
	response, err := r.http.Client().Do(request)
	require.NoError(r, err)
	defer response.Body.Close()
	all, err := io.ReadAll(response.Body)
	require.NoError(r, err)
	return reply{response, string(all)}
}

func (r *rig) refused(got reply, status int, words string) {
	r.Helper()
	var failure struct{ Message string }
	require.NoError(r, json.Unmarshal([]byte(got.body), &failure), "%.200s", got.body)
	assert.Equal(r, status, got.StatusCode, failure.Message)
	assert.Contains(r, failure.Message, words)
	assert.Equal(r, "not-run", got.Header.Get(outcomeHeader))
}

func (r *rig) client(method dispatch.Declaration, options ...connect.ClientOption) *connect.Client[text, text] {
	sig := method.Signature()
	return connect.NewClient[text, text](r.h2, r.http.URL+"/"+sig.Protocol.Name+"/"+sig.Name, options...)
}

func (r *rig) call(ctx context.Context, method dispatch.Declaration, value string, options ...connect.ClientOption) (string, error) {
	response, err := r.client(method, options...).CallUnary(ctx, connect.NewRequest(&text{Value: value}))
	if err != nil {
		return "", err
	}
	return response.Msg.GetValue(), nil
}

// begin makes a gRPC call in the background.
func (r *rig) begin(ctx context.Context, method dispatch.Declaration, value string) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := r.call(ctx, method, value, connect.WithGRPC())
		done <- err
	}()
	return done
}

func (r *rig) failed(err error, code connect.Code, outcome string) {
	r.Helper()
	failure, ok := errors.AsType[*connect.Error](err)
	require.True(r, ok, "%v", err)
	assert.Equal(r, code, failure.Code(), "%v", err)
	assert.Equal(r, outcome, failure.Meta().Get(outcomeHeader), "%v", err)
}

// until waits for the server's figures to come right.
func (r *rig) until(right func(conn.Stats) bool) {
	r.Helper()
	require.EventuallyWithT(r, func(c *assert.CollectT) {
		stats, err := r.server.Stats(r.Context())
		assert.NoError(c, err)
		assert.True(c, right(stats), "%+v", stats)
	}, time.Minute, 2*time.Millisecond)
}

func (r *rig) holdsNothing() {
	r.Helper()
	r.until(func(s conn.Stats) bool { return s.BudgetUsed == 0 && len(s.Connections) == 0 })
}

// clientOptions has those of each protocol and encoding.
var clientOptions = map[string]connect.ClientOption{
	"gRPC":         connect.WithGRPC(),
	"gRPC-gzip":    connect.WithClientOptions(connect.WithGRPC(), connect.WithSendGzip()),
	"gRPC-Web":     connect.WithGRPCWeb(),
	"Connect":      connect.WithClientOptions(),
	"Connect-JSON": connect.WithClientOptions(connect.WithProtoJSON(), connect.WithSendGzip()),
}

// eachProtocol runs test on a rig of its own for each of the clientOptions.
func eachProtocol(t *testing.T, test func(*rig, connect.ClientOption)) {
	for name, option := range clientOptions {
		t.Run(name, func(t *testing.T) { test(newRig(t, conn.ServerConfig{}), option) })
	}
}
