package zookeeper_test

import (
	"context"
	"fmt"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
	"github.com/stagecoach/stagecoach/registry/zookeeper"
)

var SayHello = dispatch.NewMethod[string, string](dispatch.Protocol{Name: "HelloService", Version: 1}, "sayHello", dispatch.Idempotent)

// This needs an ensemble, so it is compiled and not run.
func Example() {
	ctx := context.Background()
	sys := actor.NewSystem(actor.Config{})
	defer sys.Stop(ctx) //nolint:errcheck // The example is over.
	const url = "zk://h1,h2,h3/registry"

	hello := must(dispatch.Pool(sys, dispatch.Spec{}, SayHello.Handle(
		func(_ context.Context, name string) (string, error) { return "Hello " + name, nil })))
	server := must(conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{}, hello))
	reg := must(registry.Open(sys, url, conn.ClientConfig{}, zookeeper.Config{}))
	must(registry.Bind(ctx, sys, reg, "HelloService", server.Addr().String()))

	proxy := must(registry.Lookup(sys, url+"/HelloService", registry.Config{}, zookeeper.Config{}))
	fmt.Println(SayHello.Call(ctx, proxy, "Jack"))
}

// Of all the servers that run this, one at a time takes calls. It needs an
// ensemble, so it is compiled and not run.
func ExampleElect() {
	ctx := context.Background()
	sys := actor.NewSystem(actor.Config{})
	defer sys.Stop(ctx) //nolint:errcheck // The example is over.

	election := must(zookeeper.Elect(sys, "zk://h1,h2,h3/registry/HelloService", zookeeper.Config{}))
	hello := must(dispatch.Pool(sys, dispatch.Spec{Interceptors: []dispatch.Interceptor{election.Guard}},
		SayHello.Handle(func(ctx context.Context, name string) (string, error) {
			return fmt.Sprint("Hello ", name, " in term ", zookeeper.Token(ctx)), nil
		})))
	server := must(conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{}, hello))
	if err := election.Stand(ctx, server.Addr().String(), nil); err == nil {
		<-election.Done()
	}
}
