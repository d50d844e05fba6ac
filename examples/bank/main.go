// Bank keeps accounts as durable keyed actors, and conserves money while nodes come and go.
//
//	bank                                          three nodes on a bolt file: one dies, and one joins
//	bank -postgres URL -listen 127.0.0.1:7001     a node
//	bank -node 127.0.0.1:7001 jack                jack's balance
//	bank -node 127.0.0.1:7001 -cents 500 jack     a deposit
//	bank -node 127.0.0.1:7001 -cents 5 jack jill  a transfer
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
	"github.com/stagecoach/stagecoach/registry/cluster"
	"github.com/stagecoach/stagecoach/registry/cluster/postgres"
)

func main() {
	url := flag.String("postgres", "", "run as a node, on the database at this URL")
	listen := flag.String("listen", "127.0.0.1:0", "the node's address")
	node := flag.String("node", "", "run as a client of the node at this address, for one or two accounts")
	cents := flag.Int("cents", 0, "how much to deposit or transfer")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	sys := actor.NewSystem(actor.Config{})
	var err error
	switch {
	case *url != "":
		err = serve(ctx, sys, *url, *listen)
	case *node != "":
		err = call(ctx, sys, *node, *cents, flag.Arg(0), flag.Arg(1))
	default:
		err = play(ctx, sys)
	}
	if err := errors.Join(err, sys.Shutdown(context.Background())); err != nil {
		log.Fatal(err)
	}
}

func serve(ctx context.Context, sys *actor.System, url, address string) error {
	store, err := postgres.Open(sys, url)
	if err != nil {
		return err
	}
	address, err = startNode(ctx, sys, store, address)
	if err == nil {
		fmt.Println("serving at", address)
		<-ctx.Done()
	}
	return err
}

func call(ctx context.Context, sys *actor.System, node string, cents int, name, other string) error {
	bank, err := cluster.Lookup(sys, registry.Fixed(node), "Bank", registry.Config{})
	if err != nil {
		return err
	}
	switch account := dispatch.Key(bank, name); {
	case other != "":
		cents, err = Transfer.Call(ctx, account, Payment{other, cents})
	case cents != 0:
		cents, err = Deposit.Call(ctx, account, cents)
	default:
		cents, err = Balance.Call(ctx, account, struct{}{})
	}
	if err == nil {
		fmt.Println(name, "has", cents, "cents")
	}
	return err
}
