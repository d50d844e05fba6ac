package actors

import (
	"context"
	"time"

	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/dispatch"
)

func init() {
	keyedLibraries = append(keyedLibraries, keyedLibrary{name: harness.Subject, start: startStagecoachKeyed})
}

func startStagecoachKeyed(idle time.Duration) (func(context.Context, string) (int, error), error) {
	service, err := dispatch.Keyed(system(), dispatch.Spec{Idle: idle}, counterRoutes, incr)
	return func(ctx context.Context, key string) (int, error) {
		return incr.Call(ctx, dispatch.Key(service, key), 1)
	}, err
}
