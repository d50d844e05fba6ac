package client

import (
	"context"
	"errors"

	"github.com/stagecoach/stagecoach/conn/internal/flow"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

// A handler that sends on its own service's protocol may be sending to itself, or to a
// peer that sends back. It cannot wait for a full window, since it is what makes room there.

// overfillFactor is how many windows such sends may fill.
const overfillFactor = 8

var errWaitsForItself = errors.New("a send found no room in time; its handler may be waiting for itself")

// awaitSend makes a send that has no permit. One that a handler passes on never waits without end.
func (c *Client) awaitSend(ctx context.Context, r *request) *dispatch.Error {
	r.passedOn = bridge.FromHandlerOf(ctx, r.call.Method.Protocol)
	if _, limited := ctx.Deadline(); r.passedOn && !limited {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, dispatch.DefaultTimeout, errWaitsForItself)
		defer cancel()
	}
	_, err := c.persist(ctx, r)
	return err
}

// overfill lets the sends that handlers pass on into a full window. The accepted sends
// ahead of them go too, since they may be from the same handler.
func (n *connection) overfill(w *window) {
	limits := flow.Limits{Calls: overfillFactor * n.limits.Calls, Bytes: overfillFactor * n.limits.Bytes}
	for r := range w.All {
		switch {
		case w.passedOn == 0:
			return
		case !r.passedOn && !r.accepted():
		case n.fitsWithin(limits, w, len(r.body)):
			w.remove(r)
			n.transmit(r)
		default:
			return
		}
	}
}
