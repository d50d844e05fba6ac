package conn

// Bodies up to smallBody are copied into the write buffer, and kept in the list of
// small buffers; larger ones are written from where they are.
const (
	smallBody  = 8 << 10
	mediumBody = 128 << 10
	spareMiB   = 64 // in all large buffers together
)

// buffers is a free list for encoded bodies. Any goroutine may use it.
type buffers struct {
	small, medium, large chan []byte
	mebibytes            tokens // one for each that large holds
}

func newBuffers(small int) buffers {
	return buffers{make(chan []byte, small), make(chan []byte, 64), make(chan []byte, 16), make(chan struct{}, spareMiB)}
}

// get returns an empty buffer, or nil for append to allocate, which it does
// without clearing the memory first.
func (b buffers) get(size int) []byte {
	select {
	case buf := <-b.listFor(size):
		b.mebibytes.give(cap(buf) >> 20)
		if size <= smallBody || cap(buf) <= 4*size { // or the budget would undercount it
			return buf
		}
	default:
	}
	return nil
}

func (b buffers) put(buf []byte) {
	counted := b.mebibytes.take(cap(buf) >> 20)
	if cap(buf) == 0 || counted < cap(buf)>>20 || !offer(b.listFor(cap(buf)), buf[:0]) {
		b.mebibytes.give(counted)
	}
}

func (b buffers) listFor(size int) chan []byte {
	switch {
	case size <= smallBody:
		return b.small
	case size <= mediumBody:
		return b.medium
	}
	return b.large
}

// trim gives the memory back.
func (b buffers) trim() {
	empty(b.small)
	empty(b.medium)
	for range len(b.large) {
		b.get(mediumBody + 1)
	}
}
