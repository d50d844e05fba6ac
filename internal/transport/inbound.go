package transport

import (
	"context"
	"time"

	"github.com/stagecoach/stagecoach/internal/chans"
)

// Inbound takes the items of a StreamEnd, and gives credit for them. It is for one
// goroutine at a time.
type Inbound struct {
	End    *StreamEnd
	window window
	wanted int // the size of the item that the sender is blocked on, or 0
}

// NewInbound returns the one Inbound of an end that receives.
func NewInbound(end *StreamEnd) Inbound { return Inbound{End: end, window: newWindow(end.limits)} }

// Next waits for the next item. It returns false if there is none, and either the
// end is done or ctx has ended. done tells the two apart.
func (in *Inbound) Next(ctx context.Context) (it Item, ok, done bool) {
	e := in.End
	for {
		done = chans.IsClosed(e.Done()) // first, so that the look below sees every item
		select {
		case it, ok = <-e.head.items:
		default:
			if done || ctx.Err() != nil {
				return Item{}, false, done
			}
			in.starve()
			select {
			case it, ok = <-e.head.items:
			case in.wanted = <-e.wanted: // the items before it go first
				continue
			case <-e.Done():
				continue
			case <-ctx.Done():
				continue
			}
		}
		if ok {
			in.took(it)
			return it, true, false
		}
		e.head = e.head.next
	}
}

// starve gives the credit that is due when the queue is empty.
func (in *Inbound) starve() {
	if due := in.window.starve(); due {
		in.credit()
	}
	if in.wanted > 0 {
		taken := in.window.used.Bytes
		in.send(in.window.grant(in.wanted), taken)
		in.wanted = 0
	}
}

func (in *Inbound) took(it Item) {
	in.End.noteMoved() // a slow reader gives credit rarely
	chans.Offer(in.End.read, struct{}{})
	if local, ok := in.End.far.(*localEnd); ok {
		local.end.noteMoved()
	}
	if due := in.window.take(it.Size); due {
		in.credit()
	}
}

func (in *Inbound) credit() {
	taken := in.window.used.Bytes
	in.send(in.window.credit(time.Now(), in.End.growth.supply()), taken)
}

func (in *Inbound) send(c Credit, taken int) {
	e := in.End
	e.growth.resize(e.life, in.window.growth())
	if e.taken != nil {
		earlier, _ := chans.Poll(e.taken)
		e.taken <- earlier + taken
	}
	e.far.credit(c)
}
