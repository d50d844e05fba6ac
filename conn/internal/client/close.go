package client

import (
	"errors"
	"math"
	"net"
	"slices"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/socket"
	"github.com/stagecoach/stagecoach/conn/internal/wire"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

// phase is how far a connection has come. It closes in steps, so that no request is
// lost or in doubt. A phase may be skipped, and none comes twice.
type phase uint8

const (
	dialing phase = iota
	open
	leaving   // it takes no new request
	goingAway // it has sent the accepted sends, and then its GoAway
	sealed    // the server has named the last request that it admitted
	finished  // all are settled
	closed
)

// progress is what the phases wait for.
type progress struct {
	sendsInHand bool // every accepted send is in a window, and none that is older is in doubt
	goAways     bool // the format has them
	settled     bool // the server owes nothing more
}

// next returns the phase that follows by itself, or p.
func (p phase) next(now progress) phase {
	if p == leaving && now.sendsInHand || p == goingAway && !now.goAways || p == sealed && now.settled {
		return p + 1
	}
	return p
}

// stepClose moves on as far as the work in hand allows.
func (n *connection) stepClose() {
	for l := n.loop; ; {
		next := n.phase.next(progress{
			sendsInHand: !l.permits.inUse() && !l.recovery.inquiring(),
			goAways:     n.socket.Has(wire.GoAways),
			settled:     n.owed() == 0,
		})
		if next == n.phase {
			return
		}
		if next == sealed {
			n.sends.admitted = math.MaxUint64
		}
		n.advance(next)
	}
}

// advance enters a phase, unless the connection is past it.
func (n *connection) advance(to phase) {
	if to <= n.phase {
		return
	}
	n.phase = to
	switch l := n.loop; to {
	case leaving:
		l.permits.withdrawAll()
	case goingAway:
		n.goAway()
	case sealed:
		n.returnUnadmitted()
		n.makeWay()
	case finished:
		if n.revoked && n.socket.Has(wire.GoAways) { // a close could discard the Cancel; the server's hang-up ends it
			n.socket.CloseWrite()
		} else {
			n.close(net.ErrClosed)
		}
	}
}

// goAway first sends what has been accepted, whatever the window, since there may
// never be another connection. None may pass an older send that must go again.
func (n *connection) goAway() {
	for r := range n.loop.methods.waiting {
		if r.accepted() && !n.loop.recovery.pending() {
			r.method.window.remove(r)
			n.transmit(r)
		}
	}
	n.socket.Send(&codec.Frame{Kind: codec.GoAway})
}

func (n *connection) onGoAway(f *codec.Frame) {
	n.advance(leaving)
	if f.Flags&codec.End != 0 && n.phase < sealed {
		n.sends.admitted = f.ID
		n.advance(sealed)
	}
	if f.Fault == nil {
		return
	}
	err := bridge.FromFault(f.Fault)
	err.Message = "the server closed the connection: " + err.Message
	if err.Outcome == dispatch.NotRun { // it has refused the connection itself
		for _, r := range n.pending {
			n.resolve(r, attemptResult{err: err})
		}
	}
	n.close(err)
}

// returnUnadmitted has all go again that came after the last request admitted.
func (n *connection) returnUnadmitted() {
	l, highest := n.loop, n.sends.admitted
	for id := range n.sends.All() {
		switch {
		case id > highest:
			l.recovery.resend(n.takeSend(id))
		case !n.socket.Receipts(): // such a server owes no credit from here on
			n.settle(id)
		}
	}
	for id, r := range n.pending {
		if id > highest {
			err := dispatch.Errorf(dispatch.Unavailable, dispatch.NotRun, "the server at %s closed the connection", l.client.address.Dial)
			n.resolve(r, attemptResult{err: err, retry: true})
		}
	}
}

// makeWay lets the next request dial a new connection.
func (n *connection) makeWay() {
	l := n.loop
	if l.current == n {
		l.permits.withdrawAll()
		l.current = nil
	}
	l.methods.touchAll()
}

// close ends the connection at once, and fails the calls that were still on it.
func (n *connection) close(cause error) {
	l, established := n.loop, n.phase != dialing
	n.phase = closed
	n.socket.Close()
	socket.Dismiss(n.group.Handle)
	l.connections = slices.DeleteFunc(slices.Clone(l.connections), func(other *connection) bool { return other == n })
	if len(l.connections) == 0 {
		l.culler.Leave(l.C.Self(), func() {})
	}
	n.makeWay()
	if !established {
		l.dialer.failed(cause)
		return
	}

	err := dispatch.Errorf(dispatch.Unavailable, dispatch.Unknown, "the connection to %s was lost: %w", l.client.address.Dial, cause)
	if stated, ok := errors.AsType[*dispatch.Error](cause); ok {
		err = bridge.WithOutcome(stated, dispatch.Unknown)
	}
	again := transient(err) && !errors.Is(cause, actor.ErrStopped)
	lost := l.recovery.lose(n, err)
	for _, r := range n.pending {
		result := attemptResult{err: err}
		switch m := r.call.Method; {
		case !again:
		case m.Idempotent:
			result.retry = true
		case r.call.OneWay && n.socket.Receipts(): // its fate comes with those of the others
			n.sends.accept(r)
			result.err = nil
		case m.AtMostOnce && n.socket.Has(wire.Replays) && r.stream == nil && !r.call.OneWay:
			r.lost, result.retry = lost.addCall(r), true
		}
		n.resolve(r, result)
	}
}
