package features

import (
	"context"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry/cluster"
	"github.com/stagecoach/stagecoach/registry/cluster/bolt"
)

var (
	durableProtocol = dispatch.Protocol{Name: "Durable", Version: 1}

	// keep stores its request, and echoes it.
	keep = dispatch.NewMethod[[]byte, []byte](durableProtocol, "keep")
	// visit returns how often its key has been visited.
	visit  = dispatch.NewMethod[struct{}, int](durableProtocol, "visit")
	forget = dispatch.NewMethod[struct{}, struct{}](durableProtocol, "forget")
	remind = dispatch.NewMethod[reminder, struct{}](durableProtocol, "remind")
	ring   = dispatch.NewMethod[struct{}, struct{}](durableProtocol, "ring")
)

// maxKept keeps a record within its limit of 1 MiB.
const maxKept = 700_000

type state struct {
	Count int
	Kept  []byte
}

type reminder struct {
	Name string
	At   time.Time
}

// store is the bolt file of this process.
var store = sync.OnceValues(func() (cluster.Store, error) {
	return bolt.Open(harness.System(), filepath.Join(harness.Scratch(), "db"))
})

// A node is the durable service on store. It has a server of its own, for its cluster.
type node struct {
	*dispatch.Service
	harness.Endpoint
}

// startNode tells rung the key of each reminder that fires.
func startNode(parent actor.Parent, size int, rung func(key string)) (n node, err error) {
	s, err := store()
	if err != nil {
		return n, err
	}
	item := series(size)
	n.Service, err = cluster.Keyed(parent, cluster.Config{Store: s}, func(in *dispatch.Instance, s *state) (dispatch.Routes, error) {
		return append(sinkRoutes(item, &s.Count),
			feed.HandleLater(func(ctx context.Context, n int, out *dispatch.Sender[[]byte]) error {
				go func() { out.Close(item.feed(ctx, n, out)) }()
				return nil
			}),
			keep.Handle(func(_ context.Context, request []byte) ([]byte, error) {
				s.Kept = request[:min(len(request), maxKept)]
				return request, nil
			}),
			visit.Handle(func(context.Context, struct{}) (int, error) { s.Count++; return s.Count, nil }),
			forget.Handle(func(ctx context.Context, none struct{}) (struct{}, error) { return none, cluster.Delete(ctx) }),
			remind.Handle(func(ctx context.Context, r reminder) (none struct{}, _ error) {
				return none, cluster.Remind(ctx, r.Name, r.At, ring, none)
			}),
			ring.Handle(func(_ context.Context, none struct{}) (struct{}, error) { rung(in.Key()); return none, nil }),
		), nil
	}, keep, visit, forget, remind, ring, put, tally, feed)
	if err != nil {
		return n, err
	}
	server, err := conn.Listen(parent, harness.Loopback, conn.ServerConfig{}, n.Service)
	if err != nil {
		return n, err
	}
	n.Addr = server.Addr().String()
	return n, cluster.Join(context.Background(), parent, n.Service, n.Addr)
}

// durable starts a cluster of one node.
func durable(size int) (*dispatch.Service, error) {
	n, err := startNode(harness.System(), size, nil)
	return n.Service, err
}

func keyOf(t dispatch.Target, i int) dispatch.Target { return dispatch.Key(t, strconv.Itoa(i)) }

// visitor checks that each of n keys counts its visits.
func visitor(n int) func(ctx context.Context, t dispatch.Target, i int) error {
	visits := make([]int, n)
	return func(ctx context.Context, t dispatch.Target, i int) error {
		visits[i]++
		got, err := visit.Call(ctx, keyOf(t, i), struct{}{})
		return harness.Expect(got, visits[i], err)
	}
}

// durableKeys are the keys of one node. Each step is a commit.
func durableKeys(n int) (crowd, error) {
	proxy, err := byShard.reachHere(durable)
	visitKey := visitor(n)
	use := func(ctx context.Context, i int) error { return visitKey(ctx, proxy, i) }
	return crowd{add: use, use: use, remove: func(ctx context.Context, i int) error {
		_, err := forget.Call(ctx, keyOf(proxy, i), struct{}{})
		return err
	}}, err
}

// reminders are due next year, each on a key of its own. To use one is to set a second
// on that key for now, and to wait for it.
func reminders(n int) (crowd, error) {
	rung := make(map[string]chan struct{})
	for i := range n {
		rung[strconv.Itoa(i)] = make(chan struct{}, 1)
	}
	only, err := startNode(harness.System(), small.size, func(key string) { rung[key] <- struct{}{} })
	set := func(ctx context.Context, i int, name string, at time.Time) error {
		_, err := remind.Call(ctx, keyOf(only.Service, i), reminder{name, at})
		return err
	}
	return crowd{
		add: func(ctx context.Context, i int) error { return set(ctx, i, "later", time.Now().AddDate(1, 0, 0)) },
		use: func(ctx context.Context, i int) error {
			if err := set(ctx, i, "now", time.Now()); err != nil {
				return err
			}
			select {
			case <-rung[strconv.Itoa(i)]:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		},
		remove: func(ctx context.Context, i int) error { return set(ctx, i, "later", time.Time{}) },
	}, err
}

// nodes join one cluster, whose callers go round the same keys however many there are.
func nodes(n int) (crowd, error) {
	const keys = 1000
	if _, err := store(); err != nil { // first, so that it is no part of a node's cost
		return crowd{}, err
	}
	parents, visitKey := make([]*actor.Supervisor, n), visitor(keys)
	var proxy dispatch.Target
	return crowd{
		uses: keys,
		add: func(_ context.Context, i int) (err error) {
			if parents[i], err = actor.Supervise(harness.System(), actor.Spec{}); err != nil {
				return err
			}
			added, err := startNode(parents[i], small.size, nil)
			if err == nil && i == 0 {
				proxy, err = lookUpCluster(added.Endpoint)
			}
			return err
		},
		use:    func(ctx context.Context, i int) error { return visitKey(ctx, proxy, i) },
		remove: func(ctx context.Context, i int) error { return parents[i].Shutdown(ctx) },
	}, nil
}
