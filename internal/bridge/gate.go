package bridge

import (
	"context"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/gate"
)

// Gate is what registry/cluster adds to a keyed service.
type Gate struct {
	// Open is the init of each key. Its gate.Key gets the key's calls. It returns no
	// routes, and no error, for a key that is going to run none of them.
	Open func(*dispatch.Instance) (dispatch.Routes, gate.Key, error)
	// Target takes the calls that are made to the service in this process.
	Target dispatch.Target
	// Companion is offered by every server that offers the service.
	Companion *dispatch.Service
	// Original turns the Info of a request that another node has forwarded into that of
	// the original, for hooks, interceptors and handlers. It leaves any other as it is.
	Original func(dispatch.Info) dispatch.Info
	// DrainSends makes Target refuse new sends, and waits for those that it has queued. A
	// Shutdown refuses servers' sends at once, and calls only when no send is left.
	DrainSends func(context.Context)
}

// GatedKeyed is dispatch.Keyed behind a gate. It also returns the target for the
// service's own actors, which takes calls and streams, and encodes their bodies.
func GatedKeyed(parent actor.Parent, spec dispatch.Spec, g Gate, methods []dispatch.Declaration) (*dispatch.Service, dispatch.Target, error) {
	return internals.GatedKeyed(parent, spec, g.Open, g.Target, g.Companion, g.Original, g.DrainSends, methods)
}

// GateTarget returns the Target of a service's Gate, or nil if it has none.
func GateTarget(s *dispatch.Service) dispatch.Target { return internals.GateTarget(s) }
