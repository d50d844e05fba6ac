package docs_test

import (
	"context"
	"errors"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec/protobuf"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/web"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry/cluster"
	"github.com/stagecoach/stagecoach/registry/cluster/postgres"
)

// Amount stands for a generated message.
type Amount = wrapperspb.Int64Value

var (
	Accounts = dispatch.Protocol{Name: "bank.Accounts", Version: 1, Codec: protobuf.Codec}
	Deposit  = dispatch.NewMethod[*Amount, *Amount](Accounts, "Deposit", dispatch.AtMostOnce)
)

// Account is the stored state: a plain Go type, and not a message.
type Account struct{ Cents int64 }

func newAccount(_ *dispatch.Instance, a *Account) (dispatch.Routes, error) {
	return dispatch.Routes{Deposit.Handle(func(_ context.Context, cents *Amount) (*Amount, error) {
		a.Cents += cents.Value
		return &Amount{Value: a.Cents}, nil
	})}, nil
}

// This needs a database, so it is compiled and not run.
func Example_durableNode() {
	database, address := os.Args[1], os.Args[2]
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	sys := actor.NewSystem(actor.Config{})

	store, err := postgres.Open(sys, database)
	check(err)
	accounts, err := cluster.Keyed(sys, cluster.Config{Store: store}, newAccount, Deposit)
	check(err)
	server, err := conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{}, accounts) // for the other nodes
	check(err)
	check(cluster.Join(ctx, sys, accounts, server.Addr().String()))
	log.Println("inspect with: stagecoach top", server.Addr())

	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true) // for gRPC without TLS
	httpServer := &http.Server{
		Addr: address, Handler: web.Handler(server), Protocols: &protocols,
		ReadHeaderTimeout: 5 * time.Second, HTTP2: &http.HTTP2Config{MaxConcurrentStreams: 8192},
	}
	failed := make(chan error, 1)
	go func() { failed <- httpServer.ListenAndServe() }()
	select {
	case err = <-failed:
	case <-ctx.Done():
	}

	ending, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	check(errors.Join(err, sys.Shutdown(ending), httpServer.Shutdown(ending)))
}
