// Package overload holds the overload suite: what is left of a service when it is
// offered far more than it can take. Both libraries run on their defaults.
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
	handler = func(request []byte) []byte
	// client makes calls on one connection, from any goroutine.
	client func(ctx context.Context, method string, request []byte) ([]byte, error)
	dialer = func(ctx context.Context, addr string) (net.Conn, error)
)

type peer struct {
	name  string
	serve func(methods map[string]handler) (addr string, err error)
	// servePool runs at most handlers calls at once, or leaves that to the library if it is 0.
	servePool func(handlers int, methods map[string]method) (addr string, err error)
	dial      func(addr string, through dialer) (client, error)
}

func entries(wait time.Duration, run func(*harness.Round, peer, *harness.Server) error) []harness.Entry {
	return entriesOf([]peer{stagecoachPeer, grpcPeer}, wait, run)
}

func entriesOf(peers []peer, wait time.Duration, run func(*harness.Round, peer, *harness.Server) error) (all []harness.Entry) {
	for _, p := range peers {
		all = append(all, harness.Entry{
			Peer: p.name,
			Serve: func(string) (e harness.Endpoint, err error) {
				e.Addr, err = p.serve(p.newService(wait))
				return e, err
			},
			Run: func(r *harness.Round) error {
				server, err := r.StartServer("")
				if err != nil {
					return err
				}
				return run(r, p, server)
			},
		})
	}
	return all
}

// newService counts the runs of each id, so that a client can check its outcomes.
func (p peer) newService(wait time.Duration) map[string]handler {
	var mu sync.Mutex
	var runs []uint32
	count := func(request []byte) []byte {
		id := int(binary.LittleEndian.Uint32(request))
		mu.Lock()
		defer mu.Unlock()
		runs = append(runs, make([]uint32, max(id+1-len(runs), 0))...)
		runs[id]++
		return nil
	}
	return map[string]handler{
		health: func([]byte) []byte { return nil },
		heap:   liveHeap,
		probe:  p.serveProbe,
		incr:   count,
		work: func(request []byte) []byte {
			time.Sleep(wait)
			return count(request)
		},
		tally: func([]byte) []byte {
			mu.Lock()
			defer mu.Unlock()
			counts, _ := binary.Append(nil, binary.LittleEndian, runs) // fails only for other types
			return counts
		},
	}
}

func dialTCP(ctx context.Context, addr string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", addr)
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
