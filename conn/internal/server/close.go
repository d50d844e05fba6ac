package server

import (
	"errors"
	"io"
	"net"
	"slices"
	"syscall"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/socket"
	"github.com/stagecoach/stagecoach/conn/internal/wire"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
	"github.com/stagecoach/stagecoach/internal/chans"
)

// phase is how far a connection has come. It closes in steps, so that no request is
// lost or in doubt. A phase may be skipped, and none comes twice.
type phase uint8

const (
	handshaking phase = iota
	serving
	goingAway // it has sent a GoAway, and goes on admitting
	sealed    // the client has sent its own, or time is up: it admits no more
	finishing // the final GoAway has named the highest id admitted
	flushing  // all has completed: it writes the rest, and closes its sending half
	lingering // it reads to the end of the stream
	closed
)

// progress is what the phases wait for.
type progress struct {
	submitted bool // the services have every request
	completed bool // the peer is owed nothing more
	flushed   bool
}

// next returns the phase that follows by itself, or p.
func (p phase) next(now progress) phase {
	if p == sealed && now.submitted || p == finishing && now.completed || p == flushing && now.flushed {
		return p + 1
	}
	return p
}

// lingerRounds bounds the wait for a live peer's end of the stream.
const lingerRounds = 10

// closer takes one connection through its phases.
type closer struct {
	conn     *connection
	phase    phase
	draining bool // the server is shutting down
}

// advance enters a phase, unless the connection is past it.
func (c *closer) advance(to phase) {
	if to <= c.phase {
		return
	}
	c.phase = to
	switch n := c.conn; to {
	case serving:
		c.limitAge()
	case goingAway:
		c.goAway()
	case finishing:
		n.socket.Send(&codec.Frame{Kind: codec.GoAway, Flags: codec.End, ID: n.requests.highest})
	case flushing:
		n.socket.CloseWrite()
	case lingering:
		c.awaitEnd(lingerRounds)
	case closed:
		n.requests.abandon() // first, since the close releases the calls that were held for a slow peer
		n.socket.Close()
		<-n.server.slots
	}
}

// step moves on as far as the work in hand allows.
func (c *closer) step() {
	n := c.conn
	if c.draining {
		n.streams.endQuiet()
	}
	for c.phase >= sealed {
		owed := len(n.requests.calls) + n.receipts.inquiries
		if n.socket.Receipts() {
			owed += n.requests.sends
		}
		next := c.phase.next(progress{submitted: n.outboxes.empty(), completed: owed == 0, flushed: n.socket.Flushed()})
		if next == c.phase {
			return
		}
		c.advance(next)
	}
}

func (c *closer) onCull(m socket.Cull) {
	n := c.conn
	if c.phase != serving || n.busy() || n.Now.Sub(n.active) < m.Idle {
		return
	}
	if _, allowed := chans.Poll(m.Quota); allowed {
		n.totals.Culled++
		c.advance(goingAway)
	}
}

// drain begins the server's graceful shutdown.
func (c *closer) drain() {
	n := c.conn
	c.draining = true
	n.After(socket.StreamGrace, n.streams.endAll)
	if c.phase != handshaking {
		c.advance(goingAway)
		return
	}
	n.After(socket.Linger, func() { // the handshake may be about to succeed
		if c.phase == handshaking {
			c.hangUp(net.ErrClosed)
		}
	})
}

func (c *closer) goAway() {
	if !c.conn.socket.Has(wire.GoAways) {
		c.advance(sealed)
		return
	}
	c.conn.socket.Send(&codec.Frame{Kind: codec.GoAway})
	c.awaitAnswer(socket.Ticks)
}

// awaitAnswer gives the client a PeerTimeout, not counting the time in which the
// server itself is not reading, or a frame is on its way.
func (c *closer) awaitAnswer(ticks int) {
	if ticks == 0 {
		c.advance(sealed)
	}
	if c.phase != goingAway {
		return
	}
	n := c.conn
	n.After(n.server.cfg.PeerTimeout/socket.Ticks, func() {
		if len(n.paused) == 0 && !n.socket.Partial() {
			ticks--
		}
		c.awaitAnswer(ticks)
	})
}

// awaitEnd keeps the socket open while the peer shows signs of life. It may still
// be reading, and to close would make its next ping discard the rest.
func (c *closer) awaitEnd(rounds int) {
	n := c.conn
	reads := n.socket.Reads()
	n.After(max(socket.Linger, 2*n.server.cfg.PeerTimeout/socket.Ticks), func() {
		if n.socket.Reads() > reads && rounds > 1 {
			c.awaitEnd(rounds - 1)
		} else {
			c.hangUp(net.ErrClosed)
		}
	})
}

// hangUp ends the socket. A peer that has broken the format is first told why.
func (c *closer) hangUp(cause error) {
	n := c.conn
	if c.phase >= flushing {
		c.advance(closed)
		return
	}
	if !ordinary(cause) {
		n.server.warn(n.C.Scope).Stringer("peer", n.socket.Raw.RemoteAddr()).Err(cause).Msg("closing a connection")
	}
	if errors.Is(cause, dispatch.Unauthenticated) {
		n.totals.Denied++
	}
	if v, ok := errors.AsType[socket.Violation](cause); ok {
		n.socket.Send(&codec.Frame{Kind: codec.GoAway, Flags: codec.End, ID: n.requests.highest, Fault: bridge.ToFault(v.Cause)})
		c.advance(flushing)
		return
	}
	c.advance(closed)
}

// ordinary reports whether err is just how connections end.
func ordinary(err error) bool {
	usual := []error{io.EOF, net.ErrClosed, io.ErrClosedPipe, syscall.ECONNRESET, syscall.EPIPE}
	return slices.ContainsFunc(usual, func(target error) bool { return errors.Is(err, target) })
}
