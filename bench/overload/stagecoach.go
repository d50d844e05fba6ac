package overload

import (
	"context"
	"net"
	"sync"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

var (
	stagecoachPeer = peer{harness.Subject, serveStagecoach, serveStagecoachPool, dialStagecoach}

	system   = sync.OnceValue(func() *actor.System { return actor.NewSystem(actor.Config{}) })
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

func serveStagecoach(methods map[string]handler) (string, error) {
	return serveStagecoachPool(handlers, asMethods(methods))
}

func serveStagecoachPool(handlers int, methods map[string]method) (string, error) {
	var routes dispatch.Routes
	for name, f := range methods {
		routes = append(routes, declared[name].Handle(f))
	}
	service, err := dispatch.Pool(system(), dispatch.Spec{Handlers: handlers}, routes...)
	if err != nil {
		return "", err
	}
	server, err := conn.Listen(system(), harness.Loopback, conn.ServerConfig{}, service)
	if err != nil {
		return "", err
	}
	return server.Addr().String(), nil
}

func dialStagecoach(addr string, through dialer) (client, error) {
	target, err := conn.Dial(system(), addr, conn.ClientConfig{
		Dialer: func(ctx context.Context, _, addr string) (net.Conn, error) { return through(ctx, addr) },
	})
	return func(ctx context.Context, method string, request []byte) ([]byte, error) {
		return declared[method].Call(ctx, target, request)
	}, err
}
