// Package marshal encodes and decodes Go values by a [shape.Plan]. One walk serves
// CBOR and JSON, and it refuses whatever would not arrive equal.
package marshal

import (
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/codec/internal/shape"
	"github.com/stagecoach/stagecoach/internal/syntax"
)

// Append adds the encoding of v to buf. JSON's maps are always sorted.
func Append(buf []byte, plan *shape.Plan, v reflect.Value, sorted bool) ([]byte, error) {
	if cap(buf) == 0 { // from nothing, append would allocate at 8 bytes, 16, 32 and so on
		buf = make([]byte, 0, min(2*plan.Root.Type.Size(), 512))
	}
	e := encoder{out: plan.Format.Writer(), format: plan.Format, sorted: sorted || plan.Format == syntax.JSON}
	return e.value(buf, plan.Root, v)
}

type encoder struct {
	out    syntax.Writer
	format syntax.Format
	sorted bool
	depth  int
	// trusting skips readBack, for a value that has just been read.
	trusting bool
}

// maxDepth is how deep a value may go, in structs, slices, maps and cases of sums.
const maxDepth = 1000

var errTooDeep = fmt.Errorf("the value is cyclic or nested more than %d levels deep", maxDepth)

func (e *encoder) value(buf []byte, s *shape.Shape, v reflect.Value) ([]byte, error) {
	switch s.Kind {
	case shape.Bool:
		return e.out.Bool(buf, v.Bool()), nil
	case shape.Int:
		return e.out.Int(buf, v.Int()), nil
	case shape.Uint:
		return e.out.Uint(buf, v.Uint()), nil
	case shape.Float:
		return e.out.Float(buf, v.Float(), s.Type.Bits())
	case shape.String:
		return e.out.Text(buf, v.String())
	case shape.ByteArray:
		return e.out.Bytes(buf, reflect.ValueOf(shape.AddressOf(v)).Elem().Bytes()), nil
	case shape.Time:
		t, _ := reflect.TypeAssert[time.Time](v)
		if t.IsZero() && e.format == syntax.CBOR {
			return e.out.Null(buf), nil
		}
		return e.out.Time(buf, t)
	case shape.BigInt:
		return e.out.BigInt(buf, shape.AddressOf(v).(*big.Int)), nil
	case shape.Number:
		return e.number(buf, v.String())
	case shape.Quoted:
		return e.quoted(buf, s, v)
	case shape.Marshaler, shape.BinaryMarshaler, shape.TextMarshaler:
		return e.byMethod(buf, s, v)
	case shape.Array, shape.Struct, shape.Tuple:
		return e.nested(buf, s, v)
	}
	switch {
	case v.IsNil():
		return e.out.Null(buf), nil
	case s.Kind == shape.Bytes:
		return e.out.Bytes(buf, v.Bytes()), nil
	case s.Kind == shape.Pointer:
		return e.notNull(buf, s.Elem, v.Elem())
	case s.Kind == shape.Any:
		return e.anyValue(buf, s, v.Elem())
	}
	return e.nested(buf, s, v)
}

func (e *encoder) nested(buf []byte, s *shape.Shape, v reflect.Value) (_ []byte, err error) {
	if e.depth == maxDepth {
		return buf, errTooDeep
	}
	e.depth++
	switch s.Kind {
	case shape.Struct, shape.Tuple:
		buf, err = e.fields(buf, s, v)
	case shape.Map:
		buf, err = e.entries(buf, s, v)
	case shape.Sum:
		buf, err = e.sum(buf, s, v.Elem())
	default:
		buf, err = e.elements(buf, s, v)
	}
	e.depth--
	return buf, err
}

// notNull writes what a pointer or an any holds. Null already means that it holds nothing.
func (e *encoder) notNull(buf []byte, s *shape.Shape, v reflect.Value) ([]byte, error) {
	if s.Kind == shape.Time { // the zero time is spelled out here
		t, _ := reflect.TypeAssert[time.Time](v)
		return e.out.Time(buf, t)
	}
	start := len(buf)
	buf, err := e.value(buf, s, v)
	if err == nil && e.out.IsNull(buf[start:]) {
		err = fmt.Errorf("a pointer to a null %v would arrive as nil; send nil, or give it a value", s.Type)
	}
	return buf, err
}

func (e *encoder) elements(buf []byte, s *shape.Shape, v reflect.Value) (_ []byte, err error) {
	n := v.Len()
	buf = e.out.Begin(buf, syntax.List, n)
	start := len(buf)
	for i := range n {
		if i > 0 {
			buf = e.format.Comma(makeRoom(buf, start, i, n))
		}
		buf, err = e.value(buf, s.Elem, v.Index(i))
		if err != nil {
			return buf, atIndex(err, i)
		}
	}
	return e.format.End(buf, syntax.List), nil
}

// makeRoom grows buf for the rest of n items, by the size of those that are done and
// lie after start. Left to append, a large body would be copied some five times over.
func makeRoom(buf []byte, start, done, n int) []byte {
	const fewest, mostTimes = 16, 4
	if done < fewest || done&(done-1) != 0 {
		return buf
	}
	each := (len(buf)-start)/done + 1
	if cap(buf)-len(buf) >= each*min(done, n-done) {
		return buf
	}
	return slices.Grow(buf, each*min(mostTimes*done, n-done))
}

// number writes an empty json.Number as null. As 0, it would arrive as "0".
func (e *encoder) number(buf []byte, text string) ([]byte, error) {
	if text == "" {
		return e.out.Null(buf), nil
	}
	if !isNumber([]byte(text)) {
		return buf, fmt.Errorf("the json.Number %.40q is no number", text)
	}
	return append(buf, text...), nil
}

func (e *encoder) quoted(buf []byte, s *shape.Shape, v reflect.Value) ([]byte, error) {
	start := len(buf)
	buf, err := e.value(buf, s.Elem, v)
	if err != nil || e.out.IsNull(buf[start:]) {
		return buf, err
	}
	return e.out.Text(buf[:start], string(buf[start:]))
}
