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
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
	"github.com/stagecoach/stagecoach/registry/cluster"
	"github.com/stagecoach/stagecoach/registry/cluster/bolt"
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
	switch {
	case *url != "":
		fmt.Println("serving at", startNode(ctx, sys, must(postgres.Open(sys, *url)), *listen))
		<-ctx.Done()
	case *node != "":
		bank := must(cluster.Lookup(sys, registry.Fixed(*node), "Bank", registry.Config{}))
		fmt.Println(flag.Arg(0), "has", must(call(ctx, dispatch.Key(bank, flag.Arg(0)), *cents, flag.Arg(1))), "cents")
	default:
		play(ctx, sys)
	}
	check(sys.Shutdown(context.Background()))
}

func call(ctx context.Context, account dispatch.Target, cents int, other string) (balance int, err error) {
	switch {
	case other != "":
		return Transfer.Call(ctx, account, Payment{other, cents})
	case cents != 0:
		return Deposit.Call(ctx, account, cents)
	}
	return Balance.Call(ctx, account, struct{}{})
}

// play passes money round ten accounts, while one node dies and another joins.
func play(ctx context.Context, sys *actor.System) {
	dir := must(os.MkdirTemp("", "bank"))
	defer os.RemoveAll(dir)
	store := must(bolt.Open(sys, filepath.Join(dir, "bank.db")))
	join := func() (*actor.Supervisor, string) {
		node := must(actor.Supervise(sys, actor.Spec{Name: "machine#"}))
		return node, startNode(ctx, node, store, "127.0.0.1:0")
	}
	first, _ := join()
	_, address := join()
	join()
	bank := must(cluster.Lookup(sys, registry.Fixed(address), "Bank", registry.Config{}))
	account := func(i int) dispatch.Target { return dispatch.Key(bank, fmt.Sprint(i%10)) }
	for i := range 10 {
		must(Deposit.Call(ctx, account(i), 1000))
	}
	fmt.Println("three nodes hold 10000 cents")

	for i := range 300 {
		must(Transfer.Call(ctx, account(i), Payment{Other: fmt.Sprint(i * 7 % 10), Cents: 1 + i%30}))
		switch i {
		case 100:
			fmt.Println("a node dies")
			check(first.Stop(ctx))
		case 200:
			fmt.Println("a node joins")
			join()
		}
	}

	total := 0
	for deadline := time.Now().Add(time.Minute); total != 10000 && time.Now().Before(deadline); { // the last payments are on their way
		total = 0
		for i := range 10 {
			total += must(Balance.Call(ctx, account(i), struct{}{}))
		}
	}
	fmt.Println("after 300 transfers they hold", total, "cents")
	check(sys.Shutdown(ctx)) // before the file is removed
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
