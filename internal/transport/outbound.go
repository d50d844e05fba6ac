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
	e, item := out.End, oneItem(size)
	if e.limits.overdraft(out.room.minus(item)) <= 0 {
		return true
	}
	out.collect()
	if covered := e.overdraft.cover(e.life, e.limits.overdraft(out.room.minus(item))); covered {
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
	out.room = out.room.plus(credit)
}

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
		out.room = out.room.plus(credit)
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
