// Package wait holds the ways in which the registries wait, or avoid it.
package wait

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/stagecoach/stagecoach/dispatch"
)

// Release is how long a provider waits to give up its lease, so that a registry
// that is down does not hold up its end.
const Release = time.Second

// Backoff returns the pause after the nth failure in a row, counting from 0. It
// doubles from about 20 ms to at most a second.
func Backoff(n int) time.Duration {
	d := min(20*time.Millisecond<<min(n, 6), time.Second)
	return d/2 + rand.N(d/2)
}

// Sleep waits for d, and returns false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// Bounded gives ctx the default deadline of a call, unless it has one.
func Bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, dispatch.DefaultTimeout)
}

// Poll takes from ch if that needs no wait. It is true for a closed channel.
func Poll(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

// Offer puts v in ch if there is room.
func Offer[T any](ch chan<- T, v T) bool {
	select {
	case ch <- v:
		return true
	default:
		return false
	}
}
