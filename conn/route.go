package conn

import (
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
)

const (
	// expressSize is the most bytes that a send with a permit may have.
	expressSize = 4 << 10
	// maxPermits is how many sends of one method may be queued beyond the window.
	maxPermits = 256
	// maxExpress bounds the methods with permits; sends of others wait for the agent.
	maxExpress = 256
)

// route is one method at one service, in one lane.
type route struct {
	codec.Route
	// Fixed.
	method  *dispatch.Signature
	lane    dispatch.Lane
	window  *window
	permits chan *request // agent to senders: each blank request lets one send return at once

	// Only the agent touches these.
	issued    int    // permits that have not come back on a send
	confirmed *trunk // the connection whose server has admitted a send
}

func (r *route) serves(call *dispatch.Call) bool {
	return r.method == call.Method && r.lane == call.Lane && r.Service == call.Service
}

// express is the list of routes that have permits. The agent writes each cell once
// and then closes its channel, so senders read it without asking.
type express struct {
	written chan struct{}
	route   *route
	next    *express
}

func newExpress() *express { return &express{written: make(chan struct{})} }

func (e *express) find(call *dispatch.Call) *route {
	for ; poll(e.written); e = e.next {
		if e.route.serves(call) {
			return e.route
		}
	}
	return nil
}

// write fills the last cell, and returns the new last one.
func (e *express) write(r *route) *express {
	e.route, e.next = r, newExpress()
	close(e.written)
	return e.next
}

type routeKey struct {
	method  *dispatch.Signature
	service string
	lane    dispatch.Lane
}

func (a *agent) routeOf(call *dispatch.Call) *route {
	if a.last != nil && a.last.serves(call) {
		return a.last
	}
	key := routeKey{call.Method, call.Service, call.Lane}
	r := a.routes[key]
	if r == nil {
		a.forgetRoutes()
		r = &route{Route: call.Method.Route(call.Service), method: call.Method, lane: call.Lane}
		wk := windowKeyOf(&r.Route, r.lane)
		if r.window = a.windows[wk]; r.window == nil {
			r.window = new(window)
			a.windows[wk] = r.window
		}
		a.routes[key] = r
	}
	a.last = r
	return r
}

// forgetRoutes bounds the memory of a program that makes up names as it goes.
func (a *agent) forgetRoutes() {
	if len(a.routes) == 0 || len(a.routes)%4096 != 0 {
		return
	}
	for key, r := range a.routes {
		if r.permits == nil {
			delete(a.routes, key)
		}
	}
	for key, w := range a.windows {
		if w.calls+w.waiting()+len(w.routes) == 0 {
			delete(a.windows, key)
		}
	}
}
