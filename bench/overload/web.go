package overload

import (
	"context"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/bench/web"
	"github.com/stagecoach/stagecoach/codec/protobuf"
	"github.com/stagecoach/stagecoach/dispatch"
)

// webPeer is Stagecoach's server under grpc-go's client.
var webPeer = peer{name: harness.Subject, serve: serveWeb, dial: dialGRPC}

func serveWeb(methods map[string]handler) (string, error) {
	var routes dispatch.Routes
	for name, f := range methods {
		method := dispatch.NewMethod[*web.Bytes, *web.Bytes](dispatch.Protocol{Name: "Load", Codec: protobuf.Codec}, name, declared[name].Signature().Lane)
		routes = append(routes, method.Handle(func(_ context.Context, request *web.Bytes) (*web.Bytes, error) {
			return wrapperspb.Bytes(f(request.GetValue())), nil
		}))
	}
	return web.ServeStagecoach(dispatch.Spec{Handlers: handlers}, routes...)
}
