package fairqueue

// keptRing is the largest ring that keeps its memory when it empties.
const keptRing = 1024

// entry is one waiting item.
type entry[T any] struct {
	item      T
	evictable bool
}

// ring is a queue that can also grow at its front. The zero value is empty.
type ring[T any] struct {
	slots []entry[T] // a power of two of them
	first int
	count int
}

func (r *ring[T]) at(i int) *entry[T] { return &r.slots[(r.first+i)&(len(r.slots)-1)] }

func (r *ring[T]) makeRoom() {
	if r.count < len(r.slots) {
		return
	}
	slots := make([]entry[T], max(2*r.count, 1))
	copied := copy(slots, r.slots[r.first:])
	copy(slots[copied:], r.slots[:r.first])
	r.slots, r.first = slots, 0
}

func (r *ring[T]) pushBack(e entry[T]) {
	r.makeRoom()
	*r.at(r.count) = e
	r.count++
}

func (r *ring[T]) pushFront(e entry[T]) {
	r.makeRoom()
	r.first = (r.first - 1) & (len(r.slots) - 1)
	*r.at(0) = e
	r.count++
}

// remove takes out the ith entry. It is quick near the front.
func (r *ring[T]) remove(i int) entry[T] {
	e := *r.at(i)
	for ; i > 0; i-- {
		*r.at(i) = *r.at(i - 1)
	}
	*r.at(0) = entry[T]{}
	r.first = (r.first + 1) & (len(r.slots) - 1)
	r.count--
	if r.count == 0 && len(r.slots) > keptRing {
		*r = ring[T]{}
	}
	return e
}
