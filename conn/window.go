package conn

import (
	"container/list"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
)

// window is what a client has in flight to one lane of one service, and what waits
// for room there. So a slow service holds up no other. The agent owns it.
type window struct {
	calls, bytes int
	// Small requests are limited by count alone, and may pass a large one that
	// waits for bytes. That breaks no order: its caller is still waiting.
	small, large list.List
	arrivals     uint64
	throttle     throttle
	routes       []*route
	touched      bool
}

type windowKey struct {
	service, protocol string
	lane              dispatch.Lane
}

func windowKeyOf(r *codec.Route, lane dispatch.Lane) windowKey {
	return windowKey{r.Service, r.Protocol, lane}
}

// place is where the agent has a request.
type place struct {
	waiting *list.Element
	arrival uint64
	trunk   *trunk      // once it is sent
	size    int         // as counted in its window
	unwatch func() bool // set once its stream is open
}

func (w *window) listOf(r *request) *list.List {
	if len(r.body) > expressSize {
		return &w.large
	}
	return &w.small
}

func (w *window) waiting() int { return w.small.Len() + w.large.Len() }

func (w *window) wait(r *request) {
	w.arrivals++
	r.place = place{waiting: w.listOf(r).PushBack(r), arrival: w.arrivals}
}

// waitFirst puts a request that a server did not admit ahead of all others.
func (w *window) waitFirst(r *request) {
	r.place = place{waiting: w.small.PushFront(r)}
}

func (w *window) remove(r *request) {
	w.small.Remove(r.place.waiting) // each ignores the other's elements
	w.large.Remove(r.place.waiting)
	r.place = place{}
}

func (w *window) fits(r *request, limits *codec.Hello) bool {
	return w.calls < limits.Calls && (len(r.body) <= expressSize ||
		(w.bytes == 0 || w.bytes+len(r.body) <= limits.Bytes) && w.throttle.allows(w.bytes, len(r.body)))
}

// next returns the oldest waiting request that fits, or nil.
func (w *window) next(limits *codec.Hello) (r *request) {
	for _, l := range [...]*list.List{&w.small, &w.large} {
		e := l.Front()
		if e == nil {
			continue
		}
		c := e.Value.(*request)
		if !w.fits(c, limits) { // so nothing passes a large send that waitFirst has put back
			break
		}
		if r == nil || c.place.arrival < r.place.arrival {
			r = c
		}
	}
	return r
}

// each yields the waiting requests, small ones first. The current one may be removed.
func (w *window) each(yield func(*request) bool) {
	for _, l := range [...]*list.List{&w.small, &w.large} {
		for e := l.Front(); e != nil; {
			r := e.Value.(*request)
			if e = e.Next(); !yield(r) {
				return
			}
		}
	}
}

func (w *window) occupy(r *request, t *trunk) {
	r.place = place{trunk: t}
	if len(r.body) > expressSize {
		r.place.size = len(r.body)
	}
	w.calls++
	w.bytes += r.place.size
}

func (w *window) vacate(size int) {
	w.calls--
	w.bytes -= size
}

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
