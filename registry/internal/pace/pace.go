// Package pace spaces out retries.
package pace

import (
	"context"
	"math/rand/v2"
	"time"
)

// After returns the pause after the nth failure in a row, counting from 0. It
// doubles from about 20 ms to at most a second.
func After(n int) time.Duration {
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
