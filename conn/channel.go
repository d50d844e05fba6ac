package conn

import (
	"context"
	"time"
)

// empty takes all that ch holds, and returns how much that was.
func empty[T any](ch chan T) (n int) {
	for poll(ch) {
		n++
	}
	return n
}

// poll takes a value if that needs no wait.
func poll[T any](ch <-chan T) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

// offer sends v if that needs no wait.
func offer[T any](ch chan<- T, v T) bool {
	select {
	case ch <- v:
		return true
	default:
		return false
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
