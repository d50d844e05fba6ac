// Secure is a net/http service that calls a backend over TLS with a token, and on
// SIGTERM finishes the requests in flight. The backend runs in the same process
// only so that the example needs no set-up.
package main

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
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
	"github.com/stagecoach/stagecoach/dispatch"
)

var (
	Greeter = dispatch.Protocol{Name: "Greeter", Version: 1}
	Greet   = dispatch.NewMethod[string, string](Greeter, "greet", dispatch.Idempotent)
)

func main() {
	address := flag.String("http", "127.0.0.1:8080", "the address to serve HTTP on")
	flag.Parse()
	terminated, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()

	sys := actor.NewSystem(actor.Config{})
	serverTLS, clientTLS := selfSigned()
	token := rand.Text()
	backend := must(conn.Dial(sys, startBackend(sys, serverTLS, token).Addr().String(), conn.ClientConfig{
		TLS:   clientTLS,
		Token: func(context.Context) (string, error) { return token, nil },
	}))

	http.HandleFunc("GET /greet/{name}", func(w http.ResponseWriter, r *http.Request) {
		greeting, err := Greet.Call(r.Context(), backend, r.PathValue("name"))
		if err != nil {
			log.Print(err)
			http.Error(w, "the backend failed", http.StatusBadGateway)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		fmt.Fprintln(w, greeting)
	})
	listener := must(net.Listen("tcp", *address))
	web := &http.Server{ReadHeaderTimeout: 5 * time.Second}
	go func() {
		if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Fatal(err)
		}
	}()
	fmt.Printf("try http://%v/greet/Jack\n", listener.Addr())

	<-terminated.Done()
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	// HTTP drains first, since its requests still need the client.
	if err := errors.Join(web.Shutdown(ctx), sys.Shutdown(ctx)); err != nil {
		log.Fatal(err)
	}
	fmt.Println("drained")
}

func startBackend(parent actor.Parent, config *tls.Config, webToken string) *conn.Server {
	greeter := must(dispatch.Pool(parent, dispatch.Spec{}, Greet.Handle(func(ctx context.Context, name string) (string, error) {
		peer := dispatch.InfoOf(ctx).Peer
		fmt.Printf("greeting %q for %s over %s\n", name, peer.Identity, tls.VersionName(peer.TLS.Version))
		time.Sleep(500 * time.Millisecond) // long enough to stop the program meanwhile
		return "Hello " + name, nil
	})))
	return must(conn.Listen(parent, "127.0.0.1:0", conn.ServerConfig{
		TLS: config,
		Authenticate: func(_ context.Context, _ dispatch.Peer, token string) (string, error) {
			if subtle.ConstantTimeCompare([]byte(token), []byte(webToken)) != 1 {
				return "", errors.New("unknown token")
			}
			return "web", nil
		},
	}, greeter))
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
