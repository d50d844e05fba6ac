package conn

import (
	"net"
	"time"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
)

// A server's connection closes in steps, so that no request is lost or in doubt:
//
//	leave   it sends a GoAway, and goes on admitting
//	seal    the client has answered with its own, or time is up: the final GoAway
//	        names the highest id admitted
//	depart  all has completed: it flushes, half-closes and reads to the end

const (
	// In a drain, a stream ends once it has been quiet for streamQuiet and no call
	// is left, and after streamGrace in any case.
	streamQuiet = 2 * time.Second
	streamGrace = 10 * time.Second
	// lingerRounds bounds the wait for a live peer's end of the stream.
	lingerRounds = 10
)

type leaving struct {
	draining      bool
	drainingSince time.Time
	told, sealed  bool
	final         bool // the final GoAway has been sent
	streamTimer   bool // one is set for the next stream to fall quiet
	lingering     bool
}

func (n *connection) onCull(m cull) {
	if n.open() && !n.busy() && !n.leaving.told && n.now.Sub(n.active) >= m.idle && poll(m.quota) {
		n.totals.Culled++
		n.leave()
	}
}

// drain begins the server's graceful shutdown.
func (n *connection) drain() {
	n.leaving.draining, n.leaving.drainingSince = true, n.now
	n.c.After(streamGrace, n.turn(func() {
		for _, s := range n.streams {
			s.fail(errShuttingDown())
		}
	}))
	if n.session != nil {
		n.leave()
		return
	}
	n.c.After(linger, n.turn(func() { // a handshake in progress may just have succeeded
		if n.session == nil {
			n.hangUp(net.ErrClosed)
		}
	}))
}

func (n *connection) leave() {
	if n.leaving.told || !n.open() {
		return
	}
	if n.leaving.told = true; !n.has(GoAways) {
		n.seal()
		return
	}
	n.send(&codec.Frame{Kind: codec.GoAway})
	n.awaitAnswer(0)
}

// awaitAnswer gives the client a PeerTimeout, not counting the time in which the
// server itself is not reading, or a frame is on its way.
func (n *connection) awaitAnswer(waited int) {
	if n.leaving.sealed || !n.open() {
		return
	}
	if waited == ticks {
		n.seal()
		return
	}
	n.c.After(n.server.cfg.PeerTimeout/ticks, n.turn(func() {
		if len(n.paused) == 0 && !n.partial {
			waited++
		}
		n.awaitAnswer(waited)
	}))
}

func (n *connection) seal() { n.leaving.told, n.leaving.sealed = true, true }

func (n *connection) sendFinalGoAway() {
	if n.leaving.sealed && !n.leaving.final {
		n.leaving.final = true
		n.send(&codec.Frame{Kind: codec.GoAway, Flags: codec.End, ID: n.highest})
	}
}

func errShuttingDown() *dispatch.Error {
	return dispatch.Errorf(dispatch.Unavailable, dispatch.Unknown, "the server is shutting down")
}

// endQuietStreams ends the streams that a drain need not wait for, once nothing else is left.
func (n *connection) endQuietStreams() {
	if !n.leaving.draining || n.leaving.streamTimer || len(n.streams) == 0 || len(n.calls)+n.sends > len(n.streams) {
		return
	}
	next := streamQuiet
	for _, s := range n.streams {
		if left := streamQuiet - n.now.Sub(s.active); left > 0 && !s.watch {
			next = min(next, left)
		} else {
			s.fail(errShuttingDown())
		}
	}
	n.leaving.streamTimer = true
	n.c.After(next, n.turn(func() { n.leaving.streamTimer = false }))
}

func (n *connection) depart() {
	if n.leaving.sealed && n.open() && n.leaving.final && !n.finishing && len(n.calls)+n.inquiries == 0 && (n.sends == 0 || !n.receipts()) {
		n.closeGently()
	}
	if n.finished && !n.awaiting && n.unwritten == 0 && n.open() && !n.leaving.lingering {
		n.leaving.lingering = true
		n.awaitEnd(lingerRounds)
	}
}

// awaitEnd keeps the socket open while the peer shows signs of life. It may still
// be reading, and to close would make its next ping discard the rest.
func (n *connection) awaitEnd(rounds int) {
	n.heard = false
	n.c.After(max(linger, 2*n.server.cfg.PeerTimeout/ticks), n.turn(func() {
		if n.heard && rounds > 1 {
			n.awaitEnd(rounds - 1)
		} else {
			n.hangUp(net.ErrClosed)
		}
	}))
}

// closeGently closes the sending half once all is written. The peer's end of the
// stream, or a time-out, then closes the socket.
func (n *connection) closeGently() {
	n.leaving.told, n.leaving.sealed, n.finishing = true, true, true
}
