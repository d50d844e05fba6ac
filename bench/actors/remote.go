package actors

import (
	"context"
	"fmt"

	"github.com/stagecoach/stagecoach/bench/harness"
)

// remoteEntries give work one counter in another process.
func remoteEntries(work func(context.Context, *harness.Round, counter) error) []harness.Entry {
	entry := func(peer string, serve func() (harness.Endpoint, error), dial func(harness.Endpoint) (counter, error)) harness.Entry {
		return harness.Served(peer, serve, func(r *harness.Round, server *harness.Server) error {
			c, err := dial(server.Endpoint)
			if err != nil {
				return err
			}
			ctx, cancel := context.WithCancel(context.Background())
			defer cancel()
			return work(ctx, r, c)
		})
	}
	return []harness.Entry{entry(harness.Subject, serveService, dialService), entry(protoActor, serveProto, dialProto)}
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
