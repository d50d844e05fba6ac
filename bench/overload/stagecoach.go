package overload

import (
	"context"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/bench/web"
	"github.com/stagecoach/stagecoach/codec/protobuf"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

var (
	stagecoachPeer = peer{harness.Subject, serveStagecoach, dialStagecoach}
	// webPeer is Stagecoach's server under grpc-go's client.
	webPeer = peer{harness.Subject, serveWeb, dialGRPC}

	protocol = dispatch.Protocol{Name: "Load", Version: 1}
	declared = map[string]dispatch.Method[[]byte, []byte]{
		work:   dispatch.NewMethod[[]byte, []byte](protocol, work),
		health: dispatch.NewMethod[[]byte, []byte](protocol, health, dispatch.Priority),
		heap:   dispatch.NewMethod[[]byte, []byte](protocol, heap, dispatch.Priority),
		incr:   dispatch.NewMethod[[]byte, []byte](protocol, incr, dispatch.AtMostOnce),
		probe:  dispatch.NewMethod[[]byte, []byte](protocol, probe),
		resize: dispatch.NewMethod[[]byte, []byte](protocol, resize, dispatch.Priority),
		tally:  dispatch.NewMethod[[]byte, []byte](protocol, tally),
	}
)

func serveStagecoach(handlers int, methods map[string]method) (harness.Endpoint, error) {
	var routes dispatch.Routes
	for name, f := range methods {
		routes = append(routes, declared[name].Handle(f))
	}
	service, err := dispatch.Pool(harness.System(), dispatch.Spec{Handlers: handlers}, routes...)
	if err != nil {
		return harness.Endpoint{}, err
	}
	return harness.Offer(conn.ServerConfig{}, service)
}

func serveWeb(handlers int, methods map[string]method) (harness.Endpoint, error) {
	var routes dispatch.Routes
	for name, f := range methods {
		m := dispatch.NewMethod[*web.Bytes, *web.Bytes](dispatch.Protocol{Name: "Load", Codec: protobuf.Codec}, name, declared[name].Signature().Lane)
		routes = append(routes, m.Handle(func(ctx context.Context, request *web.Bytes) (*web.Bytes, error) {
			response, err := f(ctx, request.GetValue())
			return wrapperspb.Bytes(response), err
		}))
	}
	return web.OfferPool(dispatch.Spec{Handlers: handlers}, routes...)
}

func dialStagecoach(addr string, through dialer) (client, error) {
	target, err := conn.Dial(harness.System(), addr, conn.ClientConfig{Dialer: through})
	return func(ctx context.Context, method string, request []byte) ([]byte, error) {
		return declared[method].Call(ctx, target, request)
	}, err
}
