package echo

import (
	"context"
	"crypto/tls"
	"slices"
	"sync"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

func init() {
	peers = slices.Insert(peers, 0, Peer{Name: harness.Subject, Serve: serveStagecoach, Dial: dialStagecoach})
}

var (
	system     = sync.OnceValue(func() *actor.System { return actor.NewSystem(actor.Config{}) })
	echoMethod = dispatch.NewMethod[[]byte, []byte](dispatch.Protocol{Name: "Echo", Version: 1}, "echo")
)

func serveStagecoach(s Setup, config *tls.Config) (string, error) {
	service, err := dispatch.Pool(system(), dispatch.Spec{}, echoMethod.Handle(
		func(_ context.Context, request []byte) ([]byte, error) {
			s.work()
			return request, nil
		}))
	if err != nil {
		return "", err
	}
	server, err := conn.Listen(system(), harness.Loopback, conn.ServerConfig{TLS: config}, service)
	if err != nil {
		return "", err
	}
	return server.Addr().String(), nil
}

func dialStagecoach(_ Setup, e harness.Endpoint) (Client, error) {
	client, err := conn.Dial(system(), e.Addr, conn.ClientConfig{TLS: e.TLS()})
	if err != nil {
		return nil, err
	}
	return func() (Caller, error) {
		return func(ctx context.Context, request []byte) ([]byte, error) {
			return echoMethod.Call(ctx, client, request)
		}, nil
	}, nil
}
