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
}

// NewOutbound returns the one Outbound of an end.
func NewOutbound(end *StreamEnd) Outbound { return Outbound{End: end, room: FirstWindow} }

// Ready reports whether an item may be sent now.
func (out *Outbound) Ready() bool {
	if writable, changed := chans.Poll(out.End.writable); changed {
		out.unwritable = !writable
	}
	if !out.room.any() {
		credit, _ := chans.Poll(out.End.credits)
		out.room.add(credit)
	}
	return out.room.any() && !out.unwritable
}

// Wait waits until Ready may have changed, or stop is closed. It returns false if
// ctx ends first.
func (out *Outbound) Wait(ctx context.Context, stop <-chan struct{}) bool {
	select {
	case credit := <-out.End.credits:
		out.room.add(credit)
	case writable := <-out.End.writable:
		out.unwritable = !writable
	case <-stop:
	case <-ctx.Done():
		return false
	}
	return true
}

// Send sends an item, which Ready has allowed.
func (out *Outbound) Send(it Item) {
	out.room.take(it.Size)
	out.End.noteMoved()
	if end := out.End; end.Hold != nil {
		end.Hold(func() { end.far.item(it) })
		return
	}
	out.End.far.item(it)
}

// Close ends the caller's half of a duplex.
func (out *Outbound) Close() { out.End.far.halfClose() }
