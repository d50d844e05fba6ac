package transport

import (
	"math"
	"time"
)

// Credit is room in a stream, in items and in bytes.
type Credit struct{ Items, Bytes int }

// FirstWindow is the room that each direction of a stream starts with. Both peers
// assume it, so it is part of the wire format.
var FirstWindow = Credit{Items: 1024, Bytes: 64 << 10}

// itemOverhead is the memory of an item's place in a queue.
const itemOverhead = 48

// any reports whether an item may be sent. Room for one byte lets in an item of any size.
func (c Credit) any() bool { return c.Items > 0 && c.Bytes > 0 }

func (c Credit) plus(d Credit) Credit  { return Credit{c.Items + d.Items, c.Bytes + d.Bytes} }
func (c Credit) minus(d Credit) Credit { return Credit{c.Items - d.Items, c.Bytes - d.Bytes} }
func (c Credit) max(d Credit) Credit   { return Credit{max(c.Items, d.Items), max(c.Bytes, d.Bytes)} }

func (c Credit) times(factor float64) Credit {
	return Credit{int(factor * float64(c.Items)), int(factor * float64(c.Bytes))}
}

// memory is what the items that fill this room hold.
func (c Credit) memory() int { return c.Bytes + itemOverhead*c.Items }

// oneItem is the room that an item of size bytes takes.
func oneItem(size int) Credit { return Credit{1, size} }

// limits is what both ends of a stream take for granted.
type limits struct {
	first Credit // the room at the start
	own   int    // the memory that unread items may hold without growth or overdraft
}

var (
	remoteLimits = limits{first: FirstWindow, own: 8 << 10}
	localLimits  = limits{first: Credit{FirstWindow.Items, 16 << 20}, own: 64 << 10}
)

// overdraft returns the memory of the items in flight, once a sender is left with
// room, that is neither the stream's own nor paid for by the growth of its window.
func (l limits) overdraft(room Credit) int { return l.first.minus(room).memory() - l.own }

const (
	// usualWindow is the size that a window reaches by use alone.
	usualWindow = 2 << 20
	// nearby is the round trip below which usualWindow is enough for any link.
	nearby = 2 * time.Millisecond
	// leastGrant spares a blocked sender of small items a round trip for each few.
	leastGrant = 16 << 10
)

// window decides when a receiver gives credit, and how much. It is pure.
//
// It starts small, so a stream that nobody reads holds little, and doubles as it is
// used, up to usualWindow. Beyond that it follows the link, as TCP's receive window
// does: it is twice what the link delivers in a round trip.
type window struct {
	limits
	size  Credit
	used  Credit // taken, and not yet credited
	usual int    // the bytes that use has earned
	link  Credit // what the link needs

	round     round
	roundTrip time.Duration // the shortest round so far
}

// round lasts from a credit until an item is taken that the sender had no room for
// without it. That takes a round trip, or longer if the window is larger than needed.
type round struct {
	began   time.Time // zero between rounds
	room    Credit    // what is left of the sender's room before the credit
	taken   Credit
	starved bool // the reader has had to wait
	over    bool
}

// supply is the state of the pool that a window grows from, in bytes.
type supply struct{ size, free, held int }

func newWindow(l limits) window {
	return window{limits: l, size: l.first, usual: l.first.Bytes, roundTrip: math.MaxInt64}
}

// growth is the memory that the window has beyond its first size.
func (w *window) growth() int { return w.size.minus(w.first).memory() }

// take notes an item that the program has taken, and reports whether credit is due.
func (w *window) take(size int) (due bool) {
	item := oneItem(size)
	w.used = w.used.plus(item)
	if r := &w.round; !r.began.IsZero() {
		r.over = !r.room.any()
		r.room, r.taken = r.room.minus(item), r.taken.plus(item)
	}
	return w.round.over || w.used.Items >= w.size.Items/4 || w.used.Bytes >= min(w.size.Bytes, usualWindow)/2
}

// starve notes that the program waits for an item, and reports whether credit is due.
// What is not credited counts against a pool or a budget.
func (w *window) starve() (due bool) {
	w.round.starved = true
	return w.used.memory() >= w.own/2
}

// credit returns the room of the items taken, with the window's growth or shrinkage.
func (w *window) credit(now time.Time, pool supply) Credit {
	if w.round.over {
		w.measure(now)
	}
	room := w.size.minus(w.used)
	if w.round.began.IsZero() && pool.size > 0 && w.roundTrip >= nearby {
		w.round = round{began: now, room: room}
	}
	if pool.free >= pool.size/2 { // the other half is for streams that have shown a need
		w.usual = max(w.usual, min(w.usual+w.used.Bytes, usualWindow))
	}
	w.size, w.used = w.goal(pool).max(room), Credit{} // credit cannot be taken back
	return w.size.minus(room)
}

// measure ends a round.
func (w *window) measure(now time.Time) {
	r := w.round
	w.round = round{}
	took := now.Sub(r.began)
	w.roundTrip = min(w.roundTrip, took)
	if w.roundTrip < nearby {
		w.link = Credit{}
		return
	}
	if !r.starved { // the link is not what holds the stream back
		return
	}
	gain := 2.0
	if took <= w.roundTrip+w.roundTrip/4 { // nothing queues on the way, so the link has more to give
		gain = 4
	}
	w.link = r.taken.times(gain * float64(w.roundTrip) / float64(took))
}

// goal returns the size that the window should have. It takes no more from the pool
// than it leaves there.
func (w *window) goal(pool supply) Credit {
	growth := w.link.max(Credit{w.first.Items, w.usual}).minus(w.first)
	if share := (pool.free + pool.held) / 2; growth.memory() > share {
		growth = growth.times(float64(share) / float64(growth.memory()))
	}
	return w.first.plus(growth)
}

// grant returns the credit that lets a blocked sender send size bytes without an
// overdraft, whatever the pool has. It is for a program that waits on an empty queue.
// Later credit brings the window back to its goal.
func (w *window) grant(size int) Credit {
	room := w.size.minus(w.used)
	lacking := w.overdraft(w.size.minus(oneItem(max(size, leastGrant))))
	w.size.Bytes += max(lacking, 0)
	w.used = Credit{}
	return w.size.minus(room)
}
