package conn

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/stagecoach/stagecoach/actor"
)

// A server's connection that has had no work for a PeerTimeout dozes, so that it
// holds no buffer and only one small stack:
//
//	hush  it interrupts the reader, which asks whether to end
//	doze  the reader and the responder end, it hibernates, and a task waits for a byte
//	wake  that byte has come, or it has something to say: both start again
//
// Only the connection sets the read deadline, by which it interrupts a read.

// errDozing ends a reader that its connection has let go.
var errDozing = errors.New("the connection is dozing")

// lull says that a server's reader was interrupted. The answer, whether to end,
// goes to link.verdicts.
type lull struct{ err error }

// hushable is a server's stream as its reader sees it.
type hushable struct {
	io.ReadWriter
	reader *reader
}

func (h hushable) Read(p []byte) (int, error) {
	for {
		n, err := h.ReadWriter.Read(p)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		if n > 0 {
			return n, nil
		}
		if end, err := h.reader.ask(lull{err}); err != nil {
			return 0, err
		} else if end {
			return 0, errDozing
		}
	}
}

// quiet reports that the reader and the responder hold nothing, and that the peer
// is owed nothing.
func (n *connection) quiet() bool {
	return n.open() && !n.busy() && n.unwritten == 0 && len(n.credits) == 0 && !n.awaiting && !n.leaving.told
}

// hushAfter keeps one timer going for as long as the connection is awake.
func (n *connection) hushAfter(d time.Duration) {
	n.stopHush = n.c.After(d, n.turn(func() {
		limit := n.server.cfg.PeerTimeout
		switch left := limit - n.now.Sub(n.active); {
		case !n.open():
		case left > 0:
			n.hushAfter(left)
		case n.busy():
			n.hushAfter(limit)
		case n.quiet():
			n.interrupt()
			n.hushAfter(limit)
		default: // most likely its last small writes are unreported
			n.probe()
			n.hushAfter(limit / ticks)
		}
	}))
}

// interrupt may fail, on a socket without deadlines, which then never dozes.
func (n *connection) interrupt() { n.interrupted = n.raw.SetReadDeadline(n.now) == nil }

// resume lets reading go on after err. It ends the connection unless that was its
// own interruption.
func (n *connection) resume(err error) {
	if err != nil && (!n.interrupted || !errors.Is(err, os.ErrDeadlineExceeded)) {
		n.hangUp(err)
	}
	n.interrupted = false
	_ = n.raw.SetReadDeadline(time.Time{}) // if it fails, so will the read
}

func (n *connection) onLull(m lull) {
	n.resume(m.err)
	n.dozing = n.quiet()
	if n.verdicts <- n.dozing; n.dozing {
		n.doze()
	}
}

func (n *connection) doze() {
	stream, reader, responder := n.stream, n.reader.Done(), n.responder.Done()
	dismiss(n.responder.Handle)
	n.stopHush()
	n.origin.Close()
	n.record.history.Trim()
	empty(n.spare)
	n.reader, n.responder = actor.Ref[*batch]{}, actor.Ref[shipment]{}
	n.outboxes = outboxes{}
	n.calls, n.streams, n.slab, n.out, n.credits, n.paused, n.stopHush = nil, nil, nil, nil, nil, nil, nil
	n.c.Hibernate(true)

	first, got, err := make([]byte, 1), 0, error(nil)
	n.offTurn(func(context.Context) { // hangUp ends the read
		<-reader
		<-responder
		got, err = io.ReadFull(stream, first)
	}, func() { n.wake(first[:got], err) })
}

func (n *connection) wake(first []byte, err error) {
	n.dozing = false
	n.c.Hibernate(false)
	if n.resume(err); !n.open() {
		return
	}
	h, g := n.handshake, &gate{server: n.server, peer: n.peer}
	err = errors.Join(n.startResponder(n.c), n.startReader(g, func(_ context.Context, in *inbuf) (handshake, error) {
		*in = inbuf{ReadWriter: h.stream, buf: first, end: len(first)}
		return h, nil
	}))
	if err != nil {
		n.hangUp(err)
	}
}
