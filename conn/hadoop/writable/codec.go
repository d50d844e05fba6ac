// Package writable encodes bodies as Hadoop's Writable engine does.
//
//	Go                           Java
//	bool, int8, int16            boolean, byte, short
//	int32, int64                 int, long
//	uint8, uint16                byte, char
//	float32, float64             float, double
//	string                       String
//	Text, a Value, an Enum       Text, a Writable, an enum
//	a Superclass                 a Writable, of any subclass that it lists
//	[]T                          T[]
//	*T                           a T that may be null
//	any other struct             the parameters, a field for each
//	struct{}                     no parameters, or void
//
// A class name from a peer is only ever compared with those of the declared types.
package writable

import (
	"fmt"
	"reflect"

	"github.com/stagecoach/stagecoach/codec"
)

// Codec is for the Codec of a dispatch.Protocol.
//
// A body is an int that counts the objects, and then the objects. Decode also takes
// one object without the count, which is how Hadoop sends a result.
var Codec codec.Codec = objects{}

type objects struct{}

func (objects) Name() string { return "writable" }

func (objects) Check(t reflect.Type) error {
	_, err := layoutOf(t)
	return err
}

// Bind implements codec.Binder.
func (objects) Bind(t reflect.Type) codec.Codec {
	l, _ := layoutOf(t) // Check has accepted t
	return l
}

func (objects) Append(buf []byte, v any) ([]byte, error) {
	l, err := layoutOf(reflect.TypeOf(v))
	if err != nil {
		return buf, err
	}
	return l.Append(buf, v)
}

func (objects) Decode(data []byte, into any) error {
	l, err := layoutOf(reflect.TypeOf(into).Elem())
	if err != nil {
		return err
	}
	return l.Decode(data, into)
}

// A layout is the codec of one type of body.
type layout struct {
	objects
	list    bool // its fields are a method's parameters
	classes []*class
}

func (l layout) Append(buf []byte, v any) ([]byte, error) {
	o, body := &Output{Buf: buf}, reflect.ValueOf(v)
	o.Int32(int32(len(l.classes)))
	for i, c := range l.classes {
		o.object(l.nth(body, i), c)
	}
	return o.Buf, o.Err
}

func (l layout) Decode(data []byte, into any) error {
	in, body := &Input{Buf: data}, reflect.ValueOf(into).Elem()
	got, want := 1, len(l.classes)
	switch {
	case len(data) >= 2 && data[0]|data[1] == 0: // no class has an empty name
		got = int(in.Int32())
	case want == 0 && in.null(in.name()) == voidClass:
		got = 0
	}
	if got != want {
		return fmt.Errorf("got %d objects where %d are declared", got, want)
	}
	for i, c := range l.classes {
		in.object(l.nth(body, i), c)
	}
	if len(in.Buf) > 0 {
		return fmt.Errorf("%d bytes are left over", len(in.Buf))
	}
	return in.Err
}

func (l layout) nth(body reflect.Value, i int) reflect.Value {
	if l.list {
		return body.Field(i)
	}
	return body
}

// Result returns a body as Hadoop sends a result, or false if it has several objects.
func Result(body []byte) (object []byte, ok bool) {
	in := Input{Buf: body}
	n := in.Int32()
	if n == 0 {
		var o Output
		o.null(voidClass)
		return o.Buf, true
	}
	return in.Buf, n == 1
}
