// Hello serves a service actor on a socket and calls it.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

var (
	Hello    = dispatch.Protocol{Name: "HelloService", Version: 1}
	SayHello = dispatch.NewMethod[string, string](Hello, "sayHello")
)

// greeter starts a service actor. It takes one message at a time, so its state needs no lock.
func greeter(*dispatch.Instance) (dispatch.Routes, error) {
	met := map[string]bool{}
	return dispatch.Routes{SayHello.Handle(func(_ context.Context, name string) (string, error) {
		if met[name] {
			return "Hello again, " + name, nil
		}
		met[name] = true
		return "Hello " + name, nil
	})}, nil
}

func main() {
	ctx := context.Background()
	sys := actor.NewSystem(actor.Config{})

	hello := must(dispatch.Spawn(sys, dispatch.Spec{}, greeter))
	srv := must(conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{}, hello))
	peer := must(conn.Dial(sys, srv.Addr().String(), conn.ClientConfig{}))

	fmt.Println(must(SayHello.Call(ctx, peer, "Jack")))
	if err := sys.Shutdown(ctx); err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
