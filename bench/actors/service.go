package actors

import (
	"context"

	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

var (
	serviceLibrary = library{name: harness.Subject, spawn: spawnService}
	keyLibrary     = library{name: harness.Subject, spawn: spawnKey}

	incr = dispatch.NewMethod[int, int](dispatch.Protocol{Name: "Counter", Version: 1}, "incr")
)

func counterRoutes(*dispatch.Instance) (dispatch.Routes, error) {
	n := 0
	return dispatch.Routes{
		incr.Handle(func(_ context.Context, by int) (int, error) { n += by; return n, nil }),
	}, nil
}

// serviceCounter is a service actor or one key, near or far.
type serviceCounter struct {
	target  dispatch.Target
	service *dispatch.Service // if it is in this process
}

func (c serviceCounter) send(ctx context.Context) error       { return incr.Send(ctx, c.target, 1) }
func (c serviceCounter) ask(ctx context.Context) (int, error) { return incr.Call(ctx, c.target, 1) }
func (c serviceCounter) stop(ctx context.Context) error       { return c.service.Stop(ctx) }

func spawnService(context.Context) (localCounter, error) {
	service, err := dispatch.Spawn(harness.System(), dispatch.Spec{}, counterRoutes)
	return serviceCounter{service, service}, err
}

func spawnKey(context.Context) (localCounter, error) {
	service, err := dispatch.Keyed(harness.System(), dispatch.Spec{}, counterRoutes, incr)
	return serviceCounter{dispatch.Key(service, "key"), service}, err
}

func serveService() (harness.Endpoint, error) {
	service, err := dispatch.Spawn(harness.System(), dispatch.Spec{}, counterRoutes)
	if err != nil {
		return harness.Endpoint{}, err
	}
	return harness.Offer(conn.ServerConfig{}, service)
}

func dialService(e harness.Endpoint) (counter, error) {
	client, err := harness.Dial(e)
	return serviceCounter{target: client}, err
}
