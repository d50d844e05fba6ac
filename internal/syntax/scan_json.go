package syntax

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// ValidateJSON returns an error unless data is exactly one JSON value.
func ValidateJSON(data []byte) error {
	if !json.Valid(data) {
		err := json.Unmarshal(data, new(json.RawMessage)) // it names the fault
		if fault, ok := errors.AsType[*json.SyntaxError](err); ok {
			return fmt.Errorf("not JSON, near byte %d: %w", fault.Offset, err)
		}
		return err
	}
	if !utf8.Valid(data) {
		return errors.New("it is not UTF-8")
	}
	return nil
}

func isSeparator(b byte) bool { return b <= ' ' || b == ',' || b == ':' }

func (s *Scanner) skipSeparators() {
	for s.pos < len(s.data) && isSeparator(s.data[s.pos]) {
		s.pos++
	}
}

func (s *Scanner) nextJSON() Token {
	s.skipSeparators()
	s.start = s.pos
	if s.pos == len(s.data) {
		return s.fail(io.ErrUnexpectedEOF)
	}
	first := s.data[s.pos]
	s.pos++
	switch first {
	case '"':
		return s.quoted()
	case '[':
		return s.enter(Token{Kind: List, Indirect: true})
	case '{':
		return s.enter(Token{Kind: Map, Indirect: true})
	}
	for s.pos < len(s.data) && !isSeparator(s.data[s.pos]) && !JSON.isEnd(s.data[s.pos]) {
		s.pos++
	}
	switch first {
	case 'n':
		return Token{Kind: Null}
	case 'f':
		return Token{Kind: Bool}
	case 't':
		return Token{Kind: Bool, N: 1}
	}
	return number(s.data[s.start:s.pos])
}

// quoted reads a string after its opening quote.
func (s *Scanner) quoted() Token {
	t := Token{Kind: Text}
	for i := s.pos; i < len(s.data); i++ {
		switch s.data[i] {
		case '"':
			t.N = uint64(i - s.pos)
			s.pos = i + 1
			return t
		case '\\':
			t.Indirect = true
			i++
		}
	}
	return s.fail(io.ErrUnexpectedEOF)
}

// number gives an integer of up to 19 digits the token that it has in CBOR.
func number(text []byte) Token {
	digits, negative := bytes.CutPrefix(text, []byte("-"))
	var n uint64
	for i, digit := range digits {
		if digit < '0' || digit > '9' || i == 19 {
			return Token{Kind: Number}
		}
		n = 10*n + uint64(digit-'0')
	}
	switch {
	case !negative:
		return Token{Kind: Uint, N: n}
	case n > 0:
		return Token{Kind: Negative, N: n - 1}
	}
	return Token{Kind: Number} // a float keeps the sign of -0
}

var errEscape = errors.New("a string has a malformed escape")

// unescape appends the text of a string. Unlike encoding/json, it refuses half of a
// surrogate pair, and does not replace it.
func unescape(buf, rest []byte) ([]byte, error) {
	const escapes, characters = `"\/bfnrt`, "\"\\/\b\f\n\r\t"
	for {
		i := bytes.IndexByte(rest, '\\')
		if i < 0 {
			return append(buf, rest...), nil
		}
		buf, rest = append(buf, rest[:i]...), rest[i:]
		if short := strings.IndexByte(escapes, rest[1]); short >= 0 {
			buf, rest = append(buf, characters[short]), rest[2:]
			continue
		}
		r, size := codeUnit(rest), len(`\uXXXX`)
		if utf16.IsSurrogate(r) {
			r, size = utf16.DecodeRune(r, codeUnit(rest[size:])), 2*size
			if r == utf8.RuneError {
				return buf, fmt.Errorf("%.6s is half of a surrogate pair, and so no character", rest)
			}
		}
		if r < 0 {
			return buf, errEscape
		}
		buf, rest = utf8.AppendRune(buf, r), rest[size:]
	}
}

// codeUnit returns the value of the \uXXXX that text starts with, or -1.
func codeUnit(text []byte) rune {
	if len(text) < len(`\uXXXX`) || text[0] != '\\' || text[1] != 'u' {
		return -1
	}
	unit, err := strconv.ParseUint(string(text[2:6]), 16, 16)
	if err != nil {
		return -1
	}
	return rune(unit)
}
