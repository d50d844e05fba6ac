package conn

import (
	"io"

	"github.com/stagecoach/stagecoach/codec"
)

const (
	leastRead    = 512
	greatestRead = 2 * codec.MaxHeader
)

// inbuf is a read buffer that grows only as bytes really arrive, and shrinks when
// they stop, so that an idle connection holds little. The reader owns it.
type inbuf struct {
	io.ReadWriter
	buf        []byte
	start, end int
	full       bool // the last read filled buf
	slack      int  // reads in a row that used little of it
}

func (b *inbuf) bytes() []byte { return b.buf[b.start:b.end] }
func (b *inbuf) skip(n int)    { b.start += n }

// fill reads once. It must not be called with greatestRead bytes at hand.
func (b *inbuf) fill() error {
	held, size := b.bytes(), max(len(b.buf), leastRead)
	switch {
	case b.full:
		size = min(4*size, greatestRead)
	case b.slack >= 64 && len(held) < size/4:
		size, b.slack = max(size/4, leastRead), 0
	}
	if size != len(b.buf) {
		b.buf = make([]byte, size)
	}
	b.start, b.end = 0, copy(b.buf, held)

	n, err := b.ReadWriter.Read(b.buf[b.end:])
	b.end += n
	if b.slack++; b.end > size/8 {
		b.slack = 0
	}
	if b.full = b.end == size; n > 0 {
		return nil
	}
	return err
}

// Read takes what is buffered first. A large read goes straight to the socket.
func (b *inbuf) Read(p []byte) (int, error) {
	if b.start == b.end {
		if len(p) >= leastRead {
			return b.ReadWriter.Read(p)
		}
		if err := b.fill(); err != nil {
			return 0, err
		}
	}
	n := copy(p, b.bytes())
	b.skip(n)
	return n, nil
}

func (b *inbuf) peek(n int) ([]byte, error) {
	for len(b.bytes()) < n {
		if err := b.fill(); err != nil {
			return nil, err
		}
	}
	return b.bytes()[:n], nil
}
