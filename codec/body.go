package codec

import (
	"fmt"
	"math"
	"reflect"

	"github.com/stagecoach/stagecoach/codec/internal/marshal"
	"github.com/stagecoach/stagecoach/codec/internal/shape"
	"github.com/stagecoach/stagecoach/internal/syntax"
)

// A Codec turns Go values into bodies and back. It must be safe for concurrent use.
// Programs use one through [For], which checks the type once and contains panics.
//
// A Codec whose values can be much larger than their bodies should also have the method
// DecodedSize(data []byte) int, which [Body.DecodedSize] then uses.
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
	codec Codec       // nil for raw bodies, and in the zero Body
	plan  *shape.Plan // set if codec is a format
}

// For returns the Body that carries T in c, or says why T cannot arrive equal.
//
// A nil c is the default: []byte and string travel as they are, struct{} as no
// bytes, and all else as [CBOR]. A named codec encodes every type its own way.
func For[T any](c Codec) (Body[T], error) {
	if c == nil {
		c = defaultFormat
	}
	t := reflect.TypeFor[T]()
	if f, ok := c.(*format); ok {
		if f.allowsRaw && f.err == nil && canBeRaw[T]() {
			return Body[T]{}, nil
		}
		plan, err := f.compile(t)
		if err != nil {
			return Body[T]{}, err
		}
		return Body[T]{f, plan}, nil
	}
	err := c.Check(t)
	if err != nil {
		return Body[T]{}, err
	}
	if binder, ok := c.(Binder); ok {
		c = binder.Bind(t)
	}
	return Body[T]{codec: c}, nil
}

func canBeRaw[T any]() bool {
	switch any((*T)(nil)).(type) {
	case *[]byte, *string, *struct{}:
		return true
	}
	return false
}

// Name returns "raw" for values that travel as they are, else the codec's name.
func (b Body[T]) Name() string {
	if b.codec == nil && canBeRaw[T]() {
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
	if b.plan != nil { // counters and ids are common bodies, and need no reflection
		switch p := any(&v).(type) {
		case *int:
			return b.plan.Format.Writer().Int(buf, int64(*p)), nil
		case *int64:
			return b.plan.Format.Writer().Int(buf, *p), nil
		}
	}
	out, err := b.encode(buf, v)
	if err != nil {
		return buf, err
	}
	return out, nil
}

func (b Body[T]) encode(buf []byte, v T) (_ []byte, err error) {
	defer b.explain("encode", &err)
	if b.plan == nil {
		return b.named().Append(buf, v)
	}
	// The pointer keeps T's own type where that is an interface.
	return marshal.Append(buf, b.plan, reflect.ValueOf(new(v)).Elem(), b.codec.(*format).sorted)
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
	if b.plan != nil && b.plan.Format == syntax.CBOR {
		done := false
		switch p := any(&v).(type) {
		case *int:
			*p, done = plainInt[int](data)
		case *int64:
			*p, done = plainInt[int64](data)
		}
		if done {
			return v, nil
		}
	}
	into := new(T) // not &v, which would put the paths above on the heap too
	err := b.decode(data, into)
	if err != nil {
		return v, err
	}
	return *into, nil
}

// plainInt reads a CBOR body that is one integer in the range of N.
func plainInt[N int | int64](data []byte) (N, bool) {
	in := syntax.CBOR.Scan(data)
	n, ok := in.Next().Int64()
	if !ok || in.Finish() != nil || int64(N(n)) != n {
		return 0, false
	}
	return N(n), true
}

func (b Body[T]) decode(data []byte, into *T) (err error) {
	defer b.explain("decode", &err)
	if b.plan == nil {
		return b.named().Decode(data, into)
	}
	return marshal.Decode(data, b.plan, reflect.ValueOf(into).Elem(), b.codec.(*format).strict)
}

// DecodedSize returns an upper estimate of the memory that the result of Decode(data)
// will hold, beside data itself. It allocates nothing, and takes any input. A body that
// Decode refuses for its size counts as 0, since nothing is allocated for it.
//
// The estimate comes from the type and the length of data while that gives 32 KiB or
// less, and else from one scan of data. For a [Codec] without a DecodedSize of its own,
// it is the length of data.
func (b Body[T]) DecodedSize(data []byte) int {
	if b.plan != nil {
		return int(min(b.plan.Estimate(data), math.MaxInt))
	}
	if b.codec != nil {
		return decodedSize(b.codec, data)
	}
	switch any((*T)(nil)).(type) {
	case *[]byte, *struct{}:
		return 0
	}
	return int(shape.Allocation(int64(len(data))))
}

func decodedSize(c Codec, data []byte) (size int) {
	sizer, ok := c.(interface{ DecodedSize(data []byte) int })
	if !ok {
		return len(data)
	}
	defer func() {
		if recover() != nil {
			size = len(data)
		}
	}()
	return max(sizer.DecodedSize(data), 0)
}

func (b Body[T]) named() Codec {
	if b.codec == nil {
		return CBOR
	}
	return b.codec
}

// panicError is a panic of a codec or a marshal method. By its Panicked method, package
// dispatch knows to keep the text from peers.
type panicError string

func (e panicError) Error() string { return string(e) }
func (panicError) Panicked()       {}

// explain is deferred around a step of the codec, which may call a user's marshal
// methods. It turns a panic into an error, and says what the step was.
func (b Body[T]) explain(verb string, err *error) {
	if p := recover(); p != nil {
		*err = panicError(fmt.Sprint("panic: ", p))
	}
	if *err != nil {
		*err = fmt.Errorf("codec: cannot %s %v as %s: %w", verb, reflect.TypeFor[T](), b.Name(), *err)
	}
}
