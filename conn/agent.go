package conn

import (
	"context"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/retry"
)

// agent is a client's actor. It owns the requests in flight, their windows and
// the connections, and only it touches these fields.
type agent struct {
	client *Client
	c      *actor.Context[event]
	culler actor.Ref[notice]
	now    time.Time

	routes  map[routeKey]*route
	last    *route // spares a look-up
	windows map[windowKey]*window
	touched []*window
	tail    *express
	express []*route
	blanks  []*request // to issue as permits
	lastID  uint64
	dials   uint64

	current *trunk // takes new requests, or will; nil when there is none
	trunks  map[*link]*trunk
	dialer  dialer
	retries retry.Budget

	lost      map[uint64]*lostTrunk // by number
	returned  []sent                // accepted sends that have not run, and go again once none before them is in doubt
	rerouting *rerouting

	woken       int // callers who have had their verdict since the last write, and not called again
	ticking     bool
	draining    bool
	streamTimer bool // one is set for the next stream to fall quiet
}

func newAgent(c *Client) *agent {
	return &agent{
		client: c, tail: c.express, retries: retry.NewBudget(), lost: make(map[uint64]*lostTrunk),
		routes: make(map[routeKey]*route), windows: make(map[windowKey]*window), trunks: make(map[*link]*trunk),
	}
}

// start begins a life. Ids and routes carry over, as senders and servers know them.
func (a *agent) start(c *actor.Context[event]) (_ func(context.Context) error, err error) {
	a.c, a.dialer, a.ticking = c, dialer{}, false
	for _, w := range a.windows {
		w.throttle = throttle{} // its timer ended with the last life
	}
	if a.culler, err = startCuller(c, a.client.cfg.Idle, a.client.buffers); err != nil {
		return nil, err
	}
	c.OnShutdown(a.turn(a.beginDrain))
	c.Defer(a.reportSends)
	return func(context.Context) error {
		defer a.end()
		return pump(c, &a.now, a)
	}, nil
}

// turn makes f a timer's function.
func (a *agent) turn(f func()) func(context.Context) error {
	return func(context.Context) error {
		a.now = time.Now()
		f()
		return a.flush()
	}
}

func (a *agent) handle(m any) {
	switch m := m.(type) {
	case *request:
		a.take(m)
	case cancellation:
		a.cancel(m.request)
	case cull:
		a.onCull(m)
	case audit:
		m.reply.Send(a.report())
	case *greeted:
		a.onGreeted(m)
	case *batch:
		if t := a.trunks[m.link]; t != nil {
			t.onBatch(m)
			t.unheard = false
			for i := range m.frames {
				a.receive(t, &m.frames[i].Frame)
			}
			t.recycle(m)
		}
	case *claim:
		if t := a.trunks[m.link]; t != nil {
			t.verdicts <- a.onClaim(t, m)
		}
	case written:
		if t := a.current; t != nil && t.link == m.link && t.jammed() {
			a.touchAll()
		}
		m.link.onWritten(m)
	case *emitted:
		if t := a.trunks[m.link]; t != nil && t.pending[m.frame.ID] != nil {
			t.pending[m.frame.ID].call.Pipe.Emitted(&m.frame)
			t.pending[m.frame.ID].place.active = a.now
			t.send(&m.frame)
		}
	case hangup:
		if t := a.trunks[m.link]; t != nil {
			a.drop(t, m.err)
		}
	}
}

// take accepts a request from a caller.
func (a *agent) take(r *request) {
	switch {
	case r.verdicts == nil:
		r.route.issued--
	case a.draining:
		r.verdicts <- verdict{err: a.client.stopped(dispatch.NotRun)}
		return
	default:
		r.route = a.routeOf(r.call)
		a.woken--
	}
	w, t := r.route.window, a.current
	if t.ready() && !t.jammed() && !a.reconciling() && w.waiting() == 0 && w.fits(r, &t.theirs) {
		a.transmit(t, r)
	} else {
		w.wait(r)
	}
	a.touch(w)
}

func (a *agent) touch(w *window) {
	if !w.touched {
		w.touched = true
		a.touched = append(a.touched, w)
	}
}

func (a *agent) touchAll() {
	for _, w := range a.windows {
		a.touch(w)
	}
}

// advance moves on all that can, until nothing changes.
func (a *agent) advance() {
	for {
		a.reconcile()
		for _, w := range a.touched {
			w.touched = false
			a.serve(w)
		}
		a.touched = a.touched[:0]
		if a.current == nil {
			a.turnAway()
		}
		if a.draining {
			a.drain()
		}
		for _, t := range a.trunks {
			if t.leaving {
				a.farewell(t)
			}
		}
		if len(a.touched) == 0 {
			return
		}
	}
}

func (a *agent) expecting() bool {
	t := a.current
	return t != nil && t.filling() && (a.woken > 0 || t.sends.Len() > 1 || t.streams > 0)
}

func (a *agent) flush() error {
	if a.current != nil && len(a.current.out) > 0 {
		a.woken = 0
	}
	a.advance()
	busy := false
	for _, t := range a.trunks {
		t.setCongested(t.unwritten > 16<<20)
		t.ship()
		busy = busy || t.watched()
	}
	if busy && !a.ticking {
		a.ticking = true
		a.c.After(a.client.cfg.PeerTimeout/ticks, a.turn(a.onTick))
	}
	if a.draining && len(a.trunks) == 0 && a.settled() {
		return actor.Done
	}
	return nil
}

// serve sends what has room in w, and then issues permits for what is left.
func (a *agent) serve(w *window) {
	t := a.current
	if t == nil && w.waiting() > 0 {
		a.dial()
	}
	if !t.ready() || a.reconciling() {
		return
	}
	for w.waiting() > 0 {
		r := w.next(&t.theirs)
		if r == nil || t.jammed() {
			return
		}
		w.remove(r)
		a.transmit(t, r)
	}
	for _, r := range w.routes {
		for r.confirmed == t && !a.draining && r.issued < min(maxPermits, t.theirs.Calls-w.calls) {
			r.permits <- a.blank()
			r.issued++
		}
	}
}

// transmit puts a request on a connection.
func (a *agent) transmit(t *trunk, r *request) {
	if r.id == 0 || r.call.Pipe != nil || r.call.OneWay {
		a.lastID++
		for !t.has(LongIDs) && (a.lastID >= 1<<30 || t.pending[a.lastID] != nil) {
			a.lastID = a.lastID%(1<<30) + 1
		}
		r.id = a.lastID
	}
	if r.lost != nil && r.lost.missing {
		r.replay = r.lost.replay
	}
	r.lost = nil
	f := r.frame(a.now)
	if f.Kind == codec.Call && r.call.Method.AtMostOnce && t.receipts() {
		f.Flags |= codec.Tracked
	}
	err := t.session.Check(&f)
	if len(f.Body) > t.MaxBody() {
		err = tooLarge("request", len(f.Body), t.MaxBody(), dispatch.NotRun)
	}
	if err != nil {
		a.conclude(r, verdict{err: err})
		return
	}
	t.active, t.unheard = a.now, true
	r.route.window.occupy(r, t)
	switch {
	case r.call.OneWay:
		a.transmitSend(t, r, &f)
	case r.call.Pipe != nil:
		r.call.Pipe.Attach(t.link, r.id)
		fallthrough
	default:
		t.pending[r.id], r.body = r, nil
	}
	t.send(&f)
}

// conclude gives a request's caller its verdict. A send that has none waiting for
// it becomes a dead letter.
func (a *agent) conclude(r *request, v verdict) {
	r.place = place{}
	if r.verdicts != nil {
		a.woken++
		r.verdicts <- v
	} else if v.err != nil {
		a.c.DeadLetters(v.err, r.call.Letter())
	}
}

var (
	errCanceledWaiting = &dispatch.Error{Code: dispatch.Canceled, Outcome: dispatch.NotRun}
	errCanceledSent    = &dispatch.Error{Code: dispatch.Canceled, Outcome: dispatch.Unknown}
)

func (a *agent) cancel(r *request) {
	switch t := r.place.trunk; {
	case r.place.waiting != nil:
		a.touch(r.route.window)
		r.route.window.remove(r)
		a.conclude(r, verdict{err: errCanceledWaiting})
	case t == nil || t.pending[r.id] != r:
	case r.place.unwatch == nil:
		a.abort(t, r, errCanceledSent)
	case r.call.Pipe.Context().Err() != nil: // else only the wait for the opening ended, too late
		a.abort(t, r, dispatch.ContextError(r.call.Pipe.Context(), dispatch.Unknown))
	}
}

func (a *agent) onTick() {
	a.ticking = false
	for _, t := range a.trunks {
		if !t.watched() {
			t.silent = 0
		} else if err := t.tick(false); err != nil {
			a.drop(t, err)
		}
	}
}
