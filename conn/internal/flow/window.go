package flow

import (
	"container/list"
	"time"
)

// SmallRequest is the size up to which a request counts only as one call, and not as bytes.
const SmallRequest = 4 << 10

// Limits is how much a server lets a client have in flight in one window.
type Limits struct{ Calls, Bytes int }

// DefaultLimits holds where a server states none.
var DefaultLimits = Limits{Calls: 8192, Bytes: 32 << 20}

// Window is what a client has in flight to one lane of one service, and what waits
// for room there. So a slow service holds up no other. The zero value is empty.
type Window[T any] struct {
	calls, bytes int
	// A small request may pass a large one that waits for bytes. That breaks no
	// order, since the caller of the large one is still waiting.
	small, large list.List
	arrivals     uint64

	// A refusal costs the whole transfer, so callers who each tried on their own would
	// leave the server no time for the calls that it has admitted. After one, no large
	// request goes for a pause, and then one, two, four and so on, with each pause.
	refusedSize int
	refusedAt   time.Time
	pause       time.Duration
}

// Waiting is a request's place in a Window.
type Waiting[T any] struct {
	Request T
	size    int
	arrival uint64
	element *list.Element
}

// InFlight returns how many requests occupy the window.
func (w *Window[T]) InFlight() int { return w.calls }

// Len returns how many requests wait.
func (w *Window[T]) Len() int { return w.small.Len() + w.large.Len() }

// Wait queues a request with a body of size bytes.
func (w *Window[T]) Wait(request T, size int) *Waiting[T] {
	w.arrivals++
	place := &Waiting[T]{Request: request, size: size, arrival: w.arrivals}
	if size > SmallRequest {
		place.element = w.large.PushBack(place)
	} else {
		place.element = w.small.PushBack(place)
	}
	return place
}

// WaitFirst queues a request ahead of all others, and lets none pass it.
func (w *Window[T]) WaitFirst(request T, size int) *Waiting[T] {
	place := &Waiting[T]{Request: request, size: size}
	place.element = w.small.PushFront(place)
	return place
}

// Remove takes a request out of the queue.
func (w *Window[T]) Remove(place *Waiting[T]) {
	w.small.Remove(place.element) // each list ignores the other's elements
	w.large.Remove(place.element)
}

// Fits reports whether a request of size bytes may go now.
func (w *Window[T]) Fits(size int, limits Limits, now time.Time) bool {
	switch {
	case w.calls >= limits.Calls:
		return false
	case size <= SmallRequest:
		return true
	}
	room := w.room(limits.Bytes, now)
	return room > 0 && (w.bytes == 0 || w.bytes+size <= room)
}

// room returns how many bytes of large requests may be in flight now.
func (w *Window[T]) room(limit int, now time.Time) int {
	if w.refusedSize == 0 {
		return limit
	}
	pauses := min(now.Sub(w.refusedAt)/w.pause, 30)
	if pauses == 0 {
		return 0
	}
	return int(min(int64(w.refusedSize)<<(pauses-1), int64(limit)))
}

// Next returns the oldest waiting request whose size passes fits, or nil.
func (w *Window[T]) Next(fits func(size int) bool) (next *Waiting[T]) {
	for _, queue := range [...]*list.List{&w.small, &w.large} {
		if queue.Len() == 0 {
			continue
		}
		first := queue.Front().Value.(*Waiting[T])
		if !fits(first.size) {
			break
		}
		if next == nil || first.arrival < next.arrival {
			next = first
		}
	}
	return next
}

// All yields the waiting requests, small ones first. The current one may be removed.
func (w *Window[T]) All(yield func(T) bool) {
	for _, queue := range [...]*list.List{&w.small, &w.large} {
		for e := queue.Front(); e != nil; {
			request := e.Value.(*Waiting[T]).Request
			e = e.Next()
			if !yield(request) {
				return
			}
		}
	}
}

// Occupy counts a request that has gone out.
func (w *Window[T]) Occupy(size int) { w.count(1, size) }

// Vacate undoes Occupy.
func (w *Window[T]) Vacate(size int) { w.count(-1, size) }

func (w *Window[T]) count(n, size int) {
	w.calls += n
	if size > SmallRequest {
		w.bytes += n * size
	}
}

// Refused holds back large requests after a server had no room for one of size bytes.
func (w *Window[T]) Refused(size int, pause time.Duration, now time.Time) {
	w.refusedSize, w.pause, w.refusedAt = size, max(pause, 1), now
}

// Widens returns how long it is until a refusal holds back less, or 0 if none does.
func (w *Window[T]) Widens(limits Limits, now time.Time) time.Duration {
	if w.room(limits.Bytes, now) == limits.Bytes {
		return 0
	}
	return w.pause - now.Sub(w.refusedAt)%w.pause
}
