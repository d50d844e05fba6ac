package echo

import (
	"context"
	"crypto/tls"

	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

// Stagecoach is a pool and its client, on their default settings.
var Stagecoach = Peer{Name: harness.Subject, Serve: serveStagecoach, Dial: dialStagecoach}

var (
	protocol   = dispatch.Protocol{Name: "Echo", Version: 1}
	echoMethod = dispatch.NewMethod[[]byte, []byte](protocol, "echo")
)

func serveStagecoach(s Setup, config *tls.Config) (harness.Endpoint, error) {
	return harness.OfferPool(conn.ServerConfig{TLS: config}, echoMethod.Handle(
		func(_ context.Context, request []byte) ([]byte, error) {
			s.work()
			return request, nil
		}))
}

func dialStagecoach(_ Setup, e harness.Endpoint) (Client, error) {
	client, err := harness.Dial(e)
	return Caller(func(ctx context.Context, request []byte) ([]byte, error) {
		return echoMethod.Call(ctx, client, request)
	}).Shared(), err
}
