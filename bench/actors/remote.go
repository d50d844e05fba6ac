package actors

import (
	"context"
	"fmt"

	"github.com/stagecoach/stagecoach/bench/harness"
)

// remoteLibrary serves one counter to another process.
type remoteLibrary struct {
	name  string
	serve func() (addr string, err error)
	dial  func(addr string) (counter, error)
}

var remoteLibraries = []remoteLibrary{protoRemote}

func remoteEntries(work func(context.Context, *harness.Round, counter) error) []harness.Entry {
	var entries []harness.Entry
	for _, l := range remoteLibraries {
		entries = append(entries, harness.Entry{
			Peer: l.name,
			Serve: func(string) (harness.Endpoint, error) {
				addr, err := l.serve()
				return harness.Endpoint{Addr: addr}, err
			},
			Run: func(r *harness.Round) error {
				server, err := r.StartServer("")
				if err != nil {
					return err
				}
				c, err := l.dial(server.Addr)
				if err != nil {
					return err
				}
				ctx, cancel := context.WithCancel(context.Background())
				defer cancel()
				return work(ctx, r, c)
			},
		})
	}
	return entries
}

func remoteSends(ctx context.Context, r *harness.Round, c counter) error {
	return r.Batches(sendBatch, sendAll(ctx, c))
}

// remoteCalls checks that each caller sees the count rise, and that it ends at the number of calls.
func remoteCalls(ctx context.Context, r *harness.Round, c counter) error {
	callers := make([]harness.Call, 64)
	tallies := make([]struct {
		calls, last int
		_           [112]byte // keeps callers off each other's cache lines
	}, len(callers))
	for i := range callers {
		tally := &tallies[i]
		callers[i] = func(ctx context.Context) error {
			count, err := c.ask(ctx)
			if err == nil && count <= tally.last {
				return fmt.Errorf("the count went from %d to %d", tally.last, count)
			}
			tally.calls, tally.last = tally.calls+1, count
			return err
		}
	}
	if err := r.Calls(callers); err != nil {
		return err
	}
	total := 0
	for i := range tallies {
		total += tallies[i].calls
	}
	return expectCount(ctx, c, total+1)
}
