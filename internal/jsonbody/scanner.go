package jsonbody

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"unicode/utf8"
)

// scanner splits JSON into tokens, many times faster than json.Decoder.Token. The
// library has checked the whole text beforehand, so no step can fail.
type scanner struct{ rest []byte }

// jsonToken is a bracket, a literal, a number or the content of a string.
type jsonToken struct {
	kind byte // its first byte, or '0' for any number
	text string
}

// escapes matches each escape of a string. Its group is half a surrogate pair, alone.
var escapes = regexp.MustCompile(`(?i)\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)`)

// newScanner also refuses what the library would silently read as U+FFFD.
func newScanner(text []byte) (*scanner, error) {
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, errors.New("it is empty; want a JSON value")
	}
	if !json.Valid(text) {
		err := json.Unmarshal(text, new(json.RawMessage))
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			err = fmt.Errorf("not JSON, near byte %d: %w", syntax.Offset, err)
		}
		return nil, err
	}
	if !utf8.Valid(text) {
		return nil, errors.New("it is not UTF-8")
	}
	if bytes.Contains(text, []byte(`\ud`)) || bytes.Contains(text, []byte(`\uD`)) {
		for rest := text; ; {
			at := escapes.FindSubmatchIndex(rest)
			if at == nil {
				break
			}
			if at[2] >= 0 {
				return nil, fmt.Errorf("%s is half of a surrogate pair, and so no character", rest[at[0]:at[1]])
			}
			rest = rest[at[1]:]
		}
	}
	return &scanner{text}, nil
}

func isSeparator(b byte) bool { return b <= ' ' || b == ',' || b == ':' }

// peek returns the kind of the next token.
func (s *scanner) peek() byte {
	for isSeparator(s.rest[0]) {
		s.rest = s.rest[1:]
	}
	if first := s.rest[0]; first != '-' && (first < '0' || first > '9') {
		return first
	}
	return '0'
}

// more reports whether the array or object in hand has another element.
func (s *scanner) more() bool {
	next := s.peek()
	return next != ']' && next != '}'
}

// skip passes over the next token, and returns it as it is written.
func (s *scanner) skip() []byte {
	end := 1
	switch s.peek() {
	case '[', ']', '{', '}':
	case '"':
		for ; s.rest[end] != '"'; end++ {
			if s.rest[end] == '\\' {
				end++
			}
		}
		end++
	default:
		for end < len(s.rest) && !isSeparator(s.rest[end]) && s.rest[end] != ']' && s.rest[end] != '}' {
			end++
		}
	}
	written := s.rest[:end]
	s.rest = s.rest[end:]
	return written
}

func (s *scanner) next() jsonToken {
	kind, written := s.peek(), s.skip()
	switch {
	case kind != '"':
		return jsonToken{kind, string(written)}
	case bytes.IndexByte(written, '\\') < 0:
		return jsonToken{kind, string(written[1 : len(written)-1])}
	}
	var text string
	_ = json.Unmarshal(written, &text) // it is a valid string
	return jsonToken{kind, text}
}

// skipValue passes over the next value, and returns it as it is written.
func (s *scanner) skipValue() []byte {
	s.peek()
	start := s.rest
	for depth := 0; ; {
		switch s.skip()[0] {
		case '[', '{':
			depth++
		case ']', '}':
			depth--
		}
		if depth == 0 {
			return start[:len(start)-len(s.rest)]
		}
	}
}
