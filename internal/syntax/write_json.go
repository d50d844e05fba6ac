package syntax

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"time"
	"unicode/utf8"
)

// jsonWriter gives the bytes that encoding/json does without its escapes for HTML.
// It leaves the rare spellings to that package.
type jsonWriter struct{}

func appendByLibrary(buf []byte, v any) ([]byte, error) {
	out := bytes.NewBuffer(buf)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	if err != nil {
		return buf, err
	}
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), nil
}

func (jsonWriter) Null(buf []byte) []byte           { return append(buf, "null"...) }
func (jsonWriter) IsNull(value []byte) bool         { return string(value) == "null" }
func (jsonWriter) Bool(buf []byte, b bool) []byte   { return strconv.AppendBool(buf, b) }
func (jsonWriter) Int(buf []byte, n int64) []byte   { return strconv.AppendInt(buf, n, 10) }
func (jsonWriter) Uint(buf []byte, n uint64) []byte { return strconv.AppendUint(buf, n, 10) }

func (jsonWriter) BigInt(buf []byte, n *big.Int) []byte { return n.Append(buf, 10) }

func (jsonWriter) Float(buf []byte, f float64, bits int) ([]byte, error) {
	switch size := math.Abs(f); {
	case size == 0 || 1e-5 < size && size < 1e20:
		return strconv.AppendFloat(buf, f, 'f', -1, bits), nil
	case math.IsNaN(f) || math.IsInf(f, 0):
		return buf, fmt.Errorf("JSON cannot carry %v", f)
	case bits == 32:
		return appendByLibrary(buf, float32(f))
	}
	return appendByLibrary(buf, f)
}

var errNotUTF8 = errors.New("a string is not valid UTF-8; use []byte for binary data")

func (jsonWriter) Text(buf []byte, text string) ([]byte, error) {
	if !utf8.ValidString(text) {
		return buf, errNotUTF8
	}
	return AppendJSONString(buf, text), nil
}

// AppendJSONString appends text in quotes. Bytes that are not UTF-8 become U+FFFD.
func AppendJSONString[Text string | []byte](buf []byte, text Text) []byte {
	start := len(buf)
	buf = append(append(buf, '"'), text...)
	if !needsEscapes(buf[start+1:]) {
		return append(buf, '"')
	}
	buf, _ = appendByLibrary(buf[:start], string(text)) // a string always encodes
	return buf
}

func needsEscapes(text []byte) bool {
	var allBits byte
	for _, b := range text {
		if b < ' ' || b == '"' || b == '\\' {
			return true
		}
		allBits |= b
	}
	if allBits < utf8.RuneSelf {
		return false
	}
	return !utf8.Valid(text) || bytes.Contains(text, []byte("\u2028")) || bytes.Contains(text, []byte("\u2029"))
}

func (jsonWriter) Bytes(buf, data []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(buf, '"'), data), '"')
}

func (jsonWriter) Time(buf []byte, t time.Time) ([]byte, error) {
	buf, err := appendRFC3339(append(buf, '"'), t)
	return append(buf, '"'), err
}

func (jsonWriter) Raw(buf, value []byte) ([]byte, error) {
	return append(buf, bytes.TrimSpace(value)...), ValidateJSON(value)
}

func (jsonWriter) Begin(buf []byte, kind Kind, _ int) []byte {
	if kind == Map {
		return append(buf, '{')
	}
	return append(buf, '[')
}
