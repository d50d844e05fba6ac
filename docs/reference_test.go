package docs_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

func Example_outcomes() {
	sys, hello, stop := start()
	defer stop()
	counter := connect(sys, conn.ServerConfig{}, hello) // the server has no counter

	_, err := Incr.Call(ctx, counter, 1)
	switch dispatch.OutcomeOf(err) {
	case dispatch.Succeeded:
		fmt.Println("counted")
	case dispatch.NotRun:
		fmt.Println("not counted, so it is safe to try again")
	case dispatch.Failed:
		fmt.Println("the handler ran, and says:", err)
	case dispatch.Unknown:
		fmt.Println("perhaps counted, so look before you try again")
	}
	// Output: not counted, so it is safe to try again
}

func Example_settings() {
	sys, _, stop := start()
	defer stop()

	hello, err := dispatch.Pool(sys, dispatch.Spec{Queue: 1000}, SayHello.Handle(greet))
	check(err)
	server, err := conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{Budget: 1 << 30}, hello)
	check(err)
	client, err := conn.Dial(sys, server.Addr().String(), conn.ClientConfig{PeerTimeout: 15 * time.Second})
	check(err)
	fmt.Println(SayHello.Call(ctx, client, "Jack"))
	// Output: Hello Jack <nil>
}

func Example_sentinels() {
	sys, _, stop := start()
	defer stop()
	load := func(string) (string, error) { return "", fs.ErrNotExist }

	const ErrStranger = dispatch.Kind("hello.Stranger")
	hello, err := dispatch.Pool(sys, dispatch.Spec{}, SayHello.Handle(func(_ context.Context, name string) (string, error) {
		greeting, err := load(name)
		if errors.Is(err, fs.ErrNotExist) { // this would not match at the caller
			return "", fmt.Errorf("%w: %s", ErrStranger, name)
		}
		return greeting, err
	}))
	check(err)
	_, err = SayHello.Call(ctx, hello, "Jack")
	fmt.Println(errors.Is(err, ErrStranger)) // true
	// Output: true
}
