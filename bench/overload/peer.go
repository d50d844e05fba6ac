// Package overload holds the overload, concurrency, memory and longlink suites: what is
// left of a service when its handlers, its memory or its link fall short. Both libraries
// run on their defaults.
package overload

import (
	"context"
	"encoding/binary"
	"net"
	"sync"
	"time"

	"github.com/stagecoach/stagecoach/bench/harness"
)

// handlers is how many calls of work a server runs at once.
const handlers = 20

const (
	work   = "work"   // takes a handler for a fixed time, then does as incr
	health = "health" // returns at once, and needs no such handler
	incr   = "incr"   // counts a run of the 4-byte id in the request
	heap   = "heap"   // returns the size of the live heap
	probe  = "probe"  // carries out a probeOrder
	resize = "resize" // sets the number of shared slots to the request's one byte
	tally  = "tally"  // returns the counts, 4 bytes for each id
)

type (
	method = func(ctx context.Context, request []byte) ([]byte, error)
	// client makes calls on one connection, from any goroutine.
	client func(ctx context.Context, method string, request []byte) ([]byte, error)
	dialer = func(ctx context.Context, network, addr string) (net.Conn, error)
)

var dialTCP dialer = new(net.Dialer).DialContext

type peer struct {
	name string
	// serve runs at most handlers calls at once, or leaves that to the library if it is 0.
	serve func(handlers int, methods map[string]method) (harness.Endpoint, error)
	dial  func(addr string, through dialer) (client, error)
}

// entries give run a server whose work takes the time wait.
func entries(wait time.Duration, run func(*harness.Round, peer, *harness.Server) error, peers ...peer) (all []harness.Entry) {
	for _, p := range peers {
		all = append(all, harness.Served(p.name,
			func() (harness.Endpoint, error) { return p.serve(handlers, p.newService(wait)) },
			func(r *harness.Round, server *harness.Server) error { return run(r, p, server) }))
	}
	return all
}

func answerAtOnce(context.Context, []byte) ([]byte, error) { return nil, nil }

// newService counts the runs of each id, so that a client can check its outcomes.
func (p peer) newService(wait time.Duration) map[string]method {
	var mu sync.Mutex
	var runs []uint32
	count := func(_ context.Context, request []byte) ([]byte, error) {
		id := int(binary.LittleEndian.Uint32(request))
		mu.Lock()
		defer mu.Unlock()
		runs = append(runs, make([]uint32, max(id+1-len(runs), 0))...)
		runs[id]++
		return nil, nil
	}
	return map[string]method{
		health: answerAtOnce,
		heap:   liveHeap,
		probe:  p.serveProbe,
		incr:   count,
		work: func(ctx context.Context, request []byte) ([]byte, error) {
			time.Sleep(wait)
			return count(ctx, request)
		},
		tally: func(context.Context, []byte) ([]byte, error) {
			mu.Lock()
			defer mu.Unlock()
			return binary.Append(nil, binary.LittleEndian, runs)
		},
	}
}

// connect returns n clients that have each made a call.
func (p peer) connect(server *harness.Server, n int, through dialer) (clients []client, err error) {
	clients = make([]client, n)
	for i := range clients {
		if clients[i], err = p.dial(server.Addr, through); err != nil {
			return nil, err
		}
		if err := clients[i].call(health, nil).Once(); err != nil {
			return nil, err
		}
	}
	return clients, nil
}

func (c client) call(method string, request []byte) harness.Call {
	return func(ctx context.Context) error {
		_, err := c(ctx, method, request)
		return err
	}
}

// runs asks the server how often each of the ids below n has run.
func (p peer) runs(server *harness.Server, n int) ([]int, error) {
	c, err := p.dial(server.Addr, dialTCP)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), harness.CallTimeout)
	defer cancel()
	counts, err := c(ctx, tally, nil)
	runs := make([]int, n)
	for id := range min(n, len(counts)/4) {
		runs[id] = int(binary.LittleEndian.Uint32(counts[4*id:]))
	}
	return runs, err
}
