// Package chans has the channel operations that every package needs.
package chans

import (
	"context"
	"time"
)

// Offer sends v on c if that needs no wait, and reports whether it did.
func Offer[T any](c chan<- T, v T) bool {
	select {
	case c <- v:
		return true
	default:
		return false
	}
}

// Poll receives from c if that needs no wait. It reports false if c is empty, closed or nil.
func Poll[T any](c <-chan T) (v T, ok bool) {
	select {
	case v, ok = <-c:
	default:
	}
	return v, ok
}

// IsClosed reports whether c is closed. Nobody may send on c, since IsClosed would take the value.
func IsClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Drain discards what c holds, without waiting, and returns the count.
func Drain[T any](c <-chan T) int {
	for count := 0; ; count++ {
		if _, ok := Poll(c); !ok {
			return count
		}
	}
}

// Sleep waits for d, or until ctx ends. It reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
