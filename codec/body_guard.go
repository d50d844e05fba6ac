package codec

import (
	"errors"
	"fmt"
	"reflect"
	"time"
	"unicode/utf8"
)

// maxNesting is how deep a recursive value may go, in structs, slices and maps.
const maxNesting = 1000

var errTooDeep = fmt.Errorf("the value is cyclic or nested more than %d levels deep", maxNesting)

// A guard looks, before encoding, at those parts of a value that could
// overflow the stack or arrive altered. A type without such parts has a nil guard.
type guard struct {
	test      func(reflect.Value) error
	key, elem *guard
	fields    []fieldGuard
}

type fieldGuard struct {
	index int
	*guard
}

func (g *guard) idle() bool {
	return g.test == nil && g.key == nil && g.elem == nil && g.fields == nil
}

func (g *guard) inspect(v reflect.Value, depth int) error {
	if g == nil {
		return nil
	}
	if g.test != nil {
		if err := g.test(v); err != nil {
			return err
		}
	}
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			return g.elem.inspect(v.Elem(), depth)
		}
	case reflect.Struct, reflect.Slice, reflect.Array, reflect.Map:
		if depth == maxNesting {
			return errTooDeep
		}
		return g.inspectParts(v, depth+1)
	}
	return nil
}

func (g *guard) inspectParts(v reflect.Value, depth int) (err error) {
	switch v.Kind() {
	case reflect.Struct:
		for i := 0; err == nil && i < len(g.fields); i++ {
			err = g.fields[i].inspect(v.Field(g.fields[i].index), depth)
		}
	case reflect.Map:
		if v.Len() == 0 {
			return nil
		}
		key, elem := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem() // serve every entry
		for entry := v.MapRange(); err == nil && entry.Next(); {
			key.SetIterKey(entry)
			elem.SetIterValue(entry)
			if err = g.key.inspect(key, depth); err == nil {
				err = g.elem.inspect(elem, depth)
			}
		}
	default:
		for i := 0; err == nil && i < v.Len(); i++ {
			err = g.elem.inspect(v.Index(i), depth)
		}
	}
	return err
}

// wholeMinuteZone refuses the offsets that RFC 3339 would round, moving the instant.
func wholeMinuteZone(v reflect.Value) error {
	t, _ := reflect.TypeAssert[time.Time](v)
	if _, offset := t.Zone(); offset%60 != 0 {
		return fmt.Errorf("the zone offset of %v is not in whole minutes; send it in UTC", t)
	}
	return nil
}

func validUTF8(v reflect.Value) error {
	if !utf8.ValidString(v.String()) {
		return errors.New("a string is not valid UTF-8; use []byte for binary data")
	}
	return nil
}

// pointsToValue refuses a pointer to something that is written as null.
func (f *format) pointsToValue(p reflect.Value) error {
	if p.IsNil() {
		return nil
	}
	v := p.Elem()
	if t, ok := reflect.TypeAssert[time.Time](v); ok && t.IsZero() && f.nullZeroTime || !ok && v.IsNil() {
		return fmt.Errorf("a pointer to a zero %v would arrive as nil; send nil, or drop the pointer from the type", v.Type())
	}
	return nil
}
