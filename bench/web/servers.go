package web

import (
	"context"
	"crypto/tls"
	"net/http"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/wrapperspb"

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

// listen runs the HTTP server that the manual recommends, without TLS.
func listen(handler http.Handler) (harness.Endpoint, error) {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true)
	server := &http.Server{Handler: handler, Protocols: &protocols, HTTP2: &http.HTTP2Config{MaxConcurrentStreams: 8192}}
	return harness.Listen(server.Serve)
}

// Offer serves a service through package web, for the life of the process.
func Offer(service *dispatch.Service) (harness.Endpoint, error) {
	server, err := conn.Listen(harness.System(), harness.Loopback, conn.ServerConfig{}, service)
	if err != nil {
		return harness.Endpoint{}, err
	}
	return listen(web.Handler(server))
}

// OfferPool is Offer for a new pool.
func OfferPool(spec dispatch.Spec, routes ...dispatch.Route) (harness.Endpoint, error) {
	service, err := dispatch.Pool(harness.System(), spec, routes...)
	if err != nil {
		return harness.Endpoint{}, err
	}
	return Offer(service)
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

func serveStagecoach(echo.Setup, *tls.Config) (harness.Endpoint, error) {
	protocol := dispatch.Protocol{Name: "Echo", Codec: protobuf.Codec}
	return OfferPool(dispatch.Spec{},
		dispatch.NewMethod[*Bytes, *Bytes](protocol, "Echo").Handle(echoBytes),
		dispatch.NewStream[*Bytes, *Bytes](protocol, "Flood").Handle(func(ctx context.Context, request *Bytes, out *dispatch.Sender[*Bytes]) error {
			return flood(request, func(item *Bytes) error { return out.Send(ctx, item) })
		}))
}

func serveConnect(echo.Setup, *tls.Config) (harness.Endpoint, error) {
	mux := http.NewServeMux()
	mux.Handle(echoPath, connect.NewUnaryHandlerSimple(echoPath, echoBytes))
	mux.Handle(floodPath, connect.NewServerStreamHandlerSimple(floodPath, func(_ context.Context, request *Bytes, out *connect.ServerStream[Bytes]) error {
		return flood(request, out.Send)
	}))
	return listen(mux)
}
