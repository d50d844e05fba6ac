package web

import (
	"context"
	"net/http"
	"time"

	"connectrpc.com/connect"
	"connectrpc.com/grpchealth"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/inspect"
	"github.com/stagecoach/stagecoach/conn/internal/server"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/chans"
)

const (
	// watchInterval is how often a watch of gRPC's health service checks again.
	watchInterval = time.Second
	// serviceUnknown is the status that a watch has for a name that is not on offer.
	serviceUnknown grpchealth.Status = 3
)

// ownLimits is for gRPC's own services, whose requests are names.
var ownLimits = connect.WithHandlerOptions(connect.WithReadMaxBytes(4<<10), connect.WithCompression("gzip", nil, nil))

// health answers gRPC's health service with inspect.Check, which it calls as the caller.
type health struct{ server *server.Server }

func newHealth(s *server.Server) http.Handler {
	_, handler := grpchealth.NewHandler(health{s}, ownLimits)
	return handler
}

func (h health) Check(ctx context.Context, request *grpchealth.CheckRequest) (*grpchealth.CheckResponse, error) {
	c := callOf(ctx)
	watching := c.route.Method == "Watch"
	_, err := c.callBuiltin(ctx, inspect.Check.Signature(), []byte(request.Service))
	switch {
	case err == nil:
		return &grpchealth.CheckResponse{Status: grpchealth.StatusServing}, nil
	case watching && chans.IsClosed(h.server.Done()): // or the watch would hold up the HTTP server's Shutdown
	case err.Code == dispatch.Unavailable:
		return &grpchealth.CheckResponse{Status: grpchealth.StatusNotServing}, nil
	case err.Code == dispatch.UnknownService && watching:
		return &grpchealth.CheckResponse{Status: serviceUnknown}, nil
	case err.Code == dispatch.UnknownService:
		err.Code = dispatch.NotFound
	}
	return nil, c.errorFor(err)
}

// Watch has the status checked again at each interval; only a change is sent.
func (health) Watch(ctx context.Context, _ *grpchealth.CheckRequest, recheck func()) (stop func(), err error) {
	ctx, stop = context.WithCancel(ctx)
	var tick func()
	tick = func() {
		if ctx.Err() == nil {
			recheck()
			time.AfterFunc(watchInterval, tick)
		}
	}
	time.AfterFunc(watchInterval, tick)
	return stop, nil
}

// callBuiltin calls a method of package inspect with the caller's credentials.
func (c *call) callBuiltin(ctx context.Context, sig *dispatch.Signature, body []byte) ([]byte, *dispatch.Error) {
	route := codec.Route{Protocol: sig.Protocol.Name, Method: sig.Name}
	exchange, err := c.handler.server.Begin(ctx, callerOf(c.request), server.Request{Route: route, Headers: ownHeaders(c.request.Header)})
	if err != nil {
		return nil, err
	}
	defer exchange.End()
	return exchange.Call(ctx, body)
}
