package conn

import (
	"container/list"
	"time"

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
	active  time.Time   // when that stream last moved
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
