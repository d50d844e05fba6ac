package conn

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/receipt"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/retry"
)

// When a connection breaks, the client asks on its next one what became of the sends
// and the at-most-once calls that were on it. No request goes out until the server
// has answered, so those that it missed go again in their order.

// lostTrunk is a broken connection whose requests are not all accounted for.
type lostTrunk struct {
	*trunk
	cause *dispatch.Error
	calls map[uint64]*lostCall

	writing    bool   // its responder has yet to end
	reporter   *trunk // the connection on which the server has been asked, or nil
	unanswered int    // inquiries
}

// lostCall is an attempt of an at-most-once call that got no reply.
type lostCall struct {
	replay  retry.Doubt // as it was before this attempt
	missing bool        // the server has said that it did not run
}

func (l *lostTrunk) addCall(r *request) *lostCall {
	if l.calls == nil {
		l.calls = make(map[uint64]*lostCall)
	}
	l.calls[r.id] = &lostCall{replay: r.replay}
	return l.calls[r.id]
}

// lose keeps what is needed of a connection that has broken.
func (a *agent) lose(t *trunk, cause *dispatch.Error) *lostTrunk {
	for _, lost := range a.lost {
		if lost.reporter == t {
			lost.reporter, lost.unanswered = nil, 0
		}
	}
	lost := &lostTrunk{trunk: t, cause: cause, writing: t.sends.Len() > 0}
	a.lost[t.number] = lost
	if lost.writing {
		a.c.Watch(t.responder, func(ctx context.Context, _ actor.Ended) error {
			return a.turn(func() { a.returnUnwritten(lost) })(ctx)
		})
	}
	return lost
}

// returnUnwritten takes back the sends that never reached the socket.
func (a *agent) returnUnwritten(lost *lostTrunk) {
	lost.writing = false
	last := uint64(math.MaxUint64) // a stuck responder may write any
	select {
	case last = <-lost.lastWritten:
	default:
	}
	for id := range lost.sends.All() {
		if id > last {
			a.resend(a.settle(&lost.unsettled, id))
		}
	}
	a.touchAll()
}

// closing reports that a lost connection may still be writing.
func (a *agent) closing() bool {
	return a.anyLost(func(l *lostTrunk) bool { return l.writing })
}

// inquiring reports that the server has yet to say what it missed.
func (a *agent) inquiring() bool {
	return a.anyLost(func(l *lostTrunk) bool { return l.reporter == nil || l.unanswered > 0 })
}

// awaitsFates reports that a lost connection has sends that are not known to be handled.
func (a *agent) awaitsFates() bool {
	return a.anyLost(func(l *lostTrunk) bool { return l.sends.Len() > 0 })
}

func (a *agent) anyLost(test func(*lostTrunk) bool) bool {
	for _, lost := range a.lost {
		if test(lost) {
			return true
		}
	}
	return false
}

// reconciling reports that new requests must wait behind older ones.
func (a *agent) reconciling() bool { return len(a.returned) > 0 || len(a.lost) > 0 && a.inquiring() }

// reconcile asks about lost connections, and then queues the sends that must go again.
func (a *agent) reconcile() {
	if len(a.lost)+len(a.returned) == 0 {
		return
	}
	t := a.current
	for _, lost := range a.lost {
		switch {
		case lost.writing || lost.unanswered > 0:
		case lost.sends.Len()+len(lost.calls) == 0 || !lost.receipts() || t.ready() && !t.receipts():
			a.giveUp(lost)
		case lost.reporter != nil:
		case t != nil && t.open() && !t.saidBye:
			a.inquire(t, lost)
		case t == nil && lost.sends.Len() > 0:
			a.dial()
		}
	}
	if len(a.returned) > 0 && !a.inquiring() && (t == nil || !t.leaving) {
		a.requeue()
	}
}

func (a *agent) inquire(t *trunk, lost *lostTrunk) {
	var body []byte
	entries := 0
	send := func() {
		t.send(&codec.Frame{Kind: codec.Inquiry, ID: lost.number, Body: body})
		lost.unanswered++
		body, entries = nil, 0
	}
	ask := func(id uint64, subject receipt.Subject) {
		if entries == receipt.MaxEntries {
			send()
		}
		body = receipt.Append(body, id, subject)
		entries++
	}
	for id := range lost.sends.All() {
		ask(id, receipt.Send)
	}
	for id := range maps.Keys(lost.calls) {
		ask(id, receipt.Call)
	}
	send()
	lost.reporter = t
	t.follows++
}

func (a *agent) onReceipt(t *trunk, f *codec.Frame) {
	t.active = a.now
	u, lost := &t.unsettled, a.lost[f.ID]
	switch {
	case lost != nil && lost.reporter == t:
		u = &lost.unsettled
	case f.ID != t.number:
		return
	}
	for id, fate := range receipt.Entries[receipt.Fate](f.Body) {
		if lost != nil && lost.calls[id] != nil {
			lost.calls[id].missing = fate == receipt.Missing
			continue
		}
		a.learn(u, id, fate)
	}
	if lost != nil && f.Flags&codec.End != 0 && lost.unanswered > 0 {
		lost.unanswered--
		if lost.unanswered == 0 {
			lost.calls = nil
			a.touchAll()
		}
	}
}

// learn acts on the fate of one send.
func (a *agent) learn(u *unsettled, id uint64, fate receipt.Fate) {
	if fate == receipt.Running {
		u.admitted = max(u.admitted, id)
		return
	}
	switch s := a.settle(u, id); {
	case fate == receipt.Handled || s.call == nil:
	case fate == receipt.Missing:
		a.resend(s)
	case fate == receipt.Refused:
		a.c.DeadLetters(dispatch.Errorf(dispatch.Unavailable, dispatch.NotRun,
			"the server at %s refused the send, and its reason was lost with the connection", a.client.address), s.call.Letter())
	default:
		a.c.DeadLetters(dispatch.Errorf(dispatch.Unavailable, dispatch.Unknown,
			"the connection to %s was lost, and the server there now has no record of the send", a.client.address), s.call.Letter())
	}
}

// giveUp forgets a lost connection, and reports its sends as in doubt.
func (a *agent) giveUp(lost *lostTrunk) {
	var letters []any
	for id := range lost.sends.All() {
		if s := a.settle(&lost.unsettled, id); s.call != nil {
			letters = append(letters, s.call.Letter())
		}
	}
	a.c.DeadLetters(lost.cause, letters...)
	if lost.reporter != nil {
		lost.reporter.follows--
	}
	delete(a.lost, lost.number)
	a.touchAll()
}

// requeue puts the returned sends ahead of all that waits, in their order.
func (a *agent) requeue() {
	slices.SortFunc(a.returned, func(x, y sent) int { return cmp.Compare(y.id, x.id) })
	for _, s := range a.returned {
		s.route.window.waitFirst(&request{client: a.client, call: s.call, body: s.body, route: s.route, renewed: s.renewed})
	}
	a.returned = nil
	a.touchAll()
}

// takeUnsent takes the accepted sends that are known not to have run, oldest first.
func (a *agent) takeUnsent() (sends []*dispatch.Call) {
	if len(a.returned) > 0 {
		a.requeue()
	}
	for _, w := range a.windows {
		for r := range w.each {
			if r.verdicts == nil {
				w.remove(r)
				sends = append(sends, r.call)
			}
		}
	}
	return sends
}

func (a *agent) reportUnsent(cause error, sends []*dispatch.Call) {
	letters := make([]any, len(sends))
	for i, call := range sends {
		letters[i] = call.Letter()
	}
	a.c.DeadLetters(cause, letters...)
}

// rerouting is sends on their way to ClientConfig.Reroute. Its task owns it.
type rerouting struct {
	sends []*dispatch.Call // nil once they have been taken over
	err   error
}

// turnAway tells those who wait that the last dial has failed. The accepted sends
// are rerouted first, so that no later one can overtake them.
func (a *agent) turnAway() {
	d := &a.dialer
	if a.rerouting != nil || !d.untold && !d.resting(a.now) {
		return
	}
	if a.client.cfg.Reroute != nil {
		if sends := a.takeUnsent(); len(sends) > 0 {
			a.reroute(sends)
			return
		}
	}
	a.failWaiting(d.verdict(a.now))
	if d.untold {
		d.untold = false
		a.touchAll()
	}
}

func (a *agent) reroute(sends []*dispatch.Call) {
	r, hook := &rerouting{sends: sends}, a.client.cfg.Reroute
	a.rerouting = r
	actor.Go(a.c.Scope, func(ctx context.Context) (none struct{}, _ error) {
		if r.err = hook(ctx, sends); r.err == nil {
			r.sends = nil
		}
		return none, nil
	}, func(ctx context.Context, _ struct{}, _ error) error {
		return a.turn(func() {
			a.rerouting, a.dialer.untold = nil, true
			a.reportUnsent(dispatch.Errorf(dispatch.Unavailable, dispatch.NotRun, "%s, and the send could not move: %w", a.dialer.err.Message, r.err), r.sends)
		})(ctx)
	})
}

// reportSends ends a life of the client, once its responders and tasks have ended.
// It reports each accepted send, unless a living server is known to have it.
func (a *agent) reportSends() {
	for _, lost := range a.lost {
		if lost.writing {
			a.returnUnwritten(lost)
		}
		for id := range lost.sends.All() {
			if id <= lost.admitted && errors.Is(lost.cause, actor.ErrStopped) {
				a.settle(&lost.unsettled, id)
			}
		}
		a.giveUp(lost)
	}
	var unsent []*dispatch.Call
	if a.rerouting != nil {
		unsent = a.rerouting.sends
	}
	a.reportUnsent(a.client.stopped(dispatch.NotRun), append(unsent, a.takeUnsent()...))
	a.rerouting, a.streamTimer = nil, false
}
