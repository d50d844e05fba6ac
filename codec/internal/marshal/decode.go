package marshal

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math/big"
	"reflect"
	"time"

	"github.com/stagecoach/stagecoach/codec/internal/shape"
	"github.com/stagecoach/stagecoach/internal/syntax"
)

// Decode reads all of data into v, which is a zero value that can be set.
// The result does not alias data. If strict, a field that its struct lacks is an error.
func Decode(data []byte, plan *shape.Plan, v reflect.Value, strict bool) error {
	err := plan.CheckSize(data)
	if err != nil {
		return err
	}
	return decodeWhole(data, plan.Format, plan.Root, v, strict)
}

func decodeWhole(data []byte, format syntax.Format, s *shape.Shape, v reflect.Value, strict bool) error {
	if format == syntax.JSON {
		err := syntax.ValidateJSON(data)
		if err != nil {
			return err
		}
	}
	d := decoder{format.Scan(data), strict}
	err := d.value(s, v, d.Next())
	if err != nil && d.Err() == nil {
		return err
	}
	return d.Finish()
}

// A decoder's methods each take the first token of a value, and read the rest of it.
type decoder struct {
	syntax.Scanner
	strict bool
}

func (d *decoder) value(s *shape.Shape, v reflect.Value, t syntax.Token) error {
	switch s.Kind {
	case shape.Bool:
		if t.Kind != syntax.Bool {
			return d.Mismatch("a boolean", t)
		}
		v.SetBool(t.N == 1)
		return nil
	case shape.Int:
		return d.signed(v, t)
	case shape.Uint:
		return d.unsigned(v, t)
	case shape.Float:
		f, err := d.Float(t, s.Type.Bits())
		v.SetFloat(f)
		return err
	case shape.String:
		text, err := d.text(t)
		v.SetString(text)
		return err
	case shape.ByteArray:
		return d.byteArray(s, v, t)
	case shape.Time:
		into, _ := reflect.TypeAssert[*time.Time](v.Addr())
		return d.Time(t, into)
	case shape.BigInt:
		n, err := d.BigInt(t)
		if err == nil && n.Sign() != 0 {
			*shape.AddressOf(v).(*big.Int) = *n
		}
		return err
	case shape.Number:
		return d.number(v, t)
	case shape.Quoted:
		return d.quoted(s, v, t)
	case shape.Marshaler, shape.BinaryMarshaler, shape.TextMarshaler:
		return d.byMethod(s, v, t)
	case shape.Array:
		return d.array(s, v, t)
	case shape.Struct:
		return d.fields(s, v, t)
	case shape.Tuple:
		return d.tuple(s, v, t)
	}
	if t.Kind == syntax.Null {
		return nil
	}
	switch s.Kind {
	case shape.Bytes:
		return d.bytes(s, v, t)
	case shape.Pointer:
		target := reflect.New(s.Elem.Type)
		v.Set(target)
		return d.value(s.Elem, target.Elem(), t)
	case shape.Slice:
		return d.slice(s, v, t)
	case shape.Map:
		return d.entries(s, v, t)
	case shape.Sum:
		return d.sum(s, v, t)
	default:
		return d.anyValue(s, v, t)
	}
}

func (d *decoder) text(t syntax.Token) (string, error) {
	if t.Kind != syntax.Text {
		return "", d.Mismatch("a string", t)
	}
	return string(d.Content(t, nil)), nil
}

func (d *decoder) signed(v reflect.Value, t syntax.Token) error {
	n, ok := t.Int64()
	if !ok {
		wide, err := d.BigInt(t)
		if err != nil {
			return err
		}
		n, ok = wide.Int64(), wide.IsInt64()
	}
	if !ok || v.OverflowInt(n) {
		return outOfRange(v)
	}
	v.SetInt(n)
	return nil
}

func (d *decoder) unsigned(v reflect.Value, t syntax.Token) error {
	n, ok := t.N, t.Kind == syntax.Uint
	if !ok {
		wide, err := d.BigInt(t)
		if err != nil {
			return err
		}
		n, ok = wide.Uint64(), wide.IsUint64()
	}
	if !ok || v.OverflowUint(n) {
		return outOfRange(v)
	}
	v.SetUint(n)
	return nil
}

func outOfRange(v reflect.Value) error {
	return fmt.Errorf("the integer is out of range for %v", v.Kind())
}

func (d *decoder) number(v reflect.Value, t syntax.Token) error {
	if t.Kind == syntax.Null {
		return nil
	}
	text := d.Raw(t)
	if t.Kind == syntax.Text {
		text = d.Content(t, nil)
	}
	if !isNumber(text) {
		return d.Mismatch("a number", t)
	}
	v.SetString(string(text))
	return nil
}

// isNumber reports whether text is a JSON number, with no space around it.
func isNumber(text []byte) bool {
	in := syntax.JSON.Scan(text)
	t := in.Next()
	isNumeric := t.Kind == syntax.Uint || t.Kind == syntax.Negative || t.Kind == syntax.Number
	return isNumeric && len(in.Raw(t)) == len(text) && syntax.ValidateJSON(text) == nil
}

func (d *decoder) quoted(s *shape.Shape, v reflect.Value, t syntax.Token) error {
	switch t.Kind {
	case syntax.Null:
		return d.value(s.Elem, v, t)
	case syntax.Text:
		text := d.Content(t, nil)
		if len(bytes.TrimSpace(text)) != len(text) {
			return fmt.Errorf("%.40q has space around its value", text)
		}
		return decodeWhole(text, syntax.JSON, s.Elem, v, d.strict)
	}
	return d.Mismatch("a string", t)
}

func (d *decoder) bytes(s *shape.Shape, v reflect.Value, t syntax.Token) error {
	switch {
	case t.Kind == syntax.List:
		return d.slice(s, v, t)
	case t.Kind == syntax.Bytes:
		v.SetBytes(append([]byte{}, d.Content(t, nil)...))
		return nil
	case d.Format() == syntax.CBOR:
		return d.Mismatch("a byte string", t)
	case t.Kind != syntax.Text:
		return d.Mismatch("a base64 string", t)
	}
	data, err := base64.StdEncoding.AppendDecode([]byte{}, d.Content(t, nil))
	v.SetBytes(data)
	return err
}

func (d *decoder) byteArray(s *shape.Shape, v reflect.Value, t syntax.Token) error {
	if t.Kind == syntax.List {
		return d.array(s, v, t)
	}
	if t.Kind != syntax.Bytes {
		return d.Mismatch("a byte string", t)
	}
	data := d.Content(t, nil)
	if len(data) != s.Len {
		return fmt.Errorf("want %d bytes, got %d", s.Len, len(data))
	}
	copy(v.Bytes(), data)
	return nil
}

func (d *decoder) array(s *shape.Shape, v reflect.Value, t syntax.Token) error {
	if t.Kind != syntax.List {
		return d.Mismatch("an array", t)
	}
	n := 0
	for ; d.More(t, n); n++ {
		if n >= s.Len {
			d.Skip(d.Next())
			continue
		}
		err := d.value(s.Elem, v.Index(n), d.Next())
		if err != nil {
			return atIndex(err, n)
		}
	}
	if n != s.Len {
		return fmt.Errorf("want %d elements, got %d", s.Len, n)
	}
	return nil
}

func (d *decoder) slice(s *shape.Shape, v reflect.Value, t syntax.Token) error {
	if t.Kind != syntax.List {
		return d.Mismatch("an array", t)
	}
	v.Grow(int(t.N))
	v.SetLen(int(t.N))
	for i := 0; d.More(t, i); i++ {
		if t.Indirect {
			v.Grow(1)
			v.SetLen(i + 1)
		}
		err := d.value(s.Elem, v.Index(i), d.Next())
		if err != nil {
			return atIndex(err, i)
		}
	}
	if v.IsNil() {
		v.Set(s.Empty)
	}
	return nil
}
