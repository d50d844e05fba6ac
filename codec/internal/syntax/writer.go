package syntax

import (
	"fmt"
	"time"
)

// A Writer appends the tokens of one format. A method that can fail refuses what the
// format would alter.
type Writer interface {
	Null(buf []byte) []byte
	Bool(buf []byte, b bool) []byte
	Int(buf []byte, n int64) []byte
	Uint(buf []byte, n uint64) []byte
	Float(buf []byte, f float64, bits int) ([]byte, error)
	Text(buf []byte, text string) ([]byte, error)
	Bytes(buf, data []byte) []byte
	Time(buf []byte, t time.Time) ([]byte, error)
	// Raw appends one value that is encoded already.
	Raw(buf, value []byte) ([]byte, error)

	// Begin starts a List of n elements or a Map of n entries, and End ends it.
	// Comma goes between two of them, and Colon between a key and its value.
	Begin(buf []byte, kind Kind, n int) []byte
	Comma(buf []byte) []byte
	Colon(buf []byte) []byte
	End(buf []byte, kind Kind) []byte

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

// appendRFC3339 refuses the offsets that RFC 3339 would round, moving the instant.
func appendRFC3339(buf []byte, t time.Time) ([]byte, error) {
	if _, offset := t.Zone(); offset%60 != 0 {
		return buf, fmt.Errorf("the zone offset of %v is not in whole minutes; send it in UTC", t)
	}
	return t.AppendText(buf)
}
