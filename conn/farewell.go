package conn

import (
	"math"
	"net"
	"slices"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
)

// This file is the client's side of the steps in leave.go, and of its own end.

func (a *agent) onCull(m cull) {
	if t := a.current; t.ready() && !t.busy() && a.now.Sub(t.active) >= m.idle {
		a.leave(t)
		empty(a.client.spare)
	}
}

func (a *agent) leave(t *trunk) {
	if t.leaving = true; a.current == t {
		a.withdraw()
	}
}

// farewell moves a leaving connection on. Every send that has been accepted goes
// out on it, whatever the window, since there may never be another.
func (a *agent) farewell(t *trunk) {
	if !t.saidBye && !t.sealed {
		if slices.ContainsFunc(a.express, func(r *route) bool { return r.issued > 0 }) {
			return // those sends are on their way to the mailbox
		}
		if a.inquiring() {
			return // older ones may have to go first
		}
		for _, w := range a.windows {
			for r := range w.each {
				if r.verdicts == nil {
					w.remove(r)
					a.transmit(t, r)
				}
			}
		}
		t.saidBye = true
		t.send(&codec.Frame{Kind: codec.GoAway})
		if !t.has(GoAways) {
			a.seal(t, math.MaxUint64)
		}
	}
	switch {
	case !t.sealed || len(t.pending)+t.sends.Len()+t.follows > 0:
	case t.revoked && t.has(GoAways): // a close could discard the Cancel; the server's hang-up ends it
		t.finishing = true
	default:
		a.drop(t, net.ErrClosed)
	}
}

func (a *agent) onGoAway(t *trunk, f *codec.Frame) {
	a.leave(t)
	if f.Flags&codec.End != 0 {
		a.seal(t, f.ID)
	}
	if f.Fault != nil {
		err := dispatch.FromFault(f.Fault)
		err.Message = "the server closed the connection: " + err.Message
		if err.Outcome == dispatch.NotRun { // it has refused the connection itself
			for _, r := range t.pending {
				a.resolve(t, r, verdict{err: err})
			}
		}
		a.drop(t, err)
	}
}

// seal learns the highest id that the server admitted. All that came after
// goes again.
func (a *agent) seal(t *trunk, highest uint64) {
	t.sealed = true
	t.admitted = highest
	for id := range t.sends.All() {
		switch {
		case id > highest:
			a.resend(a.settle(&t.unsettled, id))
		case !t.receipts(): // such a server owes no credit from here on
			a.settle(&t.unsettled, id)
		}
	}
	for id, r := range t.pending {
		if id > highest {
			err := dispatch.Errorf(dispatch.Unavailable, dispatch.NotRun, "the server at %s closed the connection", a.client.address)
			a.resolve(t, r, verdict{err: err, retry: true})
		}
	}
	a.replace(t)
}

func (a *agent) beginDrain() {
	a.draining = true
	a.c.After(streamGrace, a.turn(func() {
		for _, t := range a.trunks {
			for _, r := range t.pending {
				if r.place.unwatch != nil {
					a.abort(t, r, a.client.stopped(dispatch.Unknown))
				}
			}
		}
	}))
}

// endQuietStreams ends the streams that a drain need not wait for, once nothing else is left.
func (a *agent) endQuietStreams() {
	streams := 0
	for _, t := range a.trunks {
		if !t.sealed || len(t.pending)+t.sends.Len() > t.streams {
			return
		}
		streams += t.streams
	}
	if a.streamTimer || streams == 0 {
		return
	}
	next := streamQuiet
	for _, t := range a.trunks {
		for _, r := range t.pending {
			if left := streamQuiet - a.now.Sub(r.place.active); left > 0 && r.call.Method.Name != "$watch" {
				next = min(next, left)
			} else {
				a.abort(t, r, a.client.stopped(dispatch.Unknown))
			}
		}
	}
	a.streamTimer = true
	a.c.After(next, a.turn(func() { a.streamTimer = false }))
}

// drain is the client's graceful end: what waits goes out, then each connection leaves.
func (a *agent) drain() {
	a.withdraw()
	a.endQuietStreams()
	if t := a.current; t != nil && a.settled() {
		if t.open() {
			a.leave(t)
		} else {
			a.drop(t, net.ErrClosed)
		}
	}
}

// settled reports that no request waits, or is on its way with a permit.
func (a *agent) settled() bool {
	if len(a.returned) > 0 || a.rerouting != nil || a.awaitsFates() {
		return false
	}
	for _, w := range a.windows {
		if w.waiting() > 0 {
			return false
		}
	}
	return !slices.ContainsFunc(a.express, func(r *route) bool { return r.issued > 0 })
}

// end fails all that is left when the agent's loop returns.
func (a *agent) end() {
	a.failWaiting(verdict{err: a.client.stopped(dispatch.NotRun)})
	for _, t := range a.trunks {
		a.drop(t, a.client.stopped(dispatch.Unknown))
	}
	a.client.buffers.trim()
	empty(a.client.spare)
}

// failWaiting gives v to the callers who wait for a connection or for room. Sends
// that have been accepted wait on.
func (a *agent) failWaiting(v verdict) {
	for _, w := range a.windows {
		for r := range w.each {
			if r.verdicts != nil {
				w.remove(r)
				a.conclude(r, v)
			}
		}
	}
}
