package hbase

import (
	"context"

	"github.com/stagecoach/stagecoach/conn/internal/javarpc"
	"github.com/stagecoach/stagecoach/dispatch"
)

// Probe calls a method that the service does not have, and returns the error. A registry.Proxy
// uses it to tell a live server, which refuses the call, from a frozen one.
func (w Wire) Probe(ctx context.Context, server dispatch.Target) error {
	return javarpc.Probe(ctx, server, w.Service)
}
