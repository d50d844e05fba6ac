package conn

// Bodies up to smallBody are copied into the write buffer, and kept in the list of
// small buffers; larger ones are written from where they are.
const (
	smallBody     = 8 << 10
	mediumBody    = 128 << 10
	greatestSpare = 4 << 20
)

// buffers is a free list for encoded bodies. Any goroutine may use it.
type buffers struct {
	small, medium, large chan []byte
}

func newBuffers(small int) buffers {
	return buffers{make(chan []byte, small), make(chan []byte, 64), make(chan []byte, 16)}
}

// get returns an empty buffer, or nil for append to allocate, which it does
// without clearing the memory first.
func (b buffers) get(size int) []byte {
	select {
	case buf := <-b.listFor(size):
		if size <= smallBody || cap(buf) <= 4*size { // or the budget would undercount it
			return buf
		}
	default:
	}
	return nil
}

func (b buffers) put(buf []byte) {
	if cap(buf) > 0 && cap(buf) <= greatestSpare {
		offer(b.listFor(cap(buf)), buf[:0])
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
	empty(b.large)
}

// empty takes all that ch holds, and returns how much that was.
func empty[T any](ch chan T) (n int) {
	for poll(ch) {
		n++
	}
	return n
}

// poll takes a value if that needs no wait.
func poll[T any](ch <-chan T) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

// offer sends v if that needs no wait.
func offer[T any](ch chan<- T, v T) bool {
	select {
	case ch <- v:
		return true
	default:
		return false
	}
}
