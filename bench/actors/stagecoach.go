package actors

import (
	"context"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/bench/harness"
)

var stagecoachLibrary = library{name: harness.Subject, spawn: spawnStagecoach, ring: stagecoachRing}

type add struct {
	n   int
	sum actor.Reply[int]
}

type stagecoachCounter struct{ ref actor.Ref[add] }

func spawnStagecoach(context.Context) (localCounter, error) {
	ref, err := actor.Spawn(harness.System(), actor.Spec{}, func(*actor.Context[add]) (actor.Receive[add], error) {
		sum := 0
		return func(_ context.Context, m add) error {
			sum += m.n
			m.sum.Send(sum)
			return nil
		}, nil
	})
	return &stagecoachCounter{ref}, err
}

func (c *stagecoachCounter) send(ctx context.Context) error { return c.ref.Send(ctx, add{n: 1}) }

func (c *stagecoachCounter) ask(ctx context.Context) (int, error) {
	return actor.Ask(ctx, c.ref, func(r actor.Reply[int]) add { return add{n: 1, sum: r} })
}

func (c *stagecoachCounter) stop(ctx context.Context) error { return c.ref.Stop(ctx) }

func stagecoachRing(ctx context.Context, size int, hops chan<- int) (func(token) error, error) {
	ring := make([]actor.Ref[token], size)
	for i := range ring {
		next := &ring[(i+1)%size]
		var err error
		ring[i], err = actor.Spawn(harness.System(), actor.Spec{}, func(*actor.Context[token]) (actor.Receive[token], error) {
			return func(ctx context.Context, t token) error {
				if t.left == 0 {
					hops <- t.hops
					return nil
				}
				return (*next).Send(ctx, token{t.left - 1, t.hops + 1})
			}, nil
		})
		if err != nil {
			return nil, err
		}
	}
	return func(t token) error { return ring[0].Send(ctx, t) }, nil
}
