package hadoop

import (
	"context"

	"github.com/stagecoach/stagecoach/conn/internal/javarpc"
	"github.com/stagecoach/stagecoach/dispatch"
)

// Probe calls a protocol that no server has, and returns the error. A registry.Proxy
// uses it to tell a live server, which refuses the call, from a frozen one.
func (Wire) Probe(ctx context.Context, server dispatch.Target) error {
	return javarpc.Probe(ctx, server, "stagecoach.Probe")
}
