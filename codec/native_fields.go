package codec

import (
	"encoding/binary"
	"errors"
	"math"
)

// MaxHeader bounds all that a frame holds beside its body.
const MaxHeader = 64 << 10

// ErrShort means that a header goes on past the bytes at hand.
var ErrShort = errors.New("codec: the frame ends inside its header")

var errNumber = errors.New("codec: a number in the header is out of range")

// A header's fields each start with a tag. An odd tag is followed by a number
// and an even one by counted bytes, so a reader can skip those it does not know.
const (
	tagEnd = 0

	tagTimeout    = 1
	tagAttempt    = 3
	tagLane       = 5
	tagCount      = 7
	tagBytes      = 9
	tagRest       = 11
	tagMaxBody    = 13
	tagConnection = 15
	tagOverdraft  = 17

	tagRoute  = 2
	tagKey    = 4
	tagHeader = 6
	tagFault  = 8
	tagClient = 10
	tagToken  = 12
	tagClaim  = 14
)

func appendNumber(buf []byte, tag byte, n uint64) []byte {
	if n == 0 {
		return buf
	}
	return binary.AppendUvarint(append(buf, tag), n)
}

func appendText(buf []byte, tag byte, s string) []byte {
	if s == "" {
		return buf
	}
	return appendCounted(append(buf, tag), s)
}

func appendCounted[S string | []byte](buf []byte, s S) []byte {
	return append(binary.AppendUvarint(buf, uint64(len(s))), s...)
}

// beginGroup starts a field of counted bytes that are made of several values.
func beginGroup(buf []byte, tag byte) (out []byte, start int) {
	return append(buf, tag, 0), len(buf) + 2
}

func endGroup(buf []byte, start int) []byte {
	size := len(buf) - start
	if size < 0x80 {
		buf[start-1] = byte(size)
		return buf
	}
	group := string(buf[start:])
	return appendCounted(buf[:start-1], group)
}

// cursor reads values in turn. After an error it yields zeros.
type cursor struct {
	rest []byte
	err  error
}

func (c *cursor) fail(err error) {
	c.rest = nil
	if c.err == nil {
		c.err = err
	}
}

func (c *cursor) byte() byte {
	if len(c.rest) == 0 {
		c.fail(ErrShort)
		return 0
	}
	b := c.rest[0]
	c.rest = c.rest[1:]
	return b
}

func (c *cursor) number(limit uint64) uint64 {
	n, size := binary.Uvarint(c.rest)
	switch {
	case size == 0:
		c.fail(ErrShort)
	case size < 0 || n > limit:
		c.fail(errNumber)
	default:
		c.rest = c.rest[size:]
		return n
	}
	return 0
}

func (c *cursor) counted() []byte {
	n := int(c.number(MaxHeader))
	if n > len(c.rest) {
		c.fail(ErrShort)
		return nil
	}
	b := c.rest[:n]
	c.rest = c.rest[n:]
	return b
}

func (c *cursor) text() string { return string(c.counted()) }

func (c *cursor) skip(tag byte) {
	if tag%2 == 1 {
		c.number(math.MaxUint64)
	} else {
		c.counted()
	}
}

// adopt takes over the error of a group's cursor. A group is all there, so
// running out of it is no reason to wait for more.
func (c *cursor) adopt(group cursor) {
	if group.err != nil {
		c.fail(errors.New("codec: a field of the header is malformed"))
	}
}
