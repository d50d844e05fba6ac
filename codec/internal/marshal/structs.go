package marshal

import (
	"fmt"
	"reflect"

	"github.com/stagecoach/stagecoach/codec/internal/shape"
	"github.com/stagecoach/stagecoach/internal/syntax"
)

func (e *encoder) fields(buf []byte, s *shape.Shape, v reflect.Value) (_ []byte, err error) {
	kind, count := syntax.Map, len(s.Fields)
	if s.Kind == shape.Tuple {
		kind = syntax.List
	}
	if s.Optional {
		count = countPresent(s.Fields, v)
	}
	buf = e.out.Begin(buf, kind, count)
	start := len(buf)
	for i := range s.Fields {
		f := &s.Fields[i]
		value, ok := v.Field(f.Index[0]), true
		if !isFixed(f) {
			value, ok = present(f, v)
		}
		if !ok {
			continue
		}
		if len(buf) > start {
			buf = e.format.Comma(buf)
		}
		if kind == syntax.Map {
			buf = append(buf, f.Label...)
		}
		buf, err = e.value(buf, f.Shape, value)
		if err != nil {
			return buf, atField(err, f)
		}
	}
	return e.format.End(buf, kind), nil
}

// isFixed reports whether a field is the struct's own and is always written, as most are.
func isFixed(f *shape.Field) bool { return len(f.Index) == 1 && f.Omit == nil }

// present returns the value of a field, unless its tag or a nil embedded pointer leaves it out.
func present(f *shape.Field, owner reflect.Value) (reflect.Value, bool) {
	v := owner.Field(f.Index[0])
	for _, i := range f.Index[1:] {
		v = reflect.Indirect(v)
		if !v.IsValid() {
			return v, false
		}
		v = v.Field(i)
	}
	if f.Omit == nil || !f.Omit(v) {
		return v, true
	}
	return v, f.Group != nil && countPresent(f.Group, owner) == 0
}

func countPresent(fields []shape.Field, owner reflect.Value) int {
	count := len(fields)
	for i := range fields {
		if isFixed(&fields[i]) {
			continue
		}
		if _, ok := present(&fields[i], owner); !ok {
			count--
		}
	}
	return count
}

func (d *decoder) fields(s *shape.Shape, v reflect.Value, t syntax.Token) error {
	if t.Kind == syntax.Null && len(s.Fields) == 0 { // there is nothing to lose
		return nil
	}
	if t.Kind != syntax.Map {
		return d.Mismatch("a map of fields", t)
	}
	seen, last := make([]uint64, len(s.Fields)/64+1), -1
	for i := 0; d.More(t, i); i++ {
		place, key := s.NextField(&d.Scanner, last+1)
		if place < 0 {
			if key.Kind != syntax.Text && key.Kind != syntax.Uint && key.Kind != syntax.Negative {
				return d.Mismatch("the name of a field", key)
			}
			if d.strict {
				return d.unknownField(key)
			}
			d.Skip(d.Next())
			continue
		}
		last = place
		f, word, bit := &s.Fields[place], place/64, uint64(1)<<(place%64)
		if seen[word]&bit != 0 {
			return atField(errTwice, f)
		}
		seen[word] |= bit
		err := d.field(f, v)
		if err != nil {
			return atField(err, f)
		}
	}
	return nil
}

func (d *decoder) unknownField(key syntax.Token) error {
	if number, ok := key.Int64(); ok {
		return fmt.Errorf("the type has no field %d", number)
	}
	return fmt.Errorf("the type has no field %.40q", d.Content(key, nil))
}

// tuple lets a struct grow at its end.
func (d *decoder) tuple(s *shape.Shape, v reflect.Value, t syntax.Token) error {
	if t.Kind != syntax.List {
		return d.Mismatch("an array of fields", t)
	}
	for i := 0; d.More(t, i); i++ {
		if i >= len(s.Fields) {
			if d.strict {
				return fmt.Errorf("it has more fields than the type's %d", len(s.Fields))
			}
			d.Skip(d.Next())
			continue
		}
		f := &s.Fields[i]
		err := d.field(f, v)
		if err != nil {
			return atField(err, f)
		}
	}
	return nil
}

// field takes null for a field that is left out, unless its type reads null itself.
func (d *decoder) field(f *shape.Field, owner reflect.Value) error {
	v, t := reach(f, owner), d.Next()
	if t.Kind == syntax.Null && f.Kind != shape.Marshaler {
		return nil
	}
	return d.value(f.Shape, v, t)
}

// reach returns a field of owner, and sets the embedded pointers on the way to it.
func reach(f *shape.Field, owner reflect.Value) reflect.Value {
	v := owner.Field(f.Index[0])
	for _, i := range f.Index[1:] {
		if v.Kind() == reflect.Pointer && v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		v = reflect.Indirect(v).Field(i)
	}
	return v
}
