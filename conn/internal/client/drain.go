package client

import (
	"iter"
	"net"

	"github.com/stagecoach/stagecoach/conn/internal/socket"
	"github.com/stagecoach/stagecoach/dispatch"
)

// drain is a client's graceful end: what waits goes out, and then each connection leaves.
type drain struct {
	loop       *loop
	begun      bool
	quietTimer *socket.Alarm // one is set for the next stream to fall quiet
}

func (d *drain) begin() {
	l := d.loop
	d.begun = true
	l.permits.withdrawAll()
	l.After(socket.StreamGrace, func() {
		for n, r := range d.streams() {
			n.abort(r, l.client.stopped(dispatch.Unknown))
		}
	})
}

func (d *drain) step() {
	switch n := d.loop.current; {
	case n == nil || !d.nothingWaits():
	case n.phase == dialing:
		n.close(net.ErrClosed)
	default:
		n.advance(leaving)
	}
	d.endQuietStreams()
}

// nothingWaits reports that no request needs a connection that it does not have.
func (d *drain) nothingWaits() bool {
	l := d.loop
	for range l.methods.waiting {
		return false
	}
	return !l.permits.inUse() && !l.recovery.holdsSends()
}

// endQuietStreams ends those that a drain need not wait for, once nothing else is left.
func (d *drain) endQuietStreams() {
	l, streams := d.loop, 0
	for _, n := range l.connections {
		if n.phase < sealed || n.owed() > n.streams {
			return
		}
		streams += n.streams
	}
	if d.quietTimer.IsSet() || streams == 0 {
		return
	}
	next := socket.StreamQuiet
	for n, r := range d.streams() {
		if left := r.place.open.activity.QuietIn(l.Now); left > 0 {
			next = min(next, left)
		} else {
			n.abort(r, l.client.stopped(dispatch.Unknown))
		}
	}
	l.Set(&d.quietTimer, next, func() {})
}

func (d *drain) streams() iter.Seq2[*connection, *request] {
	return func(yield func(*connection, *request) bool) {
		for _, n := range d.loop.connections {
			for _, r := range n.pending {
				if r.place.open != nil && !yield(n, r) {
					return
				}
			}
		}
	}
}
