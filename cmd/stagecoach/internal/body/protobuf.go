package body

import (
	"encoding/json"
	"fmt"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/stagecoach/stagecoach/conn/inspect"
)

// protobuf converts by the standard JSON mapping of Protocol Buffers.
type protobuf struct {
	message protoreflect.MessageType
	types   *dynamicpb.Types
}

func newProtobuf(m inspect.Message) (p protobuf, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("the server's schema of %s: %w", m.Types[0].Name, err)
		}
	}()
	var set descriptorpb.FileDescriptorSet
	if err := proto.Unmarshal(m.Schema, &set); err != nil {
		return p, err
	}
	files, err := protodesc.FileOptions{AllowUnresolvable: true}.NewFiles(&set)
	if err != nil {
		return p, err
	}
	p.types = dynamicpb.NewTypes(files)
	p.message, err = p.types.FindMessageByName(protoreflect.FullName(m.Types[0].Name))
	return p, err
}

func (p protobuf) Encode(value json.RawMessage) ([]byte, error) {
	m := p.message.New().Interface()
	if err := (protojson.UnmarshalOptions{Resolver: p.types}).Unmarshal(value, m); err != nil {
		return nil, err
	}
	return proto.Marshal(m)
}

func (p protobuf) Decode(body []byte) (json.RawMessage, error) {
	m := p.message.New().Interface()
	if err := (proto.UnmarshalOptions{Resolver: p.types}).Unmarshal(body, m); err != nil {
		return nil, err
	}
	return protojson.MarshalOptions{Resolver: p.types}.Marshal(m)
}

func (p protobuf) fields() (lines []string) {
	fields := p.message.Descriptor().Fields()
	for i := range fields.Len() {
		lines = append(lines, fields.Get(i).JSONName()+" "+protoType(fields.Get(i)))
	}
	return lines
}

func protoType(f protoreflect.FieldDescriptor) string {
	name := f.Kind().String()
	switch {
	case f.IsMap():
		return fmt.Sprintf("map[%s]%s", protoType(f.MapKey()), protoType(f.MapValue()))
	case f.Message() != nil:
		name = string(f.Message().FullName())
	case f.Enum() != nil:
		name = string(f.Enum().FullName())
	}
	if f.IsList() {
		return "[]" + name
	}
	return name
}
