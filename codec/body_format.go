package codec

import (
	"encoding"
	"errors"
	"fmt"
	"reflect"
)

// A format is a Codec on a reflecting library, with the facts about that
// library that decide which types and values it would silently alter.
type format struct {
	name   string
	encode func(buf []byte, v any) ([]byte, error)
	decode func(data []byte, into any) error
	scan   scanner
	count  func(data []byte) int // no fewer than the elements, entries and fields in data, plus one

	tags         []string                // struct tag keys, in order of preference
	marshalers   []marshaler             // in order of preference
	mapKey       func(reflect.Type) bool // whether a type can be a map's key
	nullZeroTime bool                    // the zero time.Time is written as null
	needsUTF8    bool                    // other bytes in a string are replaced
	needsAddress bool                    // a method on *T is ignored where T has no address
}

// A marshaler is a pair of one-method interfaces by which a type encodes itself.
type marshaler struct{ out, in reflect.Type }

func marshalerOf[Out, In any]() marshaler {
	return marshaler{reflect.TypeFor[Out](), reflect.TypeFor[In]()}
}

var textMarshaler = marshalerOf[encoding.TextMarshaler, encoding.TextUnmarshaler]()

func (f *format) Name() string { return f.name }

func (f *format) Check(t reflect.Type) error {
	_, err := f.bind(t)
	return err
}

func (f *format) Append(buf []byte, v any) ([]byte, error) {
	if v == nil {
		return buf, errors.New("codec: nil has no type to encode")
	}
	bound, err := f.bind(reflect.TypeOf(v))
	if err != nil {
		return buf, err
	}
	return bound.Append(buf, v)
}

func (f *format) Decode(data []byte, into any) error {
	t := reflect.TypeOf(into)
	if t == nil || t.Kind() != reflect.Pointer {
		return fmt.Errorf("codec: cannot decode into %T; pass a pointer", into)
	}
	switch t.Elem().Kind() {
	case reflect.Pointer, reflect.Array, reflect.Slice, reflect.Map, reflect.Struct:
		return (&boundFormat{format: f, size: f.sizeCheck(t.Elem())}).Decode(data, into)
	}
	return f.decode(data, into) // it has no parts to measure
}

// bind checks t and returns a Codec for that type alone.
func (f *format) bind(t reflect.Type) (Codec, error) {
	check := typeCheck{f, map[typeUse]*guard{}}
	g, err := check.visit(t, t.String(), true)
	if err != nil {
		return nil, fmt.Errorf("codec: %s cannot carry %w", f.name, err)
	}
	return &boundFormat{f, g, f.sizeCheck(t)}, nil
}

type boundFormat struct {
	*format
	guard *guard
	size  *sizeCheck
}

func (b *boundFormat) Append(buf []byte, v any) ([]byte, error) {
	if err := b.guard.inspect(reflect.ValueOf(v), 0); err != nil {
		return buf, err
	}
	return b.encode(buf, v)
}

func (b *boundFormat) Decode(data []byte, into any) error {
	if err := b.size.check(data, b.format); err != nil {
		return err
	}
	return b.decode(data, into)
}
