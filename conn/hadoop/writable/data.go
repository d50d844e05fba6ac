package writable

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/bits"
	"unicode/utf16"
	"unicode/utf8"
)

// MaxString is the most UTF-16 units that a java.lang.String can have. Java cuts a
// longer one short; here it is an error. Text has no such limit.
const MaxString = 21845

// Output is Java's DataOutput: it appends to Buf, and keeps its first error.
type Output struct {
	Buf []byte
	Err error
}

// Fail records err, unless there is an earlier error.
func (o *Output) Fail(err error) {
	if o.Err == nil {
		o.Err = err
	}
}

// Bool is writeBoolean.
func (o *Output) Bool(v bool) {
	o.Buf = append(o.Buf, 0)
	if v {
		o.Buf[len(o.Buf)-1] = 1
	}
}

// Int8 is writeByte, and so on for the other numbers.
func (o *Output) Int8(v int8)       { o.Buf = append(o.Buf, byte(v)) }
func (o *Output) Int16(v int16)     { o.Buf = binary.BigEndian.AppendUint16(o.Buf, uint16(v)) }
func (o *Output) Int32(v int32)     { o.Buf = binary.BigEndian.AppendUint32(o.Buf, uint32(v)) }
func (o *Output) Int64(v int64)     { o.Buf = binary.BigEndian.AppendUint64(o.Buf, uint64(v)) }
func (o *Output) Float32(v float32) { o.Int32(int32(math.Float32bits(v))) }
func (o *Output) Float64(v float64) { o.Int64(int64(math.Float64bits(v))) }

// Bytes writes b as it is, without a length.
func (o *Output) Bytes(b []byte) { o.Buf = append(o.Buf, b...) }

// VInt is WritableUtils.writeVLong.
func (o *Output) VInt(v int64) {
	if v >= -112 && v <= 127 {
		o.Int8(int8(v))
		return
	}
	marker := -112
	if v < 0 {
		marker, v = -120, ^v
	}
	size := (bits.Len64(uint64(v)) + 7) / 8
	o.Int8(int8(marker - size))
	for i := size - 1; i >= 0; i-- {
		o.Int8(int8(v >> (8 * i)))
	}
}

// Text is Text.writeString.
func (o *Output) Text(s string) {
	o.VInt(int64(len(s)))
	o.Buf = append(o.Buf, s...)
}

// UTF8 is UTF8.writeString, which encodes each UTF-16 unit alone.
func (o *Output) UTF8(s string) {
	if !utf8.ValidString(s) {
		o.Fail(errors.New("a string is not valid UTF-8; use []byte"))
		return
	}
	start, units, copied := len(o.Buf)+2, 0, 0
	o.Int16(0)
	for i, r := range s {
		units += utf16.RuneLen(r)
		if units > MaxString {
			o.Fail(fmt.Errorf("a string of %d bytes is over Java's limit of %d characters; use writable.Text", len(s), MaxString))
			return
		}
		if r > 0xffff {
			high, low := utf16.EncodeRune(r)
			o.Buf = append(o.Buf, s[copied:i]...)
			o.Buf, copied = appendSurrogate(appendSurrogate(o.Buf, high), low), i+4
		}
	}
	o.Buf = append(o.Buf, s[copied:]...)
	binary.BigEndian.PutUint16(o.Buf[start-2:], uint16(len(o.Buf)-start))
}

func appendSurrogate(buf []byte, r rune) []byte {
	return append(buf, 0xed, 0x80|byte(r>>6)&0x3f, 0x80|byte(r)&0x3f)
}

// Input is Java's DataInput: it takes from Buf. After its first error, which is
// io.ErrUnexpectedEOF if Buf runs out, it returns zero values.
type Input struct {
	Buf []byte
	Err error
}

// Fail records err, unless there is an earlier error.
func (in *Input) Fail(err error) {
	in.Buf = nil
	if in.Err == nil {
		in.Err = err
	}
}

// Bytes returns the next n bytes, which are part of Buf.
func (in *Input) Bytes(n int) []byte {
	if n < 0 || n > len(in.Buf) {
		in.Fail(io.ErrUnexpectedEOF)
		return nil
	}
	b := in.Buf[:n:n]
	in.Buf = in.Buf[n:]
	return b
}

func (in *Input) number(size int) (v uint64) {
	for _, b := range in.Bytes(size) {
		v = v<<8 | uint64(b)
	}
	return v
}

// Bool is readBoolean, and so on for the numbers.
func (in *Input) Bool() bool       { return in.number(1) != 0 }
func (in *Input) Int8() int8       { return int8(in.number(1)) }
func (in *Input) Int16() int16     { return int16(in.number(2)) }
func (in *Input) Int32() int32     { return int32(in.number(4)) }
func (in *Input) Int64() int64     { return int64(in.number(8)) }
func (in *Input) Float32() float32 { return math.Float32frombits(uint32(in.number(4))) }
func (in *Input) Float64() float64 { return math.Float64frombits(in.number(8)) }

// Count reads an int that says how many elements follow, each of at least size
// bytes. It fails if that many cannot, so the result is safe to allocate by.
func (in *Input) Count(size int) int {
	n := int(in.Int32())
	if n < 0 || n > len(in.Buf)/max(size, 1) {
		in.Fail(fmt.Errorf("%d elements cannot fit in %d bytes", n, len(in.Buf)))
		return 0
	}
	return n
}

// VInt is WritableUtils.readVLong.
func (in *Input) VInt() int64 {
	switch marker := int(in.Int8()); {
	case marker >= -112:
		return int64(marker)
	case marker >= -120:
		return int64(in.number(-112 - marker))
	default:
		return ^int64(in.number(-120 - marker))
	}
}

// Text is Text.readString.
func (in *Input) Text() string {
	return string(in.Bytes(int(min(max(in.VInt(), -1), math.MaxInt32))))
}

// UTF8 is UTF8.readString.
func (in *Input) UTF8() string {
	b := in.name()
	if utf8.Valid(b) {
		return string(b)
	}
	s := make([]byte, 0, len(b))
	for len(b) > 0 {
		r, size := utf8.DecodeRune(b)
		if r == utf8.RuneError && size == 1 {
			if len(b) >= 6 {
				r, size = utf16.DecodeRune(surrogate(b), surrogate(b[3:])), 6
			}
			if r == utf8.RuneError {
				in.Fail(errors.New("a string is not valid Unicode"))
				return ""
			}
		}
		s, b = utf8.AppendRune(s, r), b[size:]
	}
	return string(s)
}

// name reads a string without decoding it.
func (in *Input) name() []byte { return in.Bytes(int(in.number(2))) }

func surrogate(b []byte) rune {
	if b[0] != 0xed || b[1]&0xc0 != 0x80 || b[2]&0xc0 != 0x80 {
		return 0
	}
	return 0xd000 | rune(b[1]&0x3f)<<6 | rune(b[2]&0x3f)
}
