package cluster_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
	"github.com/stagecoach/stagecoach/registry/cluster"
	"github.com/stagecoach/stagecoach/registry/cluster/bolt"
)

type Account struct{ Cents int }

var (
	Accounts = dispatch.Protocol{Name: "Accounts", Version: 1}
	Deposit  = dispatch.NewMethod[int, int](Accounts, "deposit", dispatch.AtMostOnce)
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func Example() {
	dir, err := os.MkdirTemp("", "bank")
	check(err)
	defer os.RemoveAll(dir)
	ctx, sys := context.Background(), actor.NewSystem(actor.Config{})
	defer func() { check(sys.Shutdown(ctx)) }()
	path := filepath.Join(dir, "bank.db")

	// A node.
	store, err := bolt.Open(sys, path) // or postgres.Open(sys, url)
	check(err)
	accounts, err := cluster.Keyed(sys, cluster.Config{Store: store},
		func(in *dispatch.Instance, a *Account) (dispatch.Routes, error) {
			return dispatch.Routes{Deposit.Handle(func(ctx context.Context, n int) (int, error) {
				a.Cents += n
				return a.Cents, nil // leaves once durable
			})}, nil
		}, Deposit)
	check(err)
	srv, err := conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{}, accounts)
	check(err)
	check(cluster.Join(ctx, sys, accounts, srv.Addr().String()))

	// A caller, in any process.
	bank, err := cluster.Lookup(sys, registry.Fixed(srv.Addr().String()), "Accounts", registry.Config{})
	check(err)
	fmt.Println(Deposit.Call(ctx, dispatch.Key(bank, "jack"), 500))
	// Output: 500 <nil>
}

func ExampleRemind() {
	expire := dispatch.NewMethod[struct{}, struct{}](Accounts, "expire")
	var store cluster.Store // from bolt.Open or postgres.Open
	_, err := cluster.Keyed(actor.NewSystem(actor.Config{}), cluster.Config{Store: store}, func(_ *dispatch.Instance, a *Account) (dispatch.Routes, error) {
		return dispatch.Routes{
			Deposit.Handle(func(ctx context.Context, n int) (int, error) {
				a.Cents += n
				return a.Cents, cluster.Remind(ctx, "expire", time.Now().AddDate(1, 0, 0), expire, struct{}{})
			}),
			expire.Handle(func(ctx context.Context, _ struct{}) (struct{}, error) {
				return struct{}{}, cluster.Delete(ctx)
			}),
		}, nil
	}, Deposit, expire)
	check(err)
}
