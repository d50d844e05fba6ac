package codec

import (
	"fmt"
	"reflect"
)

// A Codec turns Go values into bodies and back. It must be safe for concurrent use.
// Programs use one through [For], which checks the type once and contains panics.
type Codec interface {
	// Name identifies the encoding: "cbor", "json", "protobuf".
	Name() string
	// Check refuses a type whose values cannot arrive equal.
	Check(t reflect.Type) error
	// Append adds the encoding of v, a T, to buf.
	Append(buf []byte, v any) ([]byte, error)
	// Decode reads all of data into a *T that points to a zero T.
	Decode(data []byte, into any) error
}

// A Binder is a Codec that can do less for each value once it knows the type.
type Binder interface {
	// Bind returns the codec for values of t, which Check has accepted.
	Bind(t reflect.Type) Codec
}

// A Body encodes and decodes values of one type. It is safe for concurrent use.
// The zero Body uses the default encoding, and leaves the check of T to Append.
type Body[T any] struct {
	codec Codec // nil for the default
	ints  bool  // it is CBOR, so integers may take the short way
}

// For returns the Body that carries T in c, or says why T cannot arrive equal.
//
// A nil c is the default: []byte and string travel as they are, struct{} as no
// bytes, and all else as [CBOR]. A named codec encodes every type its own way.
func For[T any](c Codec) (Body[T], error) {
	b := Body[T]{c, c == nil}
	if b.raw() {
		return b, nil
	}
	var err error
	if f, ok := b.named().(*format); ok {
		b.codec, err = f.bind(reflect.TypeFor[T]())
	} else {
		err = c.Check(reflect.TypeFor[T]())
	}
	if err != nil {
		return Body[T]{}, err
	}
	if binder, ok := c.(Binder); ok {
		b.codec = binder.Bind(reflect.TypeFor[T]())
	}
	return b, nil
}

// Name returns "raw" for values that travel as they are, else the codec's name.
func (b Body[T]) Name() string {
	if b.raw() {
		return "raw"
	}
	return b.named().Name()
}

// Size is a hint for choosing a buffer: the exact length of a raw body, else 0.
func (b Body[T]) Size(v T) int {
	if b.codec == nil {
		switch p := any(&v).(type) {
		case *[]byte:
			return len(*p)
		case *string:
			return len(*p)
		}
	}
	return 0
}

// Append adds the encoding of v to buf. The result never aliases v.
// If the codec fails or panics, Append returns buf and an error.
func (b Body[T]) Append(buf []byte, v T) ([]byte, error) {
	if b.codec == nil {
		switch p := any(&v).(type) {
		case *[]byte:
			return append(buf, *p...), nil
		case *string:
			return append(buf, *p...), nil
		case *struct{}:
			return buf, nil
		}
	}
	if b.ints {
		switch p := any(&v).(type) {
		case *int:
			return appendInt(buf, int64(*p)), nil
		case *int64:
			return appendInt(buf, *p), nil
		}
	}
	var out []byte
	err := b.attempt("encode", func(c Codec) (err error) {
		out, err = c.Append(buf, v)
		return err
	})
	if err != nil {
		return buf, err
	}
	return out, nil
}

// Decode takes ownership of data: a raw []byte is data itself, or nil if empty.
// If the codec fails or panics, Decode returns the zero T and an error.
func (b Body[T]) Decode(data []byte) (T, error) {
	var v T
	if b.codec == nil {
		switch p := any(&v).(type) {
		case *[]byte:
			if len(data) > 0 {
				*p = data
			}
			return v, nil
		case *string:
			*p = string(data)
			return v, nil
		case *struct{}:
			if len(data) > 0 {
				return v, fmt.Errorf("codec: got a body of %d bytes where none is expected; do both sides declare the same type?", len(data))
			}
			return v, nil
		}
	}
	if b.ints {
		switch p := any(&v).(type) {
		case *int:
			if decodeInt(data, p) {
				return v, nil
			}
		case *int64:
			if decodeInt(data, p) {
				return v, nil
			}
		}
	}
	into := new(T) // not &v, which would put the raw paths on the heap too
	if err := b.attempt("decode", func(c Codec) error { return c.Decode(data, into) }); err != nil {
		return v, err
	}
	return *into, nil
}

func (b Body[T]) raw() bool {
	switch any((*T)(nil)).(type) {
	case *[]byte, *string, *struct{}:
		return b.codec == nil
	}
	return false
}

func (b Body[T]) named() Codec {
	if b.codec == nil {
		return CBOR
	}
	return b.codec
}

// attempt runs one step of the codec, which may call a user's marshal methods.
func (b Body[T]) attempt(verb string, step func(Codec) error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
		if err != nil {
			err = fmt.Errorf("codec: cannot %s %v as %s: %w", verb, reflect.TypeFor[T](), b.Name(), err)
		}
	}()
	return step(b.named())
}
