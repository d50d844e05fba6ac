package server

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn/internal/socket"
	"github.com/stagecoach/stagecoach/internal/transport"
)

// idler frees what a connection does not need once it has had no work for a
// PeerTimeout, so that it holds no buffer and only one small stack:
//
//	interrupt  it ends the reader's read, and the reader asks whether to end
//	release    the reader and the responder end, it hibernates, and a task waits for a byte
//	resume     that byte has come, or it has something to say: both start again
//
// Only the connection sets the read deadline, by which it interrupts a read.
type idler struct {
	conn         *connection
	released     bool
	interrupting bool   // the read deadline is set
	stopTimer    func() // nil while released
}

// interrupted is a reader's question whether to end.
type interrupted struct {
	cause   error
	release actor.Reply[bool]
}

// quiet reports that the reader and the responder hold nothing, and that the peer
// is owed nothing.
func (d *idler) quiet() bool {
	n := d.conn
	return n.closer.phase == serving && !n.busy() && n.socket.Flushed() && !n.receipts.unsent() &&
		!n.outboxes.unwritable && n.outboxes.empty()
}

// checkAfter keeps one timer going for as long as the connection has a reader.
func (d *idler) checkAfter(delay time.Duration) {
	n := d.conn
	d.stopTimer = n.After(delay, func() {
		limit := n.server.cfg.PeerTimeout
		switch left := limit - n.Now.Sub(n.active); {
		case !n.socket.Open():
		case left > 0:
			d.checkAfter(left)
		case n.busy():
			d.checkAfter(limit)
		case d.quiet():
			d.interrupt()
			d.checkAfter(limit)
		default: // most likely its last small writes are unreported
			n.socket.AskProgress()
			d.checkAfter(limit / socket.Ticks)
		}
	})
}

// interrupt may fail, on a socket without deadlines, which then keeps its reader.
func (d *idler) interrupt() {
	err := d.conn.socket.Raw.SetReadDeadline(d.conn.Now)
	d.interrupting = err == nil
}

// clearInterruption lets reading go on after err. It ends the connection unless that
// was its own interruption.
func (d *idler) clearInterruption(err error) {
	if err != nil && (!d.interrupting || !errors.Is(err, os.ErrDeadlineExceeded)) {
		d.conn.closer.hangUp(err)
	}
	d.interrupting = false
	_ = d.conn.socket.Raw.SetReadDeadline(time.Time{}) // if it fails, so will the read
}

func (d *idler) onInterrupted(m interrupted) {
	d.clearInterruption(m.cause)
	d.released = d.quiet()
	m.release.Send(d.released)
	if d.released {
		d.release()
	}
}

func (d *idler) release() {
	n := d.conn
	d.stopTimer()
	d.stopTimer = nil
	awaitBoth := n.socket.ReleaseIdle()
	n.receipts.history.Trim()
	n.account.matchUnwritten(0)
	n.account.settle()
	n.account.trim()
	n.requests.calls, n.requests.blank = nil, transport.Requests{}
	n.outboxes, n.streams.open, n.receipts.credits, n.paused = outboxes{}, nil, nil, nil
	n.C.Hibernate(true)

	stream, first, got, err := n.socket.Stream, make([]byte, 1), 0, error(nil)
	n.Go(func(context.Context) { // closing the socket ends the read
		awaitBoth()
		got, err = stream.Read(first) // a wrapped stream gives nothing for the start of a token
	}, func() { d.resume(first[:got], err) })
}

func (d *idler) resume(first []byte, err error) {
	n := d.conn
	d.released = false
	n.C.Hibernate(false)
	d.clearInterruption(err)
	if !n.socket.Open() {
		return
	}
	policy := &readerPolicy{handshake: n.handshake, owner: n.C.Self(), resumed: true, first: first}
	if err := errors.Join(n.socket.StartResponder(n.C), n.socket.StartReader(n.C, policy)); err != nil {
		n.closer.hangUp(err)
	}
}
