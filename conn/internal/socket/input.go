package socket

import (
	"io"
	"net"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/wrap"
)

const (
	leastRead    = 512
	greatestRead = 2 * codec.MaxHeader
)

// Input is a read buffer that grows only as bytes really arrive, and shrinks when
// they stop, so that an idle connection holds little. The reader owns it.
type Input struct {
	source     io.Reader
	buf        []byte
	start, end int
	full       bool // the last read filled buf
	slack      int  // reads in a row that used little of it
}

// Reset makes the input yield first, and then what it reads from source.
func (b *Input) Reset(source io.Reader, first []byte) {
	*b = Input{source: source, buf: first, end: len(first)}
}

// Handshake returns c's stream, read through the input, and a function that adds a
// layer to that stream.
func (b *Input) Handshake(c *Conn, maxBody int) (io.ReadWriter, func(wrap.Codec)) {
	b.Reset(c.Stream, nil)
	return handshakeStream{b, &c.Stream}, func(layer wrap.Codec) {
		c.Stream = wrap.New(c.Stream, b.bytes(), layer, maxBody+2*codec.MaxHeader)
		b.Reset(c.Stream, nil)
	}
}

type handshakeStream struct {
	io.Reader
	stream *net.Conn
}

func (h handshakeStream) Write(p []byte) (int, error) { return (*h.stream).Write(p) }

func (b *Input) bytes() []byte { return b.buf[b.start:b.end] }
func (b *Input) skip(n int)    { b.start += n }

// fill reads once. It must not be called with greatestRead bytes at hand.
func (b *Input) fill() error {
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

	n, err := b.source.Read(b.buf[b.end:])
	b.end += n
	b.full = b.end == size
	b.slack = count(b.slack, b.end <= size/8)
	if n > 0 {
		return nil
	}
	return err
}

// Read takes what is buffered first. A large read goes straight to the socket.
func (b *Input) Read(p []byte) (int, error) {
	if b.start == b.end {
		if len(p) >= leastRead {
			return b.source.Read(p)
		}
		if err := b.fill(); err != nil {
			return 0, err
		}
	}
	n := copy(p, b.bytes())
	b.skip(n)
	return n, nil
}

// Peek returns the next n bytes, and leaves them to be read.
func (b *Input) Peek(n int) ([]byte, error) {
	for len(b.bytes()) < n {
		if err := b.fill(); err != nil {
			return nil, err
		}
	}
	return b.bytes()[:n], nil
}
