package conn

import (
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/receipt"
	"github.com/stagecoach/stagecoach/dispatch"
)

// A client keeps each send until the server has handled it, so that it can repeat or
// report those that a closing connection, or a dying server, did not.

// sent is a send that has gone out.
type sent struct {
	id      uint64
	size    int
	route   *route
	call    *dispatch.Call // nil if it is not accepted, or has been reported
	body    []byte
	renewed bool
}

// unsettled is the sends of one connection that are not known to be handled.
type unsettled struct {
	sends    receipt.Ledger[sent]
	admitted uint64 // the server has those up to this id
}

// settle takes a send out of its ledger and its window.
func (a *agent) settle(u *unsettled, id uint64) sent {
	s, ok := u.sends.Remove(id)
	if ok {
		s.route.window.vacate(s.size)
		a.touch(s.route.window)
	}
	return s
}

// resend makes an accepted send that has not run go again.
func (a *agent) resend(s sent) {
	if s.call != nil {
		a.returned = append(a.returned, s)
	}
}

// transmitSend records a send. The first of each method waits for the server to
// admit it, so that a mistake reaches the sender and no message is lost to it.
func (a *agent) transmitSend(t *trunk, r *request, f *codec.Frame) {
	s := sent{r.id, r.place.size, r.route, r.call, r.body, r.renewed}
	if r.verdicts != nil && r.route.confirmed != t {
		f.Flags |= codec.Confirm
		t.pending[r.id], s.call = r, nil
	} else if r.verdicts != nil {
		a.conclude(r, verdict{})
	} else if *r = (request{}); len(a.blanks) < maxPermits {
		a.blanks = append(a.blanks, r)
	}
	t.sends.Add(s.id, s)
}

// accept makes the client answer for a send whose sender has waited so far.
func (u *unsettled) accept(r *request) {
	if s := u.sends.Find(r.id); s != nil {
		s.call = r.call
	}
}

// confirm lets a route's sends go without waiting.
func (a *agent) confirm(t *trunk, r *route) {
	r.confirmed = t
	if r.permits == nil && len(a.express) < maxExpress && t.MaxBody() >= expressSize {
		r.permits = make(chan *request, maxPermits)
		r.window.routes = append(r.window.routes, r)
		a.express, a.tail = append(a.express, r), a.tail.write(r)
	}
	a.touch(r.window)
}

func (r *route) withdraw() {
	if r.confirmed = nil; r.permits != nil {
		r.issued -= empty(r.permits)
	}
}

func (a *agent) withdraw() {
	for _, r := range a.express {
		r.withdraw()
	}
}

// onCredit is for a server without receipts, which only counts a window's sends.
func (a *agent) onCredit(t *trunk, w *window, count int) {
	for id, s := range t.sends.All() {
		if count == 0 {
			break
		}
		if s.route.window == w {
			a.settle(&t.unsettled, id)
			count--
		}
	}
	t.active = a.now
}

// onRefusedSend reports a send whose sender has gone on, and makes the next wait.
func (a *agent) onRefusedSend(t *trunk, f *codec.Frame) {
	held := t.sends.Find(f.ID)
	if held == nil {
		return
	}
	s, err := *held, dispatch.FromFault(f.Fault)
	held.call = nil
	if t.receipts() { // else a credit follows
		a.settle(&t.unsettled, f.ID)
	}
	switch {
	case s.call == nil:
	case !s.renewed && a.renew(t, err):
		s.renewed = true
		a.resend(s)
	default:
		a.c.DeadLetters(err, s.call.Letter())
		s.route.withdraw()
	}
}

func (a *agent) blank() *request {
	last := len(a.blanks) - 1
	if last < 0 {
		return new(request)
	}
	r := a.blanks[last]
	a.blanks = a.blanks[:last]
	return r
}
