// Package protobuf carries Protocol Buffers messages as bodies.
package protobuf

import (
	"fmt"
	"reflect"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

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
func (messages) Bind(t reflect.Type) codec.Codec { return messages{shallow: shallow(t)} }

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
