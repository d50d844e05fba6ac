package web

import (
	"context"
	"net/http"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/bench/echo"
	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/codec/protobuf"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/web"
	"github.com/stagecoach/stagecoach/dispatch"
)

// connectName is connect-go's name in reports.
const connectName = "connect-go"

// Bytes is the message of every method here.
type Bytes = wrapperspb.BytesValue

// NewHTTPServer returns the server that the manual recommends, without TLS.
func NewHTTPServer(handler http.Handler) *http.Server {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Server{Handler: handler, Protocols: &protocols, HTTP2: &http.HTTP2Config{MaxConcurrentStreams: 8192}}
}

// ServeStagecoach serves routes through package web, for the life of the process.
func ServeStagecoach(spec dispatch.Spec, routes ...dispatch.Route) (addr string, err error) {
	sys := actor.NewSystem(actor.Config{})
	service, err := dispatch.Pool(sys, spec, routes...)
	if err != nil {
		return "", err
	}
	server, err := conn.Listen(sys, harness.Loopback, conn.ServerConfig{}, service)
	if err != nil {
		return "", err
	}
	return echo.Listen(NewHTTPServer(web.Handler(server)).Serve)
}

const (
	echoPath  = "/Echo/Echo"
	floodPath = "/Echo/Flood"
)

func echoBytes(_ context.Context, request *Bytes) (*Bytes, error) { return request, nil }

// flood repeats its request until the caller leaves.
func flood(request *Bytes, send func(*Bytes) error) (err error) {
	for err == nil {
		err = send(request)
	}
	return err
}

func serveStagecoach() (string, error) {
	protocol := dispatch.Protocol{Name: "Echo", Codec: protobuf.Codec}
	return ServeStagecoach(dispatch.Spec{},
		dispatch.NewMethod[*Bytes, *Bytes](protocol, "Echo").Handle(echoBytes),
		dispatch.NewStream[*Bytes, *Bytes](protocol, "Flood").Handle(func(ctx context.Context, request *Bytes, out *dispatch.Sender[*Bytes]) error {
			return flood(request, func(item *Bytes) error { return out.Send(ctx, item) })
		}))
}

func serveConnect() (string, error) {
	mux := http.NewServeMux()
	mux.Handle(echoPath, connect.NewUnaryHandlerSimple(echoPath, echoBytes))
	mux.Handle(floodPath, connect.NewServerStreamHandlerSimple(floodPath, func(_ context.Context, request *Bytes, out *connect.ServerStream[Bytes]) error {
		return flood(request, out.Send)
	}))
	return echo.Listen(NewHTTPServer(mux).Serve)
}
