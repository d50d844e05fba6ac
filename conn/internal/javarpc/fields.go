// Package javarpc holds what the wire formats of Hadoop and HBase have in common:
// protobuf headers, frames, call ids and Java exceptions.
package javarpc

import (
	"encoding/binary"
	"errors"

	"github.com/stagecoach/stagecoach/codec"
)

var errMalformed = errors.New("a header is not a protobuf message")

// Fields reads a protobuf message, a field at a time, without allocating.
type Fields struct {
	Num   uint64
	Int   uint64 // of a varint field, else 0
	Bytes []byte // of a delimited field, else nil
	Err   error

	rest []byte
	cut  bool // the end of the message is missing, and that is no error
}

// Read returns the fields of a message.
func Read(message []byte) Fields { return Fields{rest: message} }

// Next moves to the next field. When it returns false, look at Err.
func (f *Fields) Next() bool {
	if len(f.rest) == 0 {
		return false
	}
	tag, n := binary.Uvarint(f.rest)
	if n <= 0 || tag>>3 == 0 {
		return f.fail()
	}
	f.Num, f.Int, f.Bytes, f.rest = tag>>3, 0, nil, f.rest[n:]
	switch tag & 7 {
	case 0:
		f.Int, n = binary.Uvarint(f.rest)
	case 1:
		n = 8
	case 2:
		var err error
		f.Bytes, f.rest, err = Delimited(f.rest)
		return err == nil || f.cut || f.fail()
	case 5:
		n = 4
	default:
		n = 0
	}
	if n <= 0 || n > len(f.rest) {
		return f.fail()
	}
	f.rest = f.rest[n:]
	return true
}

func (f *Fields) fail() bool {
	f.rest = nil
	if !f.cut {
		f.Err = errMalformed
	}
	return false
}

// Nested returns the fields of the current field.
func (f *Fields) Nested() Fields { return Fields{rest: f.Bytes, cut: f.cut} }

// Find returns the first field of that number, or an empty one.
func (f Fields) Find(num uint64) Fields {
	for f.Next() {
		if f.Num == num {
			return f
		}
	}
	return Fields{}
}

// Signed returns the current field as a sint32.
func (f *Fields) Signed() int32 { return int32(uint32(f.Int)>>1) ^ -int32(f.Int&1) }

// Delimited splits a message that starts with its length from what follows it.
// With codec.ErrShort it returns as much of the message as there is.
func Delimited(data []byte) (message, rest []byte, err error) {
	size, n := binary.Uvarint(data)
	switch {
	case n < 0:
		return nil, nil, errMalformed
	case n == 0:
		return nil, nil, codec.ErrShort
	case size > uint64(len(data)-n):
		return data[n:], nil, codec.ErrShort
	}
	return data[n : n+int(size)], data[n+int(size):], nil
}

// ReplyHeader splits off the header of a reply of size bytes. A long stack trace
// can take it past codec.MaxHeader; then its fields are those that fit.
func ReplyHeader(data []byte, size int) (header Fields, rest []byte, err error) {
	header.rest, rest, err = Delimited(data)
	if errors.Is(err, codec.ErrShort) && len(data) == codec.MaxHeader && size > len(data) {
		header.cut, err = true, nil
	}
	return header, rest, err
}

// BodyPrefix returns the size of the length that stands before a message, which
// must take up the left bytes of its frame.
func BodyPrefix(data []byte, left int) (int, error) {
	size, n := binary.Uvarint(data)
	switch {
	case n == 0:
		return 0, codec.ErrShort
	case n < 0 || size != uint64(left-n):
		return 0, errors.New("a message does not end where its frame does")
	}
	return n, nil
}

// AppendInt adds a varint field.
func AppendInt(buf []byte, num byte, v uint64) []byte {
	return binary.AppendUvarint(append(buf, num<<3), v)
}

// AppendSigned adds a sint32 field.
func AppendSigned(buf []byte, num byte, v int32) []byte {
	return AppendInt(buf, num, uint64(uint32(v<<1^v>>31)))
}

// AppendBytes adds a delimited field.
func AppendBytes[T string | []byte](buf []byte, num byte, v T) []byte {
	return append(binary.AppendUvarint(append(buf, num<<3|2), uint64(len(v))), v...)
}

// Delimit puts the length of buf[start:] before it.
func Delimit(buf []byte, start int) []byte {
	var room [binary.MaxVarintLen64]byte
	length := binary.AppendUvarint(room[:0], uint64(len(buf)-start))
	buf = append(buf, length...)
	copy(buf[start+len(length):], buf[start:])
	copy(buf[start:], length)
	return buf
}
