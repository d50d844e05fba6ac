package socket

import "github.com/stagecoach/stagecoach/internal/chans"

// Bodies up to SmallBody are copied into the write buffer, and kept in the list of
// small buffers; larger ones are written from where they are.
const (
	SmallBody  = 8 << 10
	mediumBody = 128 << 10
	spareMiB   = 64 // in all large buffers together
)

// Buffers is a free list for encoded bodies. Any goroutine may use it.
type Buffers struct {
	small, medium, large chan []byte
	mebibytes            chan struct{} // one token for each that large holds
}

// NewBuffers returns an empty list with room for that many small buffers.
func NewBuffers(small int) Buffers {
	return Buffers{make(chan []byte, small), make(chan []byte, 64), make(chan []byte, 16), make(chan struct{}, spareMiB)}
}

// Get returns an empty buffer, or nil for append to allocate, which it does
// without clearing the memory first.
func (b Buffers) Get(size int) []byte {
	select {
	case buf := <-b.listFor(size):
		b.uncount(cap(buf) >> 20)
		if size <= SmallBody || cap(buf) <= 4*size { // or the budget would undercount it
			return buf
		}
	default:
	}
	return nil
}

// Put keeps a buffer for later, if there is room.
func (b Buffers) Put(buf []byte) {
	if cap(buf) == 0 {
		return
	}
	for counted := range cap(buf) >> 20 {
		if !chans.Offer(b.mebibytes, struct{}{}) {
			b.uncount(counted)
			return
		}
	}
	if !chans.Offer(b.listFor(cap(buf)), buf[:0]) {
		b.uncount(cap(buf) >> 20)
	}
}

func (b Buffers) uncount(mebibytes int) {
	for range mebibytes {
		<-b.mebibytes
	}
}

func (b Buffers) listFor(size int) chan []byte {
	switch {
	case size <= SmallBody:
		return b.small
	case size <= mediumBody:
		return b.medium
	}
	return b.large
}

// Trim gives the memory back.
func (b Buffers) Trim() {
	chans.Drain(b.small)
	chans.Drain(b.medium)
	for range cap(b.large) {
		b.Get(mediumBody + 1)
	}
}
