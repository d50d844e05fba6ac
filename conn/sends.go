package conn

import (
	"slices"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
)

// A client keeps each send until the server credits it, so that it can report or
// repeat those that a closing connection did not take.

// sent is a send that a server may yet refuse, or fail to admit.
type sent struct {
	id    uint64
	size  int
	route *route
	call  *dispatch.Call // nil if its caller has heard how it fared
	body  []byte
}

// uncredited is the sends to one window that are written and not yet credited,
// oldest first. It reuses its memory.
type uncredited struct {
	sends []sent
	first int
}

func (u *uncredited) all() []sent { return u.sends[u.first:] }

func (u *uncredited) push(s sent) {
	if n := len(u.sends); n == cap(u.sends) && u.first > n/2 {
		live := copy(u.sends, u.all())
		clear(u.sends[live:])
		u.sends, u.first = u.sends[:live], 0
	}
	u.sends = append(u.sends, s)
}

func (u *uncredited) drop(n int) {
	clear(u.all()[:n])
	u.first += n
}

// transmitSend records a send. The first of each method waits for the server to
// admit it, so that a mistake reaches the sender and no message is lost to it.
func (a *agent) transmitSend(t *trunk, r *request, f *codec.Frame) {
	w, s := r.route.window, sent{r.id, r.place.size, r.route, r.call, r.body}
	if r.verdicts != nil && r.route.confirmed != t {
		f.Flags |= codec.Confirm
		t.pending[r.id], s.call = r, nil
	} else if r.verdicts != nil {
		a.conclude(r, verdict{})
	} else if *r = (request{}); len(a.blanks) < maxPermits {
		a.blanks = append(a.blanks, r)
	}
	if t.sends[w] == nil {
		t.sends[w] = new(uncredited)
	}
	t.sends[w].push(s)
	t.sent++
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

func (a *agent) onCredit(t *trunk, w *window, count int) {
	u := t.sends[w]
	if u == nil {
		return
	}
	count = min(count, len(u.all()))
	for _, s := range u.all()[:count] {
		w.vacate(s.size)
	}
	if u.drop(count); len(u.all()) == 0 && len(t.sends) > 4 { // a few keep their memory
		delete(t.sends, w)
	}
	t.sent, t.active = t.sent-count, a.now
	a.touch(w)
}

// onRefusedSend reports a send whose sender has gone on, and makes the next wait.
func (a *agent) onRefusedSend(t *trunk, f *codec.Frame) {
	for _, u := range t.sends {
		sends := u.all()
		i, found := slices.BinarySearchFunc(sends, f.ID, func(s sent, id uint64) int { return int(int64(s.id - id)) })
		if found && sends[i].call != nil {
			a.c.DeadLetters(dispatch.FromFault(f.Fault), sends[i].call.Letter())
			sends[i].call = nil
			sends[i].route.withdraw()
		}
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
