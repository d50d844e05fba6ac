package transport

import (
	"context"

	"github.com/stagecoach/stagecoach/internal/chans"
)

// Outbound sends the items of a StreamEnd, as credit and the socket allow. It is
// for one goroutine at a time.
type Outbound struct {
	End        *StreamEnd
	room       Credit
	unwritable bool
	covered    int // the overdraft that is known to be paid for, as of room
	wanted     int // the size that the receiver has been asked to make room for

	// These bound the frames that wait in the end's Hold, however large the window.
	holding  chan struct{} // a token for each, and for the next
	hasToken bool          // for the next
}

// NewOutbound returns the one Outbound of an end.
func NewOutbound(end *StreamEnd) Outbound { return Outbound{End: end, room: end.limits.first} }

// Ready reports whether an item may be sent now.
func (out *Outbound) Ready() bool {
	if writable, changed := chans.Poll(out.End.writable); changed {
		out.unwritable = !writable
	}
	if !out.room.any() {
		out.collect()
	}
	return out.room.any() && !out.unwritable && out.mayHold()
}

func (out *Outbound) mayHold() bool {
	if out.End.Hold == nil || out.hasToken {
		return true
	}
	if out.holding == nil {
		out.holding = make(chan struct{}, FirstWindow.Items)
	}
	out.hasToken = chans.Offer(out.holding, struct{}{})
	return out.hasToken
}

// hold gives the end's Hold a frame, for which Ready has taken a token.
func (out *Outbound) hold(emit func()) {
	holding := out.holding
	out.hasToken = false
	out.End.Hold(func() {
		<-holding
		emit()
	})
}

// Fits reports whether an item of size bytes may be sent, once Ready. If not, it
// asks the receiver for room, which that gives when it has nothing left to read.
func (out *Outbound) Fits(size int) bool {
	return out.overdraft(size) <= out.covered || out.overdraw(size)
}

func (out *Outbound) overdraft(size int) int {
	return out.End.limits.overdraft(out.room.minus(oneItem(size)))
}

func (out *Outbound) overdraw(size int) bool {
	out.collect()
	e, overdraft := out.End, out.overdraft(size)
	if covered := e.overdraft.cover(e.life, overdraft); covered {
		out.covered = e.overdraft.roundUp(overdraft)
		return true
	}
	out.ask(max(size, 1))
	return false
}

// ask tells the receiver once of each item, behind the items before it.
func (out *Outbound) ask(size int) {
	if size <= out.wanted {
		return
	}
	out.wanted = size
	if end := out.End; end.Hold != nil {
		out.hold(func() { end.far.blocked(size) })
		return
	}
	out.End.far.blocked(size)
}

func (out *Outbound) collect() {
	credit, _ := chans.Poll(out.End.credits)
	out.add(credit)
}

// add takes credit, which has shrunk the lease of the overdraft.
func (out *Outbound) add(credit Credit) { out.room, out.covered = out.room.plus(credit), 0 }

// Wait waits until Ready or Fits may have changed, or stop is closed. It returns false if
// ctx ends first.
func (out *Outbound) Wait(ctx context.Context, stop <-chan struct{}) bool {
	holding := out.holding
	if out.hasToken {
		holding = nil
	}
	select {
	case holding <- struct{}{}:
		out.hasToken = true
	case credit := <-out.End.credits:
		out.add(credit)
	case writable := <-out.End.writable:
		out.unwritable = !writable
	case <-stop:
	case <-ctx.Done():
		return false
	}
	return true
}

// Send sends an item, which Ready and Fits have allowed.
func (out *Outbound) Send(it Item) {
	out.room, out.wanted = out.room.minus(oneItem(it.Size)), 0
	out.End.noteMoved()
	if end := out.End; end.Hold != nil {
		out.hold(func() { end.far.item(it) })
		return
	}
	out.End.far.item(it)
}

// Close ends the caller's half of a duplex.
func (out *Outbound) Close() { out.End.far.halfClose() }
