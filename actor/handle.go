package actor

import (
	"context"
	"errors"

	"github.com/stagecoach/stagecoach/internal/chans"
)

// Handle controls one member of the tree and all below it. Refs, supervisors,
// systems, services, servers and clients all have its methods, which are safe
// for any goroutine.
type Handle struct {
	node *node
}

// Path returns the member's place in the tree, such as "/workers/mailer".
func (h Handle) Path() string { return h.node.path }

// Done is closed when the member has ended for good and its clean-up has run.
// A restart does not close it.
func (h Handle) Done() <-chan struct{} { return h.node.done }

// Err returns why the member failed. It is nil until Done is closed, and after
// a normal end.
func (h Handle) Err() error {
	if !chans.IsClosed(h.node.done) {
		return nil
	}
	return h.node.err
}

// Stop refuses new messages, cancels the actor's context and waits for it to
// finish the message in hand; those left in its mailbox become dead letters.
// Children stop in reverse start order. Stop returns a *StuckError if an actor
// outlasts its StopTimeout or ctx. Stopping twice is harmless.
//
// Given the context of an actor that it would stop, Stop asks and does not wait.
func (h Handle) Stop(ctx context.Context) error { return h.end(ctx, stop) }

// Shutdown is Stop, but each actor first handles the messages that it has
// accepted. When ctx ends, or after 30 s if ctx has no deadline, whatever still
// runs is stopped, and named in a *StuckError.
func (h Handle) Shutdown(ctx context.Context) error {
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, defaultDrainLimit)
		defer cancel()
	}
	return h.end(ctx, drain)
}

func (h Handle) end(ctx context.Context, how command) error {
	n := h.node
	if n == nil {
		return errZeroRef
	}
	if turnOf(ctx).within(n) {
		n.loop.do(func(t *tree) { t.haltUnattended(n, how) })
		return nil
	}
	n.loop.do(func(t *tree) { t.halt(n, how) })
	select {
	case <-n.done:
	case <-ctx.Done():
		running := query(n.loop, func(t *tree) []string { return t.abort(n) })
		if len(running) > 0 {
			return &StuckError{Paths: running, Cause: ctx.Err()}
		}
	}
	if stuck, ok := errors.AsType[*StuckError](h.Err()); ok {
		return stuck
	}
	return nil
}
