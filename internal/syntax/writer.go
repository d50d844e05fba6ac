package syntax

import (
	"math/big"
	"time"
)

// A Writer appends the tokens of one format. A method that can fail refuses what the
// format would alter.
type Writer interface {
	Null(buf []byte) []byte
	Bool(buf []byte, b bool) []byte
	Int(buf []byte, n int64) []byte
	Uint(buf []byte, n uint64) []byte
	BigInt(buf []byte, n *big.Int) []byte
	Float(buf []byte, f float64, bits int) ([]byte, error)
	Text(buf []byte, text string) ([]byte, error)
	Bytes(buf, data []byte) []byte
	Time(buf []byte, t time.Time) ([]byte, error)
	// Raw appends one value that is encoded already.
	Raw(buf, value []byte) ([]byte, error)

	// Begin starts a List of n elements or a Map of n entries. The Format has the
	// punctuation that follows.
	Begin(buf []byte, kind Kind, n int) []byte

	// IsNull reports whether an encoded value reads as null.
	IsNull(value []byte) bool
}

// Writer returns the format's Writer.
func (f Format) Writer() Writer {
	if f == JSON {
		return jsonWriter{}
	}
	return cborWriter{}
}

// Comma goes between two elements or entries.
func (f Format) Comma(buf []byte) []byte { return f.punctuate(buf, ',') }

// Colon goes between a key and its value.
func (f Format) Colon(buf []byte) []byte { return f.punctuate(buf, ':') }

// End ends a List or a Map.
func (f Format) End(buf []byte, kind Kind) []byte {
	if kind == Map {
		return f.punctuate(buf, '}')
	}
	return f.punctuate(buf, ']')
}

// punctuate adds nothing in CBOR, whose heads have lengths.
func (f Format) punctuate(buf []byte, mark byte) []byte {
	if f == JSON {
		return append(buf, mark)
	}
	return buf
}
