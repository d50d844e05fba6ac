// Package syntax reads and writes the tokens of CBOR and JSON. It knows nothing
// of Go's types, so that one walk of a value serves both formats. The codecs use it,
// and so does the conversion between JSON and their bodies.
package syntax

import (
	"errors"
	"fmt"
	"io"
)

// Format is CBOR or JSON.
type Format uint8

const (
	CBOR Format = iota
	JSON
)

func (f Format) String() string { return [...]string{"cbor", "json"}[f] }

// Kind is the kind of a token. The first seven are CBOR's major types, in their order.
type Kind uint8

const (
	Uint     Kind = iota // N is the value
	Negative             // the value is -1 - N
	Bytes                // N is the length in the body
	Text                 // N is the length in the body
	List                 // N elements follow
	Map                  // N keys follow, each with its value
	Tag                  // N is its number; one value follows
	Float                // N holds the bits of a float64
	Number               // a JSON number that is no Uint or Negative
	Bool                 // N is 0 or 1
	Null
	Simple  // one of CBOR's unassigned simple values
	Invalid // the body is malformed, and Err says how
)

// A Token is a scalar, or the head of a list, a map or a tagged value.
type Token struct {
	Kind Kind
	// Indirect marks a list or a map that runs to an end mark, and has no N. It also
	// marks a string that is in chunks or has escapes.
	Indirect bool
	N        uint64
}

func (t Token) String() string {
	if t.Kind == Tag {
		return fmt.Sprintf("a value with CBOR tag %d", t.N)
	}
	return [...]string{
		Uint: "an integer", Negative: "an integer", Bytes: "a byte string", Text: "a string", List: "an array",
		Map: "a map", Float: "a float", Number: "a number", Bool: "a boolean", Null: "null",
		Simple: "a simple value", Invalid: "no value",
	}[t.Kind]
}

// A Scanner reads the tokens of one body. It is safe on any input: after the first
// fault, it gives only Invalid tokens.
type Scanner struct {
	format Format
	data   []byte
	pos    int
	start  int // of the latest token
	depth  int
	// Each element takes at least a byte, so all the lengths that a body claims for its
	// lists and maps add up to less than its own. This is what is left to claim.
	claimable uint64
	err       error
}

// Scan returns a Scanner at the start of data. JSON's punctuation is not checked:
// ValidateJSON does that.
func (f Format) Scan(data []byte) Scanner {
	return Scanner{format: f, data: data, claimable: uint64(len(data))}
}

// Format returns the format that s reads.
func (s *Scanner) Format() Format { return s.format }

// Err returns the first fault.
func (s *Scanner) Err() error { return s.err }

var errTrailing = errors.New("there are more bytes after the value")

// Finish returns the first fault, or an error if a CBOR body goes on.
func (s *Scanner) Finish() error {
	if s.format == CBOR && s.pos < len(s.data) {
		return errTrailing
	}
	return s.err
}

func (s *Scanner) fail(err error) Token {
	if s.err == nil {
		s.err = err
	}
	s.pos = len(s.data)
	return Token{Kind: Invalid}
}

// maxDepth is how deep each format's lists and maps may nest.
var maxDepth = [...]int{CBOR: 2000, JSON: 10_000}

var errTooDeep = errors.New("the body is nested too deeply; CBOR may have 2000 levels, and JSON 10000")

func (s *Scanner) enter(t Token) Token {
	s.depth++
	if s.depth > maxDepth[s.format] {
		return s.fail(errTooDeep)
	}
	return t
}

// More reports whether the list or map t goes on after i elements or entries.
// Its caller reads them all, until More is false.
func (s *Scanner) More(t Token, i int) bool {
	if uint64(i) < t.N {
		return s.err == nil
	}
	return s.moreBeforeEnd(t)
}

func (s *Scanner) moreBeforeEnd(t Token) bool {
	if t.Indirect {
		if s.format == JSON {
			s.skipSeparators()
		}
		if s.pos == len(s.data) {
			s.fail(io.ErrUnexpectedEOF)
			return false
		}
		if !s.format.isEnd(s.data[s.pos]) {
			return true
		}
		s.pos++
	}
	s.depth--
	return false
}

func (f Format) isEnd(b byte) bool {
	if f == JSON {
		return b == ']' || b == '}'
	}
	return b == cborBreak
}

// At reports whether the given bytes come next.
func (s *Scanner) At(encoded string) bool {
	end := s.pos + len(encoded)
	return end <= len(s.data) && string(s.data[s.pos:end]) == encoded
}

// Pass moves past bytes that At has found.
func (s *Scanner) Pass(encoded string) { s.pos += len(encoded) }

// Skip reads the rest of the value that t begins.
func (s *Scanner) Skip(t Token) {
	if List <= t.Kind && t.Kind <= Tag { // so small a function is inlined
		s.skipParts(t)
	}
}

func (s *Scanner) skipParts(t Token) {
	for t.Kind == Tag {
		t = s.Next()
	}
	if t.Kind != List && t.Kind != Map {
		return
	}
	for i := 0; s.More(t, i); i++ {
		if t.Kind == Map {
			s.Skip(s.Next())
		}
		s.Skip(s.Next())
	}
}

// Raw reads the rest of the value that the latest token, t, begins. It returns the
// whole value as the body has it.
func (s *Scanner) Raw(t Token) []byte {
	start := s.start
	s.Skip(t)
	return s.data[start:s.pos:s.pos]
}

// Content returns the content of the latest token, t, which is Text or Bytes. It is
// a part of the body, or else it is put together at the end of scratch.
func (s *Scanner) Content(t Token, scratch []byte) []byte {
	end := s.pos
	if s.format == JSON {
		end-- // the closing quote
	}
	written := s.data[end-int(t.N) : end : end]
	if !t.Indirect {
		return written
	}
	if s.format == CBOR {
		return joinChunks(scratch, written)
	}
	text, err := unescape(scratch, written)
	if err != nil {
		s.fail(err)
	}
	return text
}
