package transport

import (
	"context"

	"github.com/stagecoach/stagecoach/internal/chans"
)

// Inbound takes the items of a StreamEnd, and gives credit for them. It is for one
// goroutine at a time.
type Inbound struct {
	End    *StreamEnd
	window window
}

// NewInbound returns the one Inbound of an end that receives.
func NewInbound(end *StreamEnd) Inbound { return Inbound{end, window{size: FirstWindow}} }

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
			if in.window.used.Bytes >= idleCredit {
				e.far.credit(in.window.credit())
			}
			select {
			case it, ok = <-e.head.items:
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

func (in *Inbound) took(it Item) {
	if local, ok := in.End.far.(*localEnd); ok {
		local.end.noteMoved() // a slow reader gives credit rarely
	}
	if in.window.take(it.Size) {
		in.End.far.credit(in.window.credit())
	}
}
