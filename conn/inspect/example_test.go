package inspect_test

import (
	"context"
	"fmt"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/inspect"
	"github.com/stagecoach/stagecoach/dispatch"
)

var SayHello = dispatch.NewMethod[string, string](dispatch.Protocol{Name: "HelloService", Version: 1}, "sayHello", dispatch.Idempotent)

func startHello(sys *actor.System) *dispatch.Service {
	return must(dispatch.Pool(sys, dispatch.Spec{}, SayHello.Handle(
		func(_ context.Context, name string) (string, error) { return "Hello " + name, nil })))
}

func ExampleTake() {
	ctx := context.Background()
	sys := actor.NewSystem(actor.Config{})
	defer sys.Stop(ctx) //nolint:errcheck // The example is over.
	startHello(sys)

	for _, s := range must(inspect.Take(ctx, sys, inspect.Query{})).Services {
		fmt.Printf("%s: %d busy, %d queued\n", s.Name, s.Busy, s.Lanes[dispatch.Normal].Queued)
	}
	// Output: HelloService: 0 busy, 0 queued
}

// Every server answers Check, Describe and Look.
func Example() {
	ctx := context.Background()
	sys := actor.NewSystem(actor.Config{})
	defer sys.Stop(ctx) //nolint:errcheck // The example is over.
	server := must(conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{}, startHello(sys)))
	peer := must(conn.Dial(sys, server.Addr().String(), conn.ClientConfig{}))

	_, err := inspect.Check.Call(ctx, peer, "HelloService")
	fmt.Println("healthy:", err == nil)
	for _, method := range must(inspect.Describe.Call(ctx, peer, struct{}{})) {
		if !method.Builtin {
			fmt.Println(method, "takes a", method.Request.Types[0].Kind)
		}
	}
	fmt.Println("connections:", must(inspect.Look.Call(ctx, peer, inspect.Query{})).Servers[0].Open)
	// Output:
	// healthy: true
	// HelloService.sayHello takes a string
	// connections: 1
}
