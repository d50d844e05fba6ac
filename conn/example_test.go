package conn_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

var (
	Hello    = dispatch.Protocol{Name: "HelloService", Version: 1}
	SayHello = dispatch.NewMethod[string, string](Hello, "sayHello", dispatch.Idempotent)
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// demo returns a system with one service, and the function that ends it.
func demo() (context.Context, *actor.System, *dispatch.Service, func()) {
	ctx, sys := context.Background(), actor.NewSystem(actor.Config{})
	hello, err := dispatch.Pool(sys, dispatch.Spec{}, SayHello.Handle(
		func(_ context.Context, name string) (string, error) { return "Hello " + name, nil }))
	check(err)
	return ctx, sys, hello, func() { check(sys.Shutdown(ctx)) }
}

func ExampleListen() {
	ctx, sys, hello, end := demo()
	defer end()

	server, err := conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{}, hello)
	check(err)
	client, err := conn.Dial(sys, server.Addr().String(), conn.ClientConfig{})
	check(err)
	fmt.Println(SayHello.Call(ctx, client, "Jack"))
	// Output: Hello Jack <nil>
}

// Dial does not connect, so the server may start later.
func ExampleDial() {
	ctx, sys, hello, end := demo()
	dir, err := os.MkdirTemp("", "")
	check(err)
	defer os.RemoveAll(dir)
	defer end()
	address := "unix:" + filepath.Join(dir, "hello")

	client, err := conn.Dial(sys, address, conn.ClientConfig{})
	check(err)
	_, err = conn.Listen(sys, address, conn.ServerConfig{}, hello)
	check(err)
	fmt.Println(SayHello.Call(ctx, client, "Jack"))
	// Output: Hello Jack <nil>
}

func ExampleServe() {
	ctx, sys, hello, end := demo()
	defer end()

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	_, err = conn.Serve(sys, listener, conn.ServerConfig{}, hello)
	check(err)
	client, err := conn.Dial(sys, listener.Addr().String(), conn.ClientConfig{})
	check(err)
	fmt.Println(SayHello.Call(ctx, client, "Jack"))
	// Output: Hello Jack <nil>
}

func ExampleServerConfig() {
	ctx, sys, hello, end := demo()
	defer end()

	server, err := conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{
		Authorize: func(info dispatch.Info) error {
			if info.Peer.Identity == "" {
				return errors.New("sign in first")
			}
			return nil
		},
	}, hello)
	check(err)
	client, err := conn.Dial(sys, server.Addr().String(), conn.ClientConfig{})
	check(err)
	_, err = SayHello.Call(ctx, client, "Jack")
	fmt.Println(errors.Is(err, dispatch.Denied), err)
	// Output: true sign in first (not run)
}

func ExampleServer_Stats() {
	ctx, sys, hello, end := demo()
	defer end()
	server, err := conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{}, hello)
	check(err)
	client, err := conn.Dial(sys, server.Addr().String(), conn.ClientConfig{})
	check(err)
	_, err = SayHello.Call(ctx, client, "Jack")
	check(err)

	stats, err := server.Stats(ctx)
	check(err)
	fmt.Println(len(stats.Connections), "connection,", stats.Requests, "request,", stats.BytesIn, "bytes in")
	// Output: 1 connection, 1 request, 4 bytes in
}
