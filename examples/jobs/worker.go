package main

import (
	"context"
	"math/big"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
)

// startWorker starts an actor that polls for jobs. A failed call crashes it, and its
// supervisor starts it again.
func startWorker(parent actor.Parent, name, url string) error {
	_, err := actor.Spawn(parent, actor.Spec{Name: name}, func(c *actor.Context[struct{}]) (actor.Receive[struct{}], error) {
		coordinator, err := registry.Lookup(c, url, registry.Config{})
		if err != nil {
			return nil, err
		}
		worker{c.Scope, name, coordinator}.poll()
		return func(context.Context, struct{}) error { return nil }, nil
	})
	return err
}

// worker waits and works off its turn, which leaves the turn free for heartbeats.
type worker struct {
	*actor.Scope
	name        string
	coordinator dispatch.Target
}

func (w worker) poll() {
	actor.Go(w.Scope, func(ctx context.Context) (Job, error) { return Take.Call(ctx, w.coordinator, w.name) }, w.begin)
}

func (w worker) begin(_ context.Context, job Job, err error) error {
	if err != nil {
		return err
	}
	if job.ID == 0 {
		w.poll()
		return nil
	}
	stopBeating := w.Every(heartbeat, func(ctx context.Context) error { return Heartbeat.Send(ctx, w.coordinator, job.ID) })
	actor.Go(w.Scope, func(ctx context.Context) (struct{}, error) {
		return Finish.Call(ctx, w.coordinator, Result{job.ID, primesBelow(ctx, job.Limit)})
	}, func(_ context.Context, _ struct{}, err error) error {
		stopBeating()
		w.poll()
		return err
	})
	return nil
}

func primesBelow(ctx context.Context, limit int) (count int) {
	for n := 2; n < limit && ctx.Err() == nil; n++ {
		if big.NewInt(int64(n)).ProbablyPrime(0) { // exact below 2⁶⁴
			count++
		}
	}
	return count
}
