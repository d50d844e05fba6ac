package jsonbody

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/stagecoach/stagecoach/codec"
)

// format is how an encoder writes a body. Each method appends to out.
type format interface {
	// scalar writes a value from parseScalar.
	scalar(out []byte, v any) ([]byte, error)
	// open begins a list or a map, by its bracket in JSON.
	open(out []byte, bracket byte) []byte
	// separate comes before the element or entry with that index.
	separate(out []byte, index int) []byte
	// endKey follows a key that begins at out[start].
	endKey(out []byte, start int) []byte
	// close ends what was opened at out[start].
	close(out []byte, start, count int) []byte
}

// rawFormat writes a string or bytes as they are, and nothing else.
type rawFormat struct{}

func (rawFormat) scalar(out []byte, v any) ([]byte, error) {
	if text, ok := v.(string); ok {
		return append(out, text...), nil
	}
	data, _ := v.([]byte)
	return data, nil
}

func (rawFormat) open(out []byte, _ byte) []byte    { return out }
func (rawFormat) separate(out []byte, _ int) []byte { return out }
func (rawFormat) endKey(out []byte, _ int) []byte   { return out }
func (rawFormat) close(out []byte, _, _ int) []byte { return out }

// The first byte of a CBOR value has its major type in the top three bits. The rest
// are a small number, or say how many bytes of a larger one follow.
const (
	majorUint byte = iota << 5
	majorNegative
	majorBytes
	majorText
	majorArray
	majorMap
	majorTag
	majorSimple

	oneByte, fourBytes, eightBytes, indefinite = 24, 26, 27, 31

	cborNull, cborBreak = 0xf6, 0xff
)

type cborFormat struct{}

// scalar writes the commonest values itself, several times faster than the codec.
func (cborFormat) scalar(out []byte, v any) ([]byte, error) {
	switch v := v.(type) {
	case nil:
		return append(out, cborNull), nil
	case string:
		return append(appendHead(out, majorText, uint64(len(v))), v...), nil
	case int64:
		if v < 0 {
			return appendHead(out, majorNegative, uint64(^v)), nil
		}
		return appendHead(out, majorUint, uint64(v)), nil
	case float64:
		return binary.BigEndian.AppendUint64(append(out, majorSimple|eightBytes), math.Float64bits(v)), nil
	}
	return codec.CBOR.Append(out, v)
}

func appendHead(out []byte, major byte, n uint64) []byte {
	switch {
	case n < oneByte:
		return append(out, major|byte(n))
	case n <= math.MaxUint8:
		return append(out, major|oneByte, byte(n))
	case n <= math.MaxUint32:
		return binary.BigEndian.AppendUint32(append(out, major|fourBytes), uint32(n))
	}
	return binary.BigEndian.AppendUint64(append(out, major|eightBytes), n)
}

// open leaves room for any count, so that close has nothing to move.
func (cborFormat) open(out []byte, bracket byte) []byte {
	major := majorMap
	if bracket == '[' {
		major = majorArray
	}
	return append(out, major|fourBytes, 0, 0, 0, 0)
}

func (cborFormat) separate(out []byte, _ int) []byte { return out }
func (cborFormat) endKey(out []byte, _ int) []byte   { return out }

func (cborFormat) close(out []byte, start, count int) []byte {
	binary.BigEndian.PutUint32(out[start+1:], uint32(count))
	return out
}

// jsonFormat writes the one spelling of each value that encoding/json reads.
type jsonFormat struct{}

func (jsonFormat) scalar(out []byte, v any) ([]byte, error) {
	switch v := v.(type) {
	case nil:
		return append(out, "null"...), nil
	case string:
		return appendString(out, v), nil
	case []byte:
		return appendBase64(out, v), nil
	case int64:
		return strconv.AppendInt(out, v, 10), nil
	case float32:
		return appendFinite(out, float64(v), 32)
	case float64:
		return appendFinite(out, v, 64)
	case time.Time:
		return appendString(out, v.Format(time.RFC3339Nano)), nil
	}
	return fmt.Append(out, v), nil // a bool or a *big.Int
}

func finite(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }

func appendFinite(out []byte, f float64, bits int) ([]byte, error) {
	if !finite(f) {
		return out, fmt.Errorf("the method's codec is JSON, which cannot carry %v", f)
	}
	if size := math.Abs(f); size != 0 && (size < 1e-6 || size >= 1e21) {
		return strconv.AppendFloat(out, f, 'e', -1, bits), nil
	}
	return strconv.AppendFloat(out, f, 'f', -1, bits), nil
}

func (jsonFormat) open(out []byte, bracket byte) []byte { return append(out, bracket) }

func (jsonFormat) separate(out []byte, index int) []byte {
	if index == 0 {
		return out
	}
	return append(out, ',')
}

func (jsonFormat) endKey(out []byte, start int) []byte {
	if out[start] != '"' { // an integer
		out = append(slices.Insert(out, start, '"'), '"')
	}
	return append(out, ':')
}

func (jsonFormat) close(out []byte, start, _ int) []byte {
	if out[start] == '[' {
		return append(out, ']')
	}
	return append(out, '}')
}
