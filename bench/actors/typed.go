package actors

import (
	"context"
	"runtime"
	"strconv"
	"time"

	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/dispatch"
)

// typedCounter is a service actor, or one key, in this process.
type typedCounter struct {
	*dispatch.Service
	target dispatch.Target
}

func (c typedCounter) send(ctx context.Context) error       { return incr.Send(ctx, c.target, 1) }
func (c typedCounter) ask(ctx context.Context) (int, error) { return incr.Call(ctx, c.target, 1) }
func (c typedCounter) stop(ctx context.Context) error       { return c.Stop(ctx) }

func spawnService(context.Context) (localCounter, error) {
	service, err := dispatch.Spawn(system(), dispatch.Spec{}, counterRoutes)
	return typedCounter{service, service}, err
}

func spawnKey(context.Context) (localCounter, error) {
	service, err := dispatch.Keyed(system(), dispatch.Spec{}, counterRoutes, incr)
	return typedCounter{service, dispatch.Key(service, "key")}, err
}

// typedEntries sets a typed method beside Proto.Actor's plain actor.
func typedEntries(spawn func(context.Context) (localCounter, error), work localWorkload) []harness.Entry {
	return entriesOf([]library{{name: harness.Subject, spawn: spawn}, protoLibrary}, work)
}

var keyMemory = harness.Cost("bytes_per_key", "B/key")

func idleKeys(r *harness.Round) error {
	const callers = 8
	ctx := context.Background()
	service, err := dispatch.Keyed(system(), dispatch.Spec{Idle: time.Hour}, counterRoutes, incr)
	if err != nil {
		return err
	}
	keys, before := r.Count(1_000_000), harness.LiveMemory()
	spent, err := r.Measure(func() error {
		return harness.Parallel(callers, func(caller int) error {
			for key := caller; key < keys; key += callers {
				if err := expectCount(ctx, typedCounter{service, dispatch.Key(service, strconv.Itoa(key))}, 1); err != nil {
					return err
				}
			}
			return nil
		})
	})
	if err != nil {
		return err
	}
	time.Sleep(10 * r.Time)
	r.SetCosts(spent, keys)
	r.Set(keyMemory, float64(harness.LiveMemory().Total()-before.Total())/float64(keys))
	runtime.KeepAlive(service)
	return expectCount(ctx, typedCounter{service, dispatch.Key(service, "0")}, 2)
}
