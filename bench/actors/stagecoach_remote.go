package actors

import (
	"context"
	"slices"

	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

func init() {
	remoteLibraries = slices.Insert(remoteLibraries, 0,
		remoteLibrary{name: harness.Subject, serve: serveStagecoach, dial: dialStagecoach})
}

var incr = dispatch.NewMethod[int, int](dispatch.Protocol{Name: "Counter", Version: 1}, "incr")

func counterRoutes(*dispatch.Instance) (dispatch.Routes, error) {
	n := 0
	return dispatch.Routes{
		incr.Handle(func(_ context.Context, by int) (int, error) { n += by; return n, nil }),
	}, nil
}

func serveStagecoach() (string, error) {
	service, err := dispatch.Spawn(system(), dispatch.Spec{}, counterRoutes)
	if err != nil {
		return "", err
	}
	server, err := conn.Listen(system(), harness.Loopback, conn.ServerConfig{}, service)
	if err != nil {
		return "", err
	}
	return server.Addr().String(), nil
}

type stagecoachService struct{ target dispatch.Target }

func dialStagecoach(addr string) (counter, error) {
	client, err := conn.Dial(system(), addr, conn.ClientConfig{})
	return &stagecoachService{client}, err
}

func (s *stagecoachService) send(ctx context.Context) error { return incr.Send(ctx, s.target, 1) }

func (s *stagecoachService) ask(ctx context.Context) (int, error) { return incr.Call(ctx, s.target, 1) }
