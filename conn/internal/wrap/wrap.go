// Package wrap is the security layer that a handshake can put over a socket. What
// is written travels as signed or encrypted tokens, each in a frame that starts with
// its length. A token may hold many of the connection's own frames, or part of one.
package wrap

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
)

const (
	leastBuffer = 512
	// ordinary is the largest frame that needs no lease. It holds a token of the
	// 64 KiB that SASL peers agree on. Java sends larger ones all the same.
	ordinary = 68 << 10
)

// Codec makes and checks tokens. One goroutine calls Wrap while another calls Unwrap.
type Codec interface {
	// Wrap adds plain to dst, as one or more frames with their lengths.
	Wrap(dst, plain []byte) []byte
	// Unwrap returns what a frame holds. The frame comes without its length, and
	// may be overwritten.
	Unwrap(frame []byte) ([]byte, error)
}

// Lease waits until there is room for a token of n bytes, which must be held whole
// to be checked.
type Lease func(n int) (release func(), err error)

// Error is a token that is damaged or too large. Nothing after it can be trusted.
type Error struct{ Cause error }

func (e Error) Error() string { return "a wrap token was refused: " + e.Cause.Error() }
func (e Error) Unwrap() error { return e.Cause }

// Stream is a socket under a Codec. One goroutine may read while another writes.
type Stream struct {
	net.Conn
	codec Codec
	limit int

	// Only the goroutine that reads touches these.
	lease   Lease
	buf     []byte
	raw     []byte // the part of buf that has not been unwrapped
	plain   []byte // unwrapped, and not yet returned
	release func() // of the lease for buf, or nil
	err     error  // ends reading for good
}

// New wraps below, from which buffered has already been read. Frames of over limit
// bytes are refused, and so are all large ones until SetLease is called.
func New(below net.Conn, buffered []byte, c Codec, limit int) *Stream {
	buf := slices.Clone(buffered)
	return &Stream{Conn: below, codec: c, limit: limit, buf: buf, raw: buf}
}

// SetLease says where later reads get room for large tokens.
func (s *Stream) SetLease(l Lease) { s.lease = l }

// Write wraps p, and sends it in one write.
func (s *Stream) Write(p []byte) (int, error) {
	const overhead = 128
	wrapped := s.codec.Wrap(make([]byte, 0, len(p)+len(p)/256+overhead), p)
	if _, err := s.Conn.Write(wrapped); err != nil {
		return 0, err
	}
	return len(p), nil
}

// CloseWrite closes the sending half of the socket.
func (s *Stream) CloseWrite() error {
	if half, ok := s.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// Read returns only bytes that have been checked. It reads the socket at most once,
// and returns 0 and no error if that did not complete a token, so that the caller
// can see a large one progress. It may be called again after a read deadline.
func (s *Stream) Read(p []byte) (int, error) {
	n := s.drain(p)
	if n > 0 {
		return n, nil
	}
	if s.err != nil {
		return 0, s.err
	}
	err := s.fill(len(p))
	n = s.drain(p)
	switch {
	case n > 0 || s.err != nil: // the next call returns that error
		return n, nil
	case errors.Is(err, io.EOF) && len(s.raw) > 0:
		return 0, fmt.Errorf("the connection ended inside a wrap token: %w", io.ErrUnexpectedEOF)
	}
	return 0, err
}

// Pending returns how many bytes have arrived that Read has not returned.
func (s *Stream) Pending() int { return len(s.raw) + len(s.plain) }

// drain fills p from the tokens that have arrived whole.
func (s *Stream) drain(p []byte) (n int) {
	for n < len(p) && (len(s.plain) > 0 || s.unwrapNext()) {
		copied := copy(p[n:], s.plain)
		s.plain = s.plain[copied:]
		n += copied
	}
	if s.Pending() == 0 && s.release != nil {
		s.release()
		s.buf, s.raw, s.plain, s.release = nil, nil, nil, nil
	}
	return n
}

// unwrapNext moves one token from raw to plain, if a whole one is there.
func (s *Stream) unwrapNext() bool {
	if s.err != nil || len(s.raw) < 4 {
		return false
	}
	if size := binary.BigEndian.Uint32(s.raw); uint64(size) > uint64(s.limit) {
		s.err = Error{fmt.Errorf("it has %d bytes, over the limit of %d; raise MaxFrame if the peer sends messages that large", size, s.limit)}
		return false
	}
	end := s.nextSize()
	if len(s.raw) < end {
		return false
	}
	plain, err := s.codec.Unwrap(s.raw[4:end])
	if err != nil {
		s.err = Error{err}
		return false
	}
	s.plain, s.raw = plain, s.raw[end:]
	return true
}

// nextSize returns the size of the frame that has begun, or 0 if that is not known.
func (s *Stream) nextSize() int {
	if len(s.raw) < 4 {
		return 0
	}
	return 4 + int(binary.BigEndian.Uint32(s.raw))
}

// fill reads the socket once. The buffer follows the size of the caller's, so that
// an idle connection holds little.
func (s *Stream) fill(wanted int) error {
	size := max(s.nextSize(), min(wanted, ordinary), leastBuffer)
	switch {
	case size <= ordinary || s.release != nil:
	case s.lease == nil:
		s.err = Error{fmt.Errorf("it has %d bytes, and the handshake has not ended", size)}
	default:
		s.release, s.err = s.lease(size)
	}
	if s.err != nil {
		return s.err
	}
	if len(s.buf) < size || len(s.buf) > 4*size {
		s.buf = make([]byte, size)
	}
	held := len(s.raw)
	if held > 0 && &s.raw[0] != &s.buf[0] {
		copy(s.buf, s.raw)
	}
	n, err := s.Conn.Read(s.buf[held:])
	s.raw, s.plain = s.buf[:held+n], nil
	return err
}
