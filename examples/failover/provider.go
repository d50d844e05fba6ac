package main

import (
	"context"
	"net"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
)

// provide starts the service, its server and its binding. A shutdown takes them in
// reverse: it leaves the registry, and then drains.
func provide(ctx context.Context, parent actor.Parent, reg registry.Registry, address string, cfg conn.ServerConfig) (*conn.Server, *registry.Binding, error) {
	listener, err := net.Listen("tcp", address) // first, so that the greeting can name its port
	if err != nil {
		return nil, nil, err
	}
	address = listener.Addr().String()
	hello, err := dispatch.Pool(parent, dispatch.Spec{}, SayHello.Handle(
		func(_ context.Context, name string) (string, error) { return "Hello " + name + " from " + address, nil }))
	if err != nil {
		listener.Close()
		return nil, nil, err
	}
	server, err := conn.Serve(parent, listener, cfg, hello)
	if err != nil {
		return nil, nil, err
	}
	binding, err := registry.Bind(ctx, parent, reg, Hello.Name, address)
	return server, binding, err
}
