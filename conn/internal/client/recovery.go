package client

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/receipt"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
	"github.com/stagecoach/stagecoach/internal/retry"
)

// maxMisses is how many connections in a row may break with the same send as the
// first that did not arrive. That send is then taken for the cause.
const maxMisses = 10

// recovery accounts for the sends and the at-most-once calls of broken connections.
// It asks on the next connection what became of them. No request goes out until the
// server has answered, so those that it missed go again in their order.
type recovery struct {
	loop      *loop
	lost      []*lostConnection
	returned  []sentMessage // they have not run, and go again once none before them is in doubt
	rerouting *rerouting

	missed  bool           // some of returned were written, and did not arrive
	suspect *dispatch.Call // the first of them, the last time
	misses  int            // of suspect
}

// lostConnection is a broken one whose requests are not all accounted for.
type lostConnection struct {
	*connection
	cause *dispatch.Error
	calls map[uint64]*lostCall

	writing    bool        // its responder has yet to end
	reporter   *connection // the one on which the server has been asked, or nil
	unanswered int         // inquiries
}

// lostCall is an attempt of an at-most-once call that got no reply.
type lostCall struct {
	replay    retry.Doubt // as it was before this attempt
	missing   bool        // the server has said that it did not run
	graceEnds time.Time   // until when failed dials do not count against it
}

// rerouting is sends on their way to the Reroute hook. Its task owns it.
type rerouting struct {
	sends []*dispatch.Call // nil once they have been taken over
	err   error
}

func (c *lostConnection) addCall(r *request) *lostCall {
	if c.calls == nil {
		c.calls = make(map[uint64]*lostCall)
	}
	call := &lostCall{replay: r.replay}
	if c.socket.Receipts() {
		call.graceEnds = c.loop.Now.Add(c.loop.client.cfg.PeerTimeout)
	}
	c.calls[r.id] = call
	return call
}

// lose keeps what is needed of a connection that has broken.
func (v *recovery) lose(n *connection, cause *dispatch.Error) *lostConnection {
	for _, c := range v.lost {
		if c.reporter == n {
			c.reporter, c.unanswered, c.cause = nil, 0, cause
		}
	}
	c := &lostConnection{connection: n, cause: cause, writing: n.sends.Len() > 0}
	v.lost = append(v.lost, c)
	if l := v.loop; c.writing {
		l.C.Watch(n.socket.Responder(), func(ctx context.Context, _ actor.Ended) error {
			return l.Turn(func() { v.returnUnwritten(c) })(ctx)
		})
	}
	return c
}

// returnUnwritten takes back the sends that never reached the socket.
func (v *recovery) returnUnwritten(c *lostConnection) {
	c.writing = false
	last := c.socket.LastSend()
	for id := range c.sends.All() {
		if id > last {
			v.resend(c.takeSend(id))
		}
	}
	v.loop.methods.touchAll()
}

// resend makes an accepted send that has not run go again.
func (v *recovery) resend(s sentMessage) {
	if s.call != nil {
		v.returned = append(v.returned, s)
	}
}

// pending reports that new requests must wait behind older ones.
func (v *recovery) pending() bool { return len(v.returned) > 0 || v.inquiring() }

// inquiring reports that the server has yet to say what it missed.
func (v *recovery) inquiring() bool {
	return slices.ContainsFunc(v.lost, func(c *lostConnection) bool { return c.reporter == nil || c.unanswered > 0 })
}

// delaysDial reports that it is not yet known which sends a new connection is to carry.
func (v *recovery) delaysDial() bool {
	return v.rerouting != nil || slices.ContainsFunc(v.lost, func(c *lostConnection) bool { return c.writing })
}

// holdsSends reports that some accepted sends are its to deliver or to report.
func (v *recovery) holdsSends() bool {
	return len(v.returned) > 0 || v.rerouting != nil || slices.ContainsFunc(v.lost, func(c *lostConnection) bool { return c.sends.Len() > 0 })
}

// step asks about lost connections, and then queues the sends that must go again.
func (v *recovery) step() {
	l := v.loop
	for _, c := range slices.Backward(v.lost) {
		n := l.current
		usable := n != nil && (n.phase == open || n.phase == leaving)
		switch {
		case c.writing || c.unanswered > 0:
		case c.sends.Len()+len(c.calls) == 0 || !c.socket.Receipts() || usable && !n.socket.Receipts():
			v.giveUp(c)
		case c.reporter != nil:
		case usable:
			v.inquire(n, c)
		case n == nil && v.holdsSends():
			l.dialer.dial()
		}
	}
	if len(v.returned) > 0 && !v.inquiring() && (l.current == nil || l.current.phase <= open) {
		v.requeue()
	}
}

// inquire asks on n about all that is open on c.
func (v *recovery) inquire(n *connection, c *lostConnection) {
	type entry struct {
		id      uint64
		subject receipt.Subject
	}
	var entries []entry
	for id := range c.sends.All() {
		entries = append(entries, entry{id, receipt.Send})
	}
	for id := range c.calls {
		entries = append(entries, entry{id, receipt.Call})
	}
	for part := range slices.Chunk(entries, receipt.MaxEntries) {
		f := codec.Frame{Kind: codec.Inquiry, ID: c.number}
		for _, e := range part {
			f.Body = receipt.Append(f.Body, e.id, e.subject)
		}
		n.socket.Send(&f)
		c.unanswered++
	}
	c.reporter = n
	n.follows++
}

// onReceipt takes a Receipt that came on n, about n itself or about a lost connection.
func (v *recovery) onReceipt(n *connection, f *codec.Frame) {
	if f.ID == n.number {
		v.learn(n, nil, f.Body)
		return
	}
	i := slices.IndexFunc(v.lost, func(c *lostConnection) bool { return c.number == f.ID && c.reporter == n })
	if i < 0 {
		return
	}
	c := v.lost[i]
	v.learn(c.connection, c.calls, f.Body)
	if f.Flags&codec.End != 0 && c.unanswered > 0 {
		c.unanswered--
	}
	if c.unanswered == 0 {
		c.calls = nil
		v.loop.methods.touchAll()
	}
}

// learn acts on the fates of requests that were sent on n.
func (v *recovery) learn(n *connection, calls map[uint64]*lostCall, entries []byte) {
	var refused, forgotten []*dispatch.Call
	for id, fate := range receipt.Entries[receipt.Fate](entries) {
		if call := calls[id]; call != nil {
			call.missing = fate == receipt.Missing
			continue
		}
		if fate == receipt.Running {
			n.sends.admitted = max(n.sends.admitted, id)
			continue
		}
		if fate == receipt.Handled {
			n.settle(id)
			continue
		}
		switch s := n.takeSend(id); {
		case s.call == nil:
		case fate == receipt.Missing:
			v.resend(s)
			v.missed = true
		case fate == receipt.Refused:
			refused = append(refused, s.call)
		default:
			forgotten = append(forgotten, s.call)
		}
	}
	address := v.loop.client.address.Dial
	if len(refused) > 0 {
		v.report(dispatch.Errorf(dispatch.Unavailable, dispatch.NotRun,
			"the server at %s refused the send, and its reason was lost with the connection", address), refused)
	}
	if len(forgotten) > 0 {
		v.report(dispatch.Errorf(dispatch.Unavailable, dispatch.Unknown,
			"the connection to %s was lost, and the server there now has no record of the send", address), forgotten)
	}
}

// giveUp forgets a lost connection, and reports its sends as in doubt.
func (v *recovery) giveUp(c *lostConnection) {
	var doubtful []*dispatch.Call
	for id := range c.sends.All() {
		if s := c.takeSend(id); s.call != nil {
			doubtful = append(doubtful, s.call)
		}
	}
	v.report(c.cause, doubtful)
	if c.reporter != nil {
		c.reporter.follows--
	}
	v.lost = slices.DeleteFunc(v.lost, func(other *lostConnection) bool { return other == c })
	v.loop.methods.touchAll()
}

// giveUpAll is for a server that has gone. It spares those that it still reports on.
func (v *recovery) giveUpAll() {
	for _, c := range slices.Backward(v.lost) {
		if c.reporter == nil && !c.writing {
			v.giveUp(c)
		}
	}
}

// requeue puts the returned sends ahead of all that waits, in their order.
func (v *recovery) requeue() {
	l := v.loop
	slices.SortFunc(v.returned, func(a, b sentMessage) int { return cmp.Compare(a.id, b.id) })
	if v.missed {
		v.countMiss()
	}
	for _, s := range slices.Backward(v.returned) {
		r := &request{client: l.client, call: s.call, body: s.body, method: s.method, renewed: s.renewed}
		r.place.waiting = s.method.window.WaitFirst(r, len(r.body))
		l.methods.touch(s.method.window)
	}
	v.returned = nil
}

// countMiss gives up the first returned send if it keeps breaking connections, since
// nothing behind it could ever arrive.
func (v *recovery) countMiss() {
	first := v.returned[0].call
	if first != v.suspect {
		v.suspect, v.misses = first, 0
	}
	v.missed = false
	v.misses++
	if v.misses < maxMisses {
		return
	}
	v.suspect, v.returned = nil, v.returned[1:]
	v.report(dispatch.Errorf(dispatch.Unavailable, dispatch.NotRun,
		"%d connections to %s in a row broke before the send had arrived; something on the way may reject it",
		maxMisses, v.loop.client.address.Dial), []*dispatch.Call{first})
}

// takeUnsent takes the accepted sends that are known not to have run, oldest first.
func (v *recovery) takeUnsent() (sends []*dispatch.Call) {
	v.requeue()
	for r := range v.loop.methods.waiting {
		if r.accepted() {
			r.method.window.remove(r)
			sends = append(sends, r.call)
		}
	}
	return sends
}

func (v *recovery) report(cause error, sends []*dispatch.Call) {
	letters := make([]any, len(sends))
	for i, call := range sends {
		letters[i] = bridge.Letter(call)
	}
	v.loop.C.DeadLetters(cause, letters...)
}

// reroute gives the unsent sends to the Reroute hook, if there is one and it is free.
func (v *recovery) reroute(why *dispatch.Error) {
	hook := v.loop.client.cfg.Reroute
	if hook == nil || v.rerouting != nil {
		return
	}
	r := &rerouting{sends: v.takeUnsent()}
	if len(r.sends) == 0 {
		return
	}
	v.rerouting = r
	v.loop.Go(func(ctx context.Context) {
		r.err = hook(ctx, r.sends)
		if r.err == nil {
			r.sends = nil
		}
	}, func() {
		v.rerouting = nil
		v.report(dispatch.Errorf(dispatch.Unavailable, dispatch.NotRun, "%s, and the send could not move: %w", why.Message, r.err), r.sends)
	})
}

// reportAll runs when the client stops or restarts, once its responders and tasks have
// ended. It reports each accepted send, unless a living server is known to have it.
func (v *recovery) reportAll() {
	for _, c := range slices.Backward(v.lost) {
		if c.writing {
			v.returnUnwritten(c)
		}
		living := errors.Is(c.cause, actor.ErrStopped) // it was this client that closed
		for id := range c.sends.All() {
			if living && id <= c.sends.admitted {
				c.settle(id)
			}
		}
		v.giveUp(c)
	}
	var unsent []*dispatch.Call
	if v.rerouting != nil {
		unsent, v.rerouting = v.rerouting.sends, nil
	}
	v.report(v.loop.client.stopped(dispatch.NotRun), append(unsent, v.takeUnsent()...))
}
