package main

import (
	"context"
	"fmt"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func Example() {
	ctx := context.Background()
	sys := actor.NewSystem(actor.Config{})
	names, err := registry.Host(sys, registry.HostConfig{})
	check(err)
	srv, err := conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{}, names)
	check(err)
	url := "stagecoach://" + srv.Addr().String()

	provider, served := actor.NewSystem(actor.Config{}), make(chan error)
	serving, interrupt := context.WithCancel(ctx)
	go func() { served <- serve(serving, provider, url) }()

	check(buy(ctx, sys, url, Order{"tea", 3}))
	check(buy(ctx, sys, url, Order{"tea", 3}))
	fmt.Println(buy(ctx, sys, url, Order{"tea", 0}))

	interrupt()
	<-served // nil, unless Bind was still reading the registry's answer
	check(provider.Shutdown(ctx))
	fmt.Println(registry.At(names).List(ctx))

	brief, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	fmt.Println(dispatch.OutcomeOf(buy(brief, sys, url, Order{"tea", 1})))
	check(sys.Shutdown(ctx))
	// Output:
	// bought; 2 left
	// ask for 2 at most
	// invalid: take at least one
	// map[] <nil>
	// not run
}
