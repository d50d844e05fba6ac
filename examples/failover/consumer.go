package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/stagecoach/stagecoach/dispatch"
)

// consumer knows nothing of failover. Its target does all that.
type consumer struct {
	hello          dispatch.Target
	out            io.Writer
	every, timeout time.Duration
	tries          int
}

// callUntil prints a line for each call, until enough says so after a good one.
func (c consumer) callUntil(ctx context.Context, enough func(provider string) bool) error {
	for failures := 0; ; {
		provider, err := c.call(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil:
			fmt.Fprintln(c.out, "failed", err)
			if failures++; failures >= c.tries {
				return fmt.Errorf("giving up after %d failed calls in a row: %w", failures, err)
			}
		default:
			fmt.Fprintln(c.out, "ok", provider)
			if failures = 0; enough(provider) {
				return nil
			}
		}
		select {
		case <-time.After(c.every):
		case <-ctx.Done():
		}
	}
}

func (c consumer) call(ctx context.Context) (provider string, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	greeting, err := SayHello.Call(ctx, c.hello, "Jack")
	return strings.TrimPrefix(greeting, "Hello Jack from "), err
}
