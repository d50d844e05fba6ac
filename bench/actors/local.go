package actors

import (
	"context"
	"runtime"
	"time"

	"github.com/stagecoach/stagecoach/bench/harness"
)

// counter is an actor, near or far, that counts its messages.
type counter interface {
	send(context.Context) error
	ask(context.Context) (count int, err error) // counts itself too
}

type localCounter interface {
	counter
	stop(context.Context) error // waits for the end
}

// token goes around a ring. The actor that finds none left reports the hops.
type token struct{ left, hops int }

// library is an actor runtime within one process.
type library struct {
	name  string
	floor bool
	spawn func(context.Context) (localCounter, error)
	ring  func(ctx context.Context, size int, hops chan<- int) (start func(token) error, err error)
}

type localWorkload func(context.Context, *harness.Round, library) error

func localEntries(work localWorkload, libraries ...library) []harness.Entry {
	var entries []harness.Entry
	for _, l := range libraries {
		entries = append(entries, harness.Entry{Peer: l.name, Floor: l.floor, Run: func(r *harness.Round) error {
			ctx, cancel := context.WithCancel(context.Background())
			defer cancel()
			return work(ctx, r, l)
		}})
	}
	return entries
}

func expectCount(ctx context.Context, c counter, want int) error {
	got, err := c.ask(ctx)
	return harness.Expect(got, want, err)
}

// sendAll ends each batch with an ask, which proves that every message was handled.
func sendAll(ctx context.Context, c counter) harness.Batch {
	total := 0
	return func(n int) error {
		for range n - 1 {
			if err := c.send(ctx); err != nil {
				return err
			}
		}
		total += n
		return expectCount(ctx, c, total)
	}
}

const sendBatch = 50_000

func sendInPairs(pairs int) localWorkload {
	return func(ctx context.Context, r *harness.Round, l library) error {
		senders := make([]harness.Batch, pairs)
		for i := range senders {
			c, err := l.spawn(ctx)
			if err != nil {
				return err
			}
			senders[i] = sendAll(ctx, c)
		}
		return r.Batches(sendBatch, senders...)
	}
}

func ask(ctx context.Context, r *harness.Round, l library) error {
	c, err := l.spawn(ctx)
	if err != nil {
		return err
	}
	total := 0
	return r.Batches(1000, harness.Repeat(func() error {
		total++
		return expectCount(ctx, c, total)
	}))
}

func passAround(size int) localWorkload {
	return func(ctx context.Context, r *harness.Round, l library) error {
		hops := make(chan int, 1)
		start, err := l.ring(ctx, size, hops)
		if err != nil {
			return err
		}
		return r.Batches(20_000, func(n int) error {
			if err := start(token{left: n}); err != nil {
				return err
			}
			return harness.Expect(<-hops, n, nil)
		})
	}
}

func spawnAndStop(ctx context.Context, r *harness.Round, l library) error {
	return r.Batches(1000, harness.Repeat(func() error {
		c, err := l.spawn(ctx)
		if err != nil {
			return err
		}
		return c.stop(ctx)
	}))
}

var actorMemory = harness.Cost("bytes_per_actor", "B/actor")

func idleActors(ctx context.Context, r *harness.Round, l library) error {
	counters := make([]localCounter, r.Count(20_000))
	before := harness.LiveMemory()
	for i := range counters {
		c, err := l.spawn(ctx)
		if err != nil {
			return err
		}
		if err := expectCount(ctx, c, 1); err != nil {
			return err
		}
		counters[i] = c
	}
	time.Sleep(10 * r.Time)
	r.Set(actorMemory, float64(harness.LiveMemory().Total()-before.Total())/float64(len(counters)))
	runtime.KeepAlive(counters)
	return nil
}
