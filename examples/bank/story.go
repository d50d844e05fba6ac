package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
	"github.com/stagecoach/stagecoach/registry/cluster"
	"github.com/stagecoach/stagecoach/registry/cluster/bolt"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

// play passes money round ten accounts, while one node dies and another joins.
func play(ctx context.Context, sys *actor.System) error {
	dir := must(os.MkdirTemp("", "bank"))
	defer os.RemoveAll(dir)
	store := must(bolt.Open(sys, filepath.Join(dir, "bank.db")))
	join := func() (*actor.Supervisor, string) {
		node := must(actor.Supervise(sys, actor.Spec{Name: "machine#"}))
		return node, must(startNode(ctx, node, store, "127.0.0.1:0"))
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
			must(0, first.Stop(ctx))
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
	return sys.Shutdown(ctx) // before the file is removed
}
