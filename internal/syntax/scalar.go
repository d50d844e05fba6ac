package syntax

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
)

// Mismatch returns the error for a token that is not what its reader wants.
func (s *Scanner) Mismatch(want string, got Token) error {
	if s.err != nil {
		return s.err
	}
	return fmt.Errorf("want %s, got %v", want, got)
}

// Int64 returns the value of t, if it is a plain integer that fits.
func (t Token) Int64() (n int64, ok bool) {
	n = int64(t.N)
	if t.Kind == Negative {
		n = ^n
	}
	return n, t.Kind <= Negative && t.N <= math.MaxInt64
}

// IsBignum reports whether t is one of CBOR's tags for an integer of any size.
func (t Token) IsBignum() bool {
	return t.Kind == Tag && (t.N == tagBignum || t.N == tagNegativeBignum)
}

// maxDigits is more than any float64 has. Longer decimals take quadratic time to read.
const maxDigits = 400

// BigInt reads the integer that the latest token, t, begins.
func (s *Scanner) BigInt(t Token) (*big.Int, error) {
	n := new(big.Int)
	switch {
	case t.Kind == Uint || t.Kind == Negative:
		n.SetUint64(t.N)
	case t.IsBignum():
		content := s.Next()
		if content.Kind != Bytes {
			return nil, s.Mismatch("the byte string of a bignum", content)
		}
		n.SetBytes(s.Content(content, nil))
	case t.Kind == Number:
		text := s.Raw(t)
		if !isInteger(text) || len(text) > maxDigits {
			return nil, fmt.Errorf("want an integer, got %.40s", text)
		}
		n.SetString(string(text), 10)
	default:
		return nil, s.Mismatch("an integer", t)
	}
	if t.Kind == Negative || t.Kind == Tag && t.N == tagNegativeBignum {
		n.Not(n)
	}
	return n, nil
}

func isInteger(number []byte) bool { return !bytes.ContainsAny(number, ".eE") }

// Float reads the number that the latest token, t, begins, as the nearest float of
// that many bits. It refuses an integer that would be rounded, and a number that
// would become zero or infinite.
func (s *Scanner) Float(t Token, bits int) (float64, error) {
	if n, ok := t.Int64(); ok && t.N < exactUpTo(bits) {
		return float64(n), nil
	}
	switch t.Kind {
	case Float:
		return narrow(math.Float64frombits(t.N), bits)
	case Number, Uint, Negative, Tag:
		if s.format == JSON {
			return parseFloat(s.Raw(t), bits)
		}
		n, err := s.BigInt(t)
		if err != nil {
			return 0, s.Mismatch("a number", t)
		}
		f, accuracy := n.Float64()
		if accuracy != big.Exact || bits == 32 && float64(float32(f)) != f {
			return 0, errInexact
		}
		return f, nil
	}
	return 0, s.Mismatch("a number", t)
}

// exactUpTo returns the size up to which a float of that many bits holds every integer.
func exactUpTo(bits int) uint64 {
	if bits == 32 {
		return 1 << 24
	}
	return 1 << 53
}

var errInexact = errors.New("a float cannot hold the integer exactly; send it to an integer type, or as a string")

func narrow(f float64, bits int) (float64, error) {
	if bits == 64 {
		return f, nil
	}
	near := float64(float32(f))
	if near != f && (near == 0 || math.IsInf(near, 0)) {
		return 0, fmt.Errorf("%v is out of range for float32", f)
	}
	return near, nil
}

func parseFloat(text []byte, bits int) (float64, error) {
	f, err := strconv.ParseFloat(string(text), bits)
	if err != nil || f == 0 && !spellsZero(text) {
		return 0, fmt.Errorf("%.40s is out of range for float%d", text, bits)
	}
	if math.Abs(f) < float64(exactUpTo(bits)) || !isInteger(text) {
		return f, nil
	}
	// Encoders write a large float with all its digits, or with the fewest that identify it.
	if string(text) != strconv.FormatFloat(f, 'f', 0, bits) && string(text) != strconv.FormatFloat(f, 'f', -1, bits) {
		return 0, errInexact
	}
	return f, nil
}

func spellsZero(number []byte) bool {
	rest := bytes.TrimLeft(number, "-0.")
	return len(rest) == 0 || rest[0] == 'e' || rest[0] == 'E'
}
