// Package protobuf carries Protocol Buffers messages as bodies.
package protobuf

import (
	"fmt"
	"reflect"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/stagecoach/stagecoach/codec"
)

// Codec encodes pointers to generated messages in the binary wire format.
// A nil message travels as no bytes, and arrives as an empty message.
var Codec codec.Codec = messages{}

type messages struct {
	shallow bool // it is bound to a type that cannot hold itself
}

func (messages) Name() string { return "protobuf" }

func (messages) Check(t reflect.Type) error {
	if t.Kind() != reflect.Pointer || !t.Implements(reflect.TypeFor[proto.Message]()) {
		return fmt.Errorf("codec: protobuf cannot carry %v; use a pointer to a generated message, or *emptypb.Empty for none", t)
	}
	return nil
}

// Bind implements codec.Binder.
func (messages) Bind(t reflect.Type) (bound codec.Codec) {
	bound = messages{}
	defer func() { _ = recover() }() // the zero value of a dynamic message has no descriptor
	message := reflect.New(t.Elem()).Interface().(proto.Message).ProtoReflect().Descriptor()
	return messages{shallow: shallow(message, make(map[protoreflect.FullName]bool))}
}

// shallow reports whether the schema bounds the depth of m, which it does not if a
// message in it can hold itself or an extension. In seen, those still open are false.
func shallow(m protoreflect.MessageDescriptor, seen map[protoreflect.FullName]bool) bool {
	if answer, ok := seen[m.FullName()]; ok {
		return answer
	}
	if m.IsPlaceholder() || m.ExtensionRanges().Len() > 0 {
		return false
	}
	seen[m.FullName()] = false
	for i := range m.Fields().Len() {
		if inner := m.Fields().Get(i).Message(); inner != nil && !shallow(inner, seen) {
			return false
		}
	}
	seen[m.FullName()] = true
	return true
}

func (c messages) Append(buf []byte, v any) ([]byte, error) {
	m, ok := v.(proto.Message)
	if !ok {
		return buf, fmt.Errorf("%T is not a protobuf message", v)
	}
	if !c.shallow && tooDeep(m.ProtoReflect(), protowire.DefaultRecursionLimit) {
		return buf, fmt.Errorf("the message is cyclic or nested more than %d levels deep", protowire.DefaultRecursionLimit)
	}
	return proto.MarshalOptions{}.MarshalAppend(buf, m)
}

func (c messages) Decode(data []byte, into any) error {
	target := reflect.ValueOf(into).Elem()
	if err := c.Check(target.Type()); err != nil {
		return err
	}
	target.Set(reflect.New(target.Type().Elem()))
	return proto.Unmarshal(data, target.Interface().(proto.Message))
}

// tooDeep applies the decoder's limit on the sender's side, where the library
// has none and a cycle would end the process with a stack overflow.
func tooDeep(m protoreflect.Message, room int) (deep bool) {
	if room <= 0 {
		return true
	}
	m.Range(func(field protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		switch {
		case field.Message() == nil:
		case field.IsList():
			for i := 0; !deep && i < v.List().Len(); i++ {
				deep = tooDeep(v.List().Get(i).Message(), room-1)
			}
		case !field.IsMap():
			deep = tooDeep(v.Message(), room-1)
		case field.MapValue().Message() != nil:
			deep = entryTooDeep(v.Map(), room-1)
		}
		return !deep
	})
	return deep
}

func entryTooDeep(entries protoreflect.Map, room int) (deep bool) {
	entries.Range(func(_ protoreflect.MapKey, v protoreflect.Value) bool {
		deep = tooDeep(v.Message(), room-1)
		return !deep
	})
	return deep
}
