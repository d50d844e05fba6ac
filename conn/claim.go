package conn

import (
	"context"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
)

// A large frame gets memory only once its connection has granted the reader's claim.

// onClaim decides on a large frame before it has any memory.
func (n *connection) onClaim(m *claim) {
	f, bytes := m.frame, cost(m.frame, m.size)
	var err *dispatch.Error
	request := f.Kind <= codec.Open
	switch {
	case !n.open() || !request && (f.Kind != codec.Item || n.streams[f.ID] == nil):
		n.verdicts <- false
		return
	case m.size > n.server.cfg.MaxFrame:
		err = tooLarge("request", m.size, n.server.cfg.MaxFrame, dispatch.NotRun)
	case request:
		err = n.objection(f)
	}
	switch {
	case err != nil:
	case n.lease(bytes):
		n.grant(f, bytes)
		return
	case f.Kind == codec.Send:
		n.dropUnfinished(m)
		n.gather(f, bytes)
		return
	default:
		err = overBudget(bytes)
	}
	n.decline(f, err)
	n.verdicts <- false
}

// decline turns down a request or an item whose body will not be kept.
func (n *connection) decline(f *inbound, err *dispatch.Error) {
	if f.Kind <= codec.Open {
		n.refuse(f, err)
	} else if s := n.streams[f.ID]; s != nil {
		s.fail(err)
	}
}

// dropUnfinished frees the bytes of a frame whose last chunks are behind a send
// that must wait. Else the send could wait for those very bytes, for ever.
func (n *connection) dropUnfinished(m *claim) {
	if f := m.unfinished; f != nil {
		n.used -= f.leased
		n.claimed -= f.leased
		n.decline(f, overBudget(f.leased))
		m.unfinished = nil
	}
}

func (n *connection) grant(f *inbound, bytes int) {
	f.leased = bytes
	n.claimed += bytes
	n.verdicts <- true
}

// gather keeps the reader waiting until the budget has room for a large send. It
// never waits for the last quarter, which open streams may hold for good.
func (n *connection) gather(f *inbound, bytes int) {
	if n.gathered == nil {
		n.gathered = make(chan int, 1)
	}
	b, tokens := n.budget, min(units(bytes), cap(n.tokens)-cap(n.tokens)/4)
	got := n.gathered
	n.gathering = n.offTurn(func(ctx context.Context) {
		if b.gather(ctx, tokens) {
			got <- tokens
		}
	}, func() {
		if n.gathering = nil; len(got) > 0 {
			n.held += <-got
			n.used += bytes
			n.grant(f, bytes)
		}
	})
}
