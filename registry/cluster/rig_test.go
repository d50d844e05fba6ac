package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/conntest"
	"github.com/stagecoach/stagecoach/conn/inspect"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
	"github.com/stagecoach/stagecoach/registry/cluster"
)

// ledger is the state of most tests: the entries that were added, in order.
type ledger struct {
	Entries []int
	Fired   []int
	Blob    []byte
}

// entry is added to a ledger. With Remind it is also added to Fired, by a reminder.
type entry struct {
	ID     int
	Remind bool
}

var (
	ledgers = dispatch.Protocol{Name: "Ledgers", Version: 1}
	add     = dispatch.NewMethod[entry, int](ledgers, "add")
	addOnce = dispatch.NewMethod[entry, int](ledgers, "addOnce", dispatch.AtMostOnce)
	addFail = dispatch.NewMethod[entry, int](ledgers, "addFail")
	fire    = dispatch.NewMethod[int, int](ledgers, "fire")
	count   = dispatch.NewMethod[struct{}, int](ledgers, "count", dispatch.Idempotent)
	read    = dispatch.NewMethod[struct{}, ledger](ledgers, "read", dispatch.Idempotent)

	ledgerMethods = []dispatch.Declaration{add, addOnce, addFail, fire, count, read}
)

const errRejected = dispatch.Kind("test.Rejected")

func ledgerRoutes(_ *dispatch.Instance, l *ledger) (dispatch.Routes, error) {
	addEntry := func(ctx context.Context, e entry) (int, error) {
		l.Entries = append(l.Entries, e.ID)
		if !e.Remind {
			return len(l.Entries), nil
		}
		return len(l.Entries), cluster.Remind(ctx, fmt.Sprint(e.ID), time.Now().Add(time.Duration(e.ID%300)*time.Millisecond), fire, e.ID)
	}
	return dispatch.Routes{
		add.Handle(addEntry),
		addOnce.Handle(addEntry),
		addFail.Handle(func(ctx context.Context, e entry) (int, error) {
			_, err := addEntry(ctx, e)
			return 0, errors.Join(err, errRejected)
		}),
		fire.Handle(func(_ context.Context, id int) (int, error) {
			l.Fired = append(l.Fired, id)
			return 0, nil
		}),
		count.Handle(func(context.Context, struct{}) (int, error) { return len(l.Entries), nil }),
		read.Handle(func(context.Context, struct{}) (ledger, error) { return *l, nil }),
	}, nil
}

// world is a cluster in memory, on fake time. Each node has a system of its own.
type world struct {
	*testing.T
	store   *memoryStore
	network *conntest.Network
	config  cluster.Config
	server  conn.ServerConfig
	wrap    func(cluster.Store) cluster.Store
	// extra adds routes for the methods in more.
	extra func(*node, *dispatch.Instance, *ledger) dispatch.Routes
	more  []dispatch.Declaration
	ports int
}

type node struct {
	sys     *actor.System
	address string
	service *dispatch.Service
	store   *faultyStore
	links   *links
}

func inWorld(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		test(&world{T: t, store: newMemoryStore(), network: conntest.NewNetwork(t), wrap: func(s cluster.Store) cluster.Store { return s }})
	})
}

func newSystem(t testing.TB) *actor.System {
	out := io.Discard
	if os.Getenv("STAGECOACH_TEST_LOG") != "" {
		out = os.Stderr
	}
	log := zerolog.New(out).With().Timestamp().Logger()
	sys := actor.NewSystem(actor.Config{Logger: &log})
	t.Cleanup(func() { require.NoError(t, sys.Stop(context.Background())) })
	return sys
}

// prepare starts a node's service and server.
func (w *world) prepare() *node {
	w.Helper()
	w.ports++
	n := &node{
		address: fmt.Sprint("127.0.0.1:", 7000+w.ports),
		store:   &faultyStore{Store: w.store, latency: time.Millisecond}, links: &links{next: w.network.Dial},
	}
	w.Cleanup(n.store.late.Wait)
	n.sys = newSystem(w)
	cfg, extra := w.config, w.extra
	cfg.Store, cfg.Client.Dialer = w.wrap(n.store), n.links.dial
	var err error
	n.service, err = cluster.Keyed(n.sys, cfg, func(in *dispatch.Instance, l *ledger) (dispatch.Routes, error) {
		routes, err := ledgerRoutes(in, l)
		if extra != nil {
			routes = append(routes, extra(n, in, l)...)
		}
		return routes, err
	}, slices.Concat(w.more, ledgerMethods)...)
	require.NoError(w, err)
	_, err = conn.Serve(n.sys, w.network.Listen(n.address), w.server, n.service)
	require.NoError(w, err)
	return n
}

func (w *world) join() *node {
	w.Helper()
	n := w.prepare()
	require.NoError(w, cluster.Join(w.Context(), n.sys, n.service, n.address))
	return n
}

// start returns nodes among which the shards have settled.
func (w *world) start(count int) (nodes []*node) {
	for range count {
		nodes = append(nodes, w.join())
	}
	time.Sleep(time.Second)
	return nodes
}

func (w *world) lookup(nodes ...*node) (*cluster.Proxy, *links) {
	var addresses []string
	for _, n := range nodes {
		addresses = append(addresses, n.address)
	}
	l := &links{next: w.network.Dial}
	proxy, err := cluster.Lookup(newSystem(w), registry.Fixed(addresses...), "Ledgers", registry.Config{Client: conn.ClientConfig{Dialer: l.dial}})
	require.NoError(w, err)
	return proxy, l
}

// plain returns a client of one node, which knows nothing of shards and repeats nothing.
func (w *world) plain(n *node) *conn.Client {
	client, err := conn.Dial(newSystem(w), n.address, conn.ClientConfig{Dialer: w.network.Dial, FailFast: true})
	require.NoError(w, err)
	return client
}

// direct returns a client whose calls the node runs in any epoch, or else refuses.
func (w *world) direct(n *node) dispatch.Target {
	return dispatch.Intercept(w.plain(n), func(ctx context.Context, call *dispatch.Call, next dispatch.Target) error {
		call.SetHeader("cluster-epoch", "0")
		return next.Do(ctx, call)
	})
}

// keyAt returns a key that the node owns.
func (w *world) keyAt(n *node, prefix string) string {
	client := w.direct(n)
	for i := range 1000 {
		key := fmt.Sprint(prefix, i)
		if _, err := count.Call(w.Context(), dispatch.Key(client, key), struct{}{}); err == nil {
			return key
		}
	}
	w.Fatal("the node owns no key")
	return ""
}

// kill ends the node as a crash would: nothing more reaches the store or a peer.
func (w *world) kill(n *node) {
	n.store.set(storeFails)
	n.links.set("", refused)
	require.NoError(w, n.sys.Stop(w.Context()))
}

// isolate cuts the node from the store and from news of its peers, as a freeze does.
func (n *node) isolate() {
	n.store.set(storeHangs)
	n.links.set("", repliesLost)
}

func (n *node) heal() {
	n.store.set(storeWorks)
	n.links.set("", linkWorks)
}

func (w *world) add(target dispatch.Target, key string, id int) int {
	w.Helper()
	n, err := add.Call(w.Context(), dispatch.Key(target, key), entry{ID: id})
	require.NoError(w, err)
	return n
}

func (w *world) read(target dispatch.Target, key string) ledger {
	w.Helper()
	l, err := read.Call(w.Context(), dispatch.Key(target, key), struct{}{})
	require.NoError(w, err)
	return l
}

func (w *world) report(n *node) inspect.Cluster {
	w.Helper()
	snapshot, err := inspect.Take(w.Context(), n.sys, inspect.Query{})
	require.NoError(w, err)
	require.Len(w, snapshot.Clusters, 1)
	for _, service := range snapshot.Services {
		require.NotContains(w, service.Name, ".cluster", "its watches would count as stuck")
	}
	return snapshot.Clusters[0]
}

// async starts a call, and returns where its error arrives.
func async[T any](call func() (T, error)) <-chan error {
	result := make(chan error, 1)
	go func() {
		_, err := call()
		result <- err
	}()
	return result
}

// script runs a function of the test as a key's handler.
var script = dispatch.NewMethod[string, string](ledgers, "script")

type step func(ctx context.Context, n *node, in *dispatch.Instance, l *ledger) error

func (w *world) scripts(steps map[string]step) {
	w.more = []dispatch.Declaration{script}
	w.extra = func(n *node, in *dispatch.Instance, l *ledger) dispatch.Routes {
		return dispatch.Routes{script.Handle(func(ctx context.Context, name string) (string, error) {
			return name, steps[name](ctx, n, in, l)
		})}
	}
}

func (w *world) run(target dispatch.Target, key, step string) error {
	_, err := script.Call(w.Context(), dispatch.Key(target, key), step)
	return err
}
