package syntax

import (
	"errors"
	"io"
	"math"
)

// The low five bits of a head hold its argument, or one of these.
const (
	argument8  = 24
	argument16 = 25
	argument32 = 26
	argument64 = 27
	indefinite = 31
)

// Whole heads of the last major type.
const (
	cborFalse     = 0xf4
	cborTrue      = 0xf5
	cborNull      = 0xf6
	cborUndefined = 0xf7
	cborFloat16   = 0xf9
	cborFloat32   = 0xfa
	cborFloat64   = 0xfb
	cborBreak     = 0xff
)

// The tags that change how their content reads, and that Go has a type for.
const (
	tagTimeText       = 0
	TagTimeSeconds    = 1
	tagBignum         = 2
	tagNegativeBignum = 3
)

// isLabel reports whether a tag's content means the same without the tag.
func isLabel(tag uint64) bool {
	const shareable, uri, uuid, ipv4, ipv6, stringScope, set, address, selfDescribed = 28, 32, 37, 52, 54, 256, 258, 260, 55799
	switch tag {
	case shareable, uri, uuid, ipv4, ipv6, stringScope, set, address, selfDescribed:
		return true
	}
	return false
}

var errMalformed = errors.New("the body is not well-formed CBOR")

// Next reads a token.
func (s *Scanner) Next() Token {
	if s.format == JSON {
		return s.nextJSON()
	}
	s.start = s.pos
	for {
		first := s.pos
		t := s.head()
		switch t.Kind {
		case Bytes, Text:
			if t.Indirect {
				return s.chunks(t)
			}
			return s.content(t)
		case List, Map:
			return s.claim(t)
		case Float:
			return s.floatOrSimple(s.data[first], t.N)
		case Tag:
			if isLabel(t.N) {
				continue
			}
		}
		return t
	}
}

// head reads a major type and its argument.
func (s *Scanner) head() Token {
	if s.pos >= len(s.data) {
		return s.fail(io.ErrUnexpectedEOF)
	}
	first := s.data[s.pos]
	s.pos++
	kind, low := Kind(first>>5), first&31
	switch {
	case low < argument8:
		return Token{Kind: kind, N: uint64(low)}
	case low == indefinite && Bytes <= kind && kind <= Map:
		return Token{Kind: kind, Indirect: true}
	case low > argument64:
		return s.fail(errMalformed)
	}
	end := s.pos + 1<<(low-argument8)
	if end > len(s.data) {
		return s.fail(io.ErrUnexpectedEOF)
	}
	var n uint64
	for _, b := range s.data[s.pos:end] {
		n = n<<8 | uint64(b)
	}
	s.pos = end
	return Token{Kind: kind, N: n}
}

func (s *Scanner) content(t Token) Token {
	if t.N > uint64(len(s.data)-s.pos) {
		return s.fail(io.ErrUnexpectedEOF)
	}
	s.pos += int(t.N)
	return t
}

// chunks reads a string that comes in pieces, up to its end mark.
func (s *Scanner) chunks(t Token) Token {
	start, end := s.pos, string([]byte{cborBreak})
	for !s.At(end) {
		chunk := s.head()
		if chunk.Kind != t.Kind || chunk.Indirect {
			return s.fail(errMalformed)
		}
		s.content(chunk)
	}
	s.Pass(end)
	t.N = uint64(s.pos - start)
	return t
}

// joinChunks takes pieces that chunks has accepted.
func joinChunks(buf, pieces []byte) []byte {
	s := CBOR.Scan(pieces)
	for pieces[s.pos] != cborBreak {
		chunk := s.content(s.head())
		buf = append(buf, pieces[s.pos-int(chunk.N):s.pos]...)
	}
	return buf
}

func (s *Scanner) claim(t Token) Token {
	items := t.N
	if t.Kind == Map {
		items *= 2
	}
	if t.N > uint64(len(s.data)-s.pos) || items > s.claimable {
		return s.fail(io.ErrUnexpectedEOF)
	}
	s.claimable -= items
	return s.enter(t)
}

func (s *Scanner) floatOrSimple(first byte, n uint64) Token {
	switch first {
	case cborFalse, cborTrue:
		return Token{Kind: Bool, N: uint64(first - cborFalse)}
	case cborNull, cborUndefined:
		return Token{Kind: Null}
	case cborFloat16:
		return Token{Kind: Float, N: math.Float64bits(halfFloat(n))}
	case cborFloat32:
		return Token{Kind: Float, N: math.Float64bits(float64(math.Float32frombits(uint32(n))))}
	case cborFloat64:
		return Token{Kind: Float, N: n}
	}
	if first&31 == argument8 && n < 32 {
		return s.fail(errMalformed) // these have a shorter head, or are reserved
	}
	return Token{Kind: Simple, N: n}
}

// halfFloat widens an IEEE 754 binary16.
func halfFloat(bits uint64) float64 {
	sign, exponent, fraction := bits>>15, int(bits>>10&31), bits&1023
	var size float64
	switch exponent {
	case 31: // an infinity, or NaN
		return math.Float64frombits(sign<<63 | 0x7ff<<52 | fraction<<42)
	case 0:
		size = math.Ldexp(float64(fraction), -24)
	default:
		size = math.Ldexp(float64(1024+fraction), exponent-25)
	}
	return math.Float64frombits(sign<<63 | math.Float64bits(size))
}
