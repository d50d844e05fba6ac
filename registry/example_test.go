package registry_test

import (
	"context"
	"fmt"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
)

var SayHello = dispatch.NewMethod[string, string](dispatch.Protocol{Name: "HelloService", Version: 1}, "sayHello", dispatch.Idempotent)

// serveHello starts a server that answers with greeting.
func serveHello(sys *actor.System, greeting string) *conn.Server {
	service := must(dispatch.Pool(sys, dispatch.Spec{}, SayHello.Handle(
		func(_ context.Context, name string) (string, error) { return greeting + " " + name, nil })))
	return must(conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{}, service))
}

// The three parts would be three programs.
func Example() {
	ctx := context.Background()
	sys := actor.NewSystem(actor.Config{})
	defer sys.Stop(ctx) //nolint:errcheck // The example is over.

	// The registry.
	names := must(registry.Host(sys, registry.HostConfig{}))
	url := "stagecoach://" + must(conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{}, names)).Addr().String()

	// A provider.
	server := serveHello(sys, "Hello")
	reg := must(registry.Open(sys, url, conn.ClientConfig{}))
	must(registry.Bind(ctx, sys, reg, "HelloService", server.Addr().String()))

	// A consumer.
	proxy := must(registry.Lookup(sys, url+"/HelloService", registry.Config{}))
	fmt.Println(SayHello.Call(ctx, proxy, "Jack"))
	// Output: Hello Jack <nil>
}

// A call moves on from a provider that does not take it.
func ExampleLookupIn() {
	ctx := context.Background()
	sys := actor.NewSystem(actor.Config{})
	defer sys.Stop(ctx) //nolint:errcheck // The example is over.

	standby := must(dispatch.Pool(sys, dispatch.Spec{Interceptors: []dispatch.Interceptor{
		func(context.Context, dispatch.Info, func(context.Context) error) error { return dispatch.Unavailable },
	}}, SayHello.Handle(func(context.Context, string) (string, error) { return "never", nil })))
	providers := registry.Fixed(
		must(conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{}, standby)).Addr().String(),
		serveHello(sys, "Hello").Addr().String(),
	)
	proxy := must(registry.LookupIn(sys, providers, "HelloService", registry.Config{Balance: registry.RoundRobin}))
	fmt.Println(SayHello.Call(ctx, proxy, "Jack"))
	fmt.Println(SayHello.Call(ctx, proxy, "Jill"))
	// Output:
	// Hello Jack <nil>
	// Hello Jill <nil>
}

func ExampleWatch() {
	ctx := context.Background()
	sys := actor.NewSystem(actor.Config{})
	defer sys.Stop(ctx) //nolint:errcheck // The example is over.

	reg := registry.At(must(registry.Host(sys, registry.HostConfig{})))
	binding := must(registry.Bind(ctx, sys, reg, "HelloService", "127.0.0.1:7000"))
	changes := make(chan registry.Change, 2)
	must(registry.Watch(sys, reg, "HelloService", func(_ context.Context, change registry.Change, err error) {
		if err == nil {
			changes <- change
		}
	}))
	fmt.Println("added", (<-changes).Added)
	fmt.Println("stopped", binding.Stop(ctx))
	fmt.Println("removed", (<-changes).Removed)
	// Output:
	// added [127.0.0.1:7000]
	// stopped <nil>
	// removed [127.0.0.1:7000]
}
