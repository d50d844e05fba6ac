// Package timeout holds the time limits that all registries share.
package timeout

import (
	"context"
	"time"

	"github.com/stagecoach/stagecoach/dispatch"
)

// Release is how long a provider waits to give up its lease, so that a registry
// that is down does not hold up its end.
const Release = time.Second

// Default gives ctx the default deadline of a call, unless it has one.
func Default(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, dispatch.DefaultTimeout)
}
