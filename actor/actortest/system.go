// Package actortest helps to test actors. It works on real time, and best inside
// a testing/synctest bubble, where its time-outs cost nothing.
//
// [NewSystem] gives a system that ends with the test. [NewProbe] gives a ref whose
// messages the test reads:
//
//	probe := actortest.NewProbe[string](t, actortest.NewSystem(t))
//	require.NoError(t, probe.Send(t.Context(), "Hello Jack"))
//	require.Equal(t, "Hello Jack", probe.Expect())
//	probe.ExpectNone(time.Minute)
package actortest

import (
	"context"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/stagecoach/stagecoach/actor"
)

// patience is how long the package waits before it fails a test.
const patience = 10 * time.Second

// NewSystem returns a system that logs to t and is shut down when the test ends.
// The test fails if an actor is still running 10 s later.
func NewSystem(t testing.TB) *actor.System {
	t.Helper()
	log := zerolog.New(t.Output()).Level(zerolog.InfoLevel)
	sys := actor.NewSystem(actor.Config{Logger: &log})
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), patience)
		defer cancel()
		if err := sys.Shutdown(ctx); err != nil {
			t.Errorf("shutting down the test's system: %v", err)
			select { // those that were cut short may still log to t
			case <-sys.Done():
			case <-time.After(patience):
			}
		}
	})
	return sys
}
