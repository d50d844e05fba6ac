package client

import (
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/receipt"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

// A client keeps each send until the server has handled it, so that it can repeat or
// report those that a closing connection, or a dying server, did not.

// sentMessage is a send that has gone out.
type sentMessage struct {
	id      uint64
	method  *methodState
	call    *dispatch.Call // nil if it is not accepted, or has been reported
	body    []byte
	renewed bool
}

// unsettledSends is those of one connection that are not known to be handled.
type unsettledSends struct {
	receipt.Ledger[sentMessage]
	admitted uint64 // the server has those up to this id
}

// accept makes the client answer for a send whose sender has waited so far.
func (u *unsettledSends) accept(r *request) {
	if s := u.Find(r.id); s != nil {
		s.call = r.call
	}
}

// recordSend keeps a send that is going out as f.
func (n *connection) recordSend(r *request, f *codec.Frame) {
	s := n.sends.Add(r.id)
	s.id, s.method, s.call, s.body, s.renewed = r.id, r.method, r.call, r.body, r.renewed
	switch {
	case r.accepted():
		n.loop.permits.recycle(r)
	case r.method.confirmed == n:
		n.loop.conclude(r, attemptResult{})
	default:
		f.Flags |= codec.Confirm
		n.pending[r.id], s.call = r, nil
	}
}

// settle takes a send out of the ledger and its window, if it is there.
func (n *connection) settle(id uint64) {
	if s := n.sends.Find(id); s != nil {
		s.method.window.Vacate(len(s.body))
		n.loop.methods.touch(s.method.window)
		n.sends.Remove(id)
	}
}

// takeSend settles a send and returns it, or zero for an unknown id.
func (n *connection) takeSend(id uint64) (s sentMessage) {
	if kept := n.sends.Find(id); kept != nil {
		s = *kept
	}
	n.settle(id)
	return s
}

// onCredit is for a server without receipts, which only counts a window's sends.
func (n *connection) onCredit(f *codec.Frame) {
	n.active = n.loop.Now
	w, count := n.loop.methods.windows[windowKeyOf(f.Route, dispatch.Lane(f.Lane))], f.Count
	for id, s := range n.sends.All() {
		if count == 0 {
			return
		}
		if s.method.window == w {
			n.settle(id)
			count--
		}
	}
}

// onRefusedSend repeats or reports a send whose sender has gone on.
func (n *connection) onRefusedSend(id uint64, err *dispatch.Error) {
	kept := n.sends.Find(id)
	if kept == nil {
		return
	}
	l, s := n.loop, *kept
	kept.call = nil
	if n.socket.Receipts() { // else a credit follows
		n.settle(id)
	}
	if s.call == nil {
		return
	}
	if !s.renewed {
		s.renewed = n.renewCredential(err)
		if s.renewed {
			l.recovery.resend(s)
			return
		}
	}
	l.C.DeadLetters(err, bridge.Letter(s.call))
	l.permits.withdraw(s.method)
}
