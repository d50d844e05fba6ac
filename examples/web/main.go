// Web serves one service to gRPC clients, browsers and curl.
//
//	curl -H 'Content-Type: application/json' -d '"Jack"' localhost:8080/example.Greeter/SayHello
//	grpcurl -plaintext -d 3 localhost:8080 example.Greeter/Countdown
//	python3 examples/web/client.py localhost:8080
//
// In a browser, open http://localhost:8080/.
package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/web"
)

//go:embed index.html
var index []byte

func main() {
	address := flag.String("listen", "localhost:8080", "the `address` to serve HTTP on")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	listener, err := net.Listen("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("serving http://%v/\n", listener.Addr())
	if err := serve(ctx, listener, flag.Args()...); err != nil {
		log.Fatal(err)
	}
}

// serve runs until ctx ends. Pages on the given origins may call too.
func serve(ctx context.Context, listener net.Listener, origins ...string) error {
	sys := actor.NewSystem(actor.Config{})
	greeter, err := startGreeter(sys)
	if err != nil {
		return err
	}
	server, err := conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{}, greeter)
	if err != nil {
		return err
	}

	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(index) })
	mux.Handle("/", web.Handler(server, origins...))

	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true) // for gRPC without TLS
	httpServer := &http.Server{
		Handler: mux, Protocols: &protocols, ReadHeaderTimeout: 5 * time.Second,
		HTTP2: &http.HTTP2Config{MaxConcurrentStreams: 8192},
	}
	failed := make(chan error, 1)
	go func() { failed <- httpServer.Serve(listener) }()
	select {
	case err = <-failed:
	case <-ctx.Done():
	}

	// The system goes first, since it ends the streams that the HTTP server would wait for.
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	return errors.Join(err, sys.Shutdown(ctx), httpServer.Shutdown(ctx))
}
