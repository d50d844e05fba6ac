//go:build unix

package cluster

import (
	"context"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/pgtest"
	"github.com/stagecoach/stagecoach/registry"
	"github.com/stagecoach/stagecoach/registry/cluster"
	"github.com/stagecoach/stagecoach/registry/cluster/bolt"
	"github.com/stagecoach/stagecoach/registry/cluster/postgres"
)

func init() {
	harness.Register("cluster", func() []harness.Workload {
		workloads := append(rateWorkloads(onBolt, 6, 20), largeWorkload(onBolt))
		if pgtest.Programs() == "" {
			return workloads
		}
		workloads = append(workloads, rateWorkloads(onPostgres, 3, 15)...)
		return append(append(workloads, largeWorkload(onPostgres)), faultWorkloads()...)
	})
}

const callers = 64

// account takes about 200 bytes in the store.
type account struct {
	Cents int
	Notes []byte
}

func (a *account) deposit() int {
	if a.Notes == nil {
		a.Notes = make([]byte, 175)
	}
	a.Cents++
	return a.Cents
}

var (
	protocol    = dispatch.Protocol{Name: "Accounts", Version: 1}
	deposit     = dispatch.NewMethod[struct{}, int](protocol, "deposit")
	depositOnce = dispatch.NewMethod[struct{}, int](protocol, "depositOnce", dispatch.AtMostOnce)
	balance     = dispatch.NewMethod[struct{}, int](protocol, "balance", dispatch.Idempotent)
)

// routes calls save after each change.
func (a *account) routes(save func(context.Context) error) dispatch.Routes {
	write := func(ctx context.Context, _ struct{}) (int, error) { return a.deposit(), save(ctx) }
	return dispatch.Routes{
		deposit.Handle(write),
		depositOnce.Handle(write),
		balance.Handle(func(context.Context, struct{}) (int, error) { return a.Cents, nil }),
	}
}

func nothing(context.Context) error { return nil }

// database is a kind of store. use gives run the path or the URL of an empty one.
type database struct {
	name string
	use  func(run func(location string) error) error
}

var onBolt = database{"bolt", func(run func(string) error) error { return run(filepath.Join(harness.Scratch(), "db")) }}

var onPostgres = database{"postgres", func(run func(string) error) error {
	server, err := pgtest.Launch()
	if err != nil {
		return err
	}
	defer server.Close()
	url, err := server.NewSchema()
	if err != nil {
		return err
	}
	return run(url)
}}

func (d database) entry(peer string, serve func(string) (harness.Endpoint, error), run func(r *harness.Round, location string) error) harness.Entry {
	return harness.Entry{Peer: peer, Serve: serve, Run: func(r *harness.Round) error {
		return d.use(func(location string) error { return run(r, location) })
	}}
}

func isPostgres(location string) bool { return strings.HasPrefix(location, "postgres://") }

func openStore(parent actor.Parent, location string) (cluster.Store, error) {
	if isPostgres(location) {
		return postgres.Open(parent, location)
	}
	return bolt.Open(parent, location)
}

// serveNode starts a node, which leaves on SIGTERM.
func serveNode(location string) (harness.Endpoint, error) {
	store, err := openStore(harness.System(), location)
	if err != nil {
		return harness.Endpoint{}, err
	}
	service, err := cluster.Keyed(harness.System(), cluster.Config{Store: store},
		func(_ *dispatch.Instance, a *account) (dispatch.Routes, error) { return a.routes(nothing), nil },
		deposit, depositOnce, balance)
	if err != nil {
		return harness.Endpoint{}, err
	}
	e, err := harness.Offer(conn.ServerConfig{}, service)
	if err != nil {
		return e, err
	}
	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, syscall.SIGTERM)
	go func() {
		<-terminated
		_ = harness.System().Shutdown(context.Background()) // callers would notice a failure
	}()
	return e, cluster.Join(context.Background(), harness.System(), service, e.Addr)
}

func lookup(e harness.Endpoint) (dispatch.Target, error) {
	return cluster.Lookup(harness.System(), registry.Fixed(e.Addr), protocol.Name, registry.Config{})
}
