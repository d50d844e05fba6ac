package client

import (
	"context"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn/internal/socket"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
	"github.com/stagecoach/stagecoach/internal/chans"
	"github.com/stagecoach/stagecoach/internal/retry"
)

// loop is a client's actor. It owns the requests in flight, their windows and the
// connections. Only that actor touches it, and its parts.
type loop struct {
	socket.Loop
	client *Client
	culler socket.Culler

	methods     methods
	permits     sendPermits
	dialer      dialer
	recovery    recovery
	drain       drain
	current     *connection   // takes new requests, or will; nil when there is none
	connections []*connection // close makes a new slice, so a loop over them may call it

	lastID  uint64
	retries retry.Budget
	woken   int // about how many callers have just had their result, and not yet called again
	ticker  *socket.Alarm
}

func newLoop(c *Client) *loop {
	l := &loop{client: c, retries: retry.NewBudget()}
	l.permits.tail = c.permits
	l.recovery.loop = l
	return l
}

// start runs at the first start and at each restart. Ids and methods carry over, since
// senders and servers know them.
func (l *loop) start(c *actor.Context[socket.Event]) (_ func(context.Context) error, err error) {
	l.Loop = socket.Loop{C: c, Handler: l}
	l.dialer, l.drain = dialer{loop: l, dials: l.dialer.dials}, drain{loop: l}
	l.ticker = nil
	for _, w := range l.methods.windows {
		w.wideningTimer = nil // a restart has ended it
	}
	l.culler, err = socket.StartCuller(c, l.client.cfg.Idle, l.client.buffers)
	if err != nil {
		return nil, err
	}
	c.OnShutdown(l.Turn(l.drain.begin))
	c.Defer(l.recovery.reportAll)
	return func(context.Context) error {
		defer func() {
			if !c.Hibernating() {
				l.failAll()
			}
		}()
		return l.Run()
	}, nil
}

// Handle takes one event.
func (l *loop) Handle(e socket.Event) {
	switch m := e.Message.(type) {
	case *request:
		l.take(m)
	case *socket.Batch:
		if n := l.connectionOf(m.Socket); n != nil {
			n.onBatch(m)
		}
	case socket.Written:
		if n := l.connectionOf(m.Socket); n != nil {
			n.onWritten(m)
		}
	case *socket.Emitted:
		if n := l.connectionOf(m.Socket); n != nil {
			n.emit(&m.Frame)
		}
	case socket.Failed:
		if n := l.connectionOf(m.Socket); n != nil {
			n.close(m.Err)
		}
	case *socket.Opened:
		l.dialer.onOpened(m)
	case cancellation:
		l.cancel(m.request)
	case socket.Cull:
		l.onCull(m)
	case inspection:
		m.reply.Send(l.report())
	}
}

// connectionOf returns nil if the socket's connection has been closed.
func (l *loop) connectionOf(s *socket.Socket) *connection {
	for _, n := range l.connections {
		if n.socket == s {
			return n
		}
	}
	return nil
}

// take accepts a request from a caller.
func (l *loop) take(r *request) {
	l.C.Hibernate(false)
	switch {
	case r.accepted():
		r.method.issued--
	case l.drain.begun:
		r.results <- attemptResult{err: l.client.stopped(dispatch.NotRun)}
		return
	default:
		r.method = l.methods.of(r.call)
		l.woken--
	}
	w := r.method.window
	if l.ready() && w.Len() == 0 && l.current.fits(w, len(r.body)) {
		l.current.transmit(r)
	} else {
		w.add(r)
	}
	l.methods.touch(w)
}

// ready reports that there is a connection for new requests, and that no older ones
// may have to go first.
func (l *loop) ready() bool {
	return l.current != nil && l.current.phase == open && !l.recovery.pending()
}

// Expecting implements loop.Actor.
func (l *loop) Expecting() bool {
	n := l.current
	return n != nil && n.socket.Filling() && (l.woken > 0 || n.sends.Len() > 1 || n.streams > 0)
}

// Flush ends a burst of events.
func (l *loop) Flush() error {
	if l.current != nil && l.current.socket.Queued() {
		l.woken = max(l.woken, 0) * 7 / 8 // most of the rest are about to call, but some never will
	}
	l.advance()
	if len(l.recovery.returned) == 0 {
		l.methods.forgetUnused()
	}
	watched := false
	for _, n := range l.connections {
		n.setWritable(n.socket.HasRoom(0))
		n.socket.Flush()
		watched = watched || n.watched()
	}
	if watched && !l.ticker.IsSet() {
		l.Set(&l.ticker, l.tick(), l.onTick)
	}
	if l.drain.begun && len(l.connections) == 0 && l.drain.nothingWaits() {
		return actor.Done
	}
	return nil
}

// advance moves on all that can, until nothing changes.
func (l *loop) advance() {
	for again := true; again; again = len(l.methods.touched) > 0 {
		l.recovery.step()
		for w := range l.methods.takeTouched {
			l.serve(w)
		}
		if l.current == nil {
			l.dialer.reportFailure()
		}
		if l.drain.begun {
			l.drain.step()
		}
		for _, n := range l.connections {
			if n.phase > open {
				n.stepClose()
			}
		}
	}
}

// serve sends what has room in w, and then issues permits for what is left.
func (l *loop) serve(w *window) {
	if l.current == nil && w.Len() > 0 {
		l.dialer.dial()
	}
	if !l.ready() {
		return
	}
	n := l.current
	for w.Len() > 0 {
		next := w.Next(func(size int) bool { return n.fits(w, size) })
		if next == nil {
			n.overfill(w)
			l.awaitWidening(w)
			return
		}
		w.remove(next.Request)
		n.transmit(next.Request)
	}
	if !l.drain.begun {
		l.permits.issue(w, n)
	}
}

// awaitWidening looks at w again when a refusal holds back less.
func (l *loop) awaitWidening(w *window) {
	if wait := w.Widens(l.current.limits, l.Now); wait > 0 {
		l.Set(&w.wideningTimer, wait, func() { l.methods.touch(w) })
	}
}

// conclude gives a request's caller its result. A send that has none waiting for it
// becomes a dead letter.
func (l *loop) conclude(r *request, result attemptResult) {
	r.place = place{}
	if !r.accepted() {
		l.woken++
		r.results <- result
	} else if result.err != nil {
		l.C.DeadLetters(result.err, bridge.Letter(r.call))
	}
}

var (
	errCanceledWaiting = &dispatch.Error{Code: dispatch.Canceled, Outcome: dispatch.NotRun}
	errCanceledSent    = &dispatch.Error{Code: dispatch.Canceled, Outcome: dispatch.Unknown}
)

func (l *loop) cancel(r *request) {
	switch n := r.place.sentOn; {
	case r.place.waiting != nil:
		r.method.window.remove(r)
		l.methods.touch(r.method.window)
		l.conclude(r, attemptResult{err: errCanceledWaiting})
	case n == nil || n.pending[r.id] != r:
	case r.place.open != nil && !chans.IsClosed(r.stream.Done()): // only the wait for the opening ended, too late
	default:
		n.abort(r, errCanceledSent)
	}
}

// failWaiting gives result to the callers who wait for a connection or for room. Sends
// that have been accepted wait on, and if the server may return, so do calls whose doubt
// only it can settle.
func (l *loop) failWaiting(result attemptResult, mayReturn bool) {
	for r := range l.methods.waiting {
		awaitsServer := mayReturn && r.lost != nil && l.Now.Before(r.lost.graceEnds)
		if !r.accepted() && !awaitsServer {
			r.method.window.remove(r)
			l.conclude(r, result)
		}
	}
}

// onTick looks after the busy connections. A client that has been idle for a whole
// tick gives up its goroutine and its spare memory.
func (l *loop) onTick() {
	idle := true
	for _, n := range l.connections {
		if n.watched() {
			idle = false
			if err := n.socket.Tick(false); err != nil {
				n.close(err)
			}
			continue
		}
		n.socket.TickIdle()
		idle = idle && l.Now.Sub(n.active) >= l.tick()
	}
	if !idle {
		l.Set(&l.ticker, l.tick(), l.onTick)
		return
	}
	for _, n := range l.connections {
		n.socket.Hibernate()
	}
	chans.Drain(l.client.spare)
	l.C.Hibernate(true)
}

func (l *loop) tick() time.Duration { return l.client.cfg.PeerTimeout / socket.Ticks }

func (l *loop) onCull(m socket.Cull) {
	if n := l.current; n != nil && n.phase == open && !n.busy() && l.Now.Sub(n.active) >= m.Idle {
		n.advance(leaving)
	}
}

// failAll runs when the loop returns. The accepted sends are reported after it.
func (l *loop) failAll() {
	l.failWaiting(attemptResult{err: l.client.stopped(dispatch.NotRun)}, false)
	for _, n := range l.connections {
		n.close(l.client.stopped(dispatch.Unknown))
	}
	l.client.buffers.Trim()
	chans.Drain(l.client.spare)
}
