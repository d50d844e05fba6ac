// Package writable encodes bodies as Hadoop's Writable engine does.
//
//	Go                           Java
//	bool, int8, int16            boolean, byte, short
//	int32, int64                 int, long
//	uint8, uint16                byte, char
//	float32, float64             float, double
//	string                       String
//	Text, a Value, an Enum       Text, a Writable, an enum
//	[]T                          T[]
//	*T                           a T that may be null
//	any other struct             the parameters, a field for each
//	struct{}                     no parameters, or void
//
// A class name from a peer is only ever compared with that of the declared type.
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
	_, err := Classes(t)
	return err
}

func (objects) Append(buf []byte, v any) ([]byte, error) {
	o, body := &Output{Buf: buf}, reflect.ValueOf(v)
	o.Int32(int32(count(body)))
	for i := range count(body) {
		o.object(nth(body, i))
	}
	return o.Buf, o.Err
}

func (objects) Decode(data []byte, into any) error {
	in, body := &Input{Buf: data}, reflect.ValueOf(into).Elem()
	got, want := 1, count(body)
	switch {
	case len(data) >= 2 && data[0]|data[1] == 0: // no class has an empty name
		got = int(in.Int32())
	case want == 0 && in.null(in.name()) == voidClass:
		got = 0
	}
	if got != want {
		return fmt.Errorf("got %d objects where %d are declared", got, want)
	}
	for i := range want {
		in.object(nth(body, i))
	}
	if len(in.Buf) > 0 {
		return fmt.Errorf("%d bytes are left over", len(in.Buf))
	}
	return in.Err
}

func count(body reflect.Value) int {
	if isList(body.Type()) {
		return body.NumField()
	}
	return 1
}

func nth(body reflect.Value, i int) reflect.Value {
	if isList(body.Type()) {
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
