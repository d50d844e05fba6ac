package jsonbody

import (
	"bytes"
	"fmt"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/stagecoach/stagecoach/conn/inspect"
)

// protobuf converts by the standard JSON mapping of Protocol Buffers.
type protobuf struct {
	message protoreflect.MessageType
	types   resolver
}

func newProtobuf(m inspect.Message, schemas Schemas) (Converter, error) {
	types, message, err := readSchema(m.Schema, m.Types[0].Name)
	if err != nil {
		return nil, err
	}
	return protobuf{message, resolver{types, schemas, make(map[string]protoreflect.MessageType)}}, nil
}

func readSchema(schema []byte, name string) (_ *dynamicpb.Types, _ protoreflect.MessageType, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("the server's schema of %s: %w", name, err)
		}
	}()
	var set descriptorpb.FileDescriptorSet
	if err := proto.Unmarshal(schema, &set); err != nil {
		return nil, nil, err
	}
	files, err := protodesc.FileOptions{AllowUnresolvable: true}.NewFiles(&set)
	if err != nil {
		return nil, nil, err
	}
	types := dynamicpb.NewTypes(files)
	message, err := types.FindMessageByName(protoreflect.FullName(name))
	return types, message, err
}

// resolver finds the type of an Any, which need not be in the schema of the message around it.
type resolver struct {
	*dynamicpb.Types
	schemas Schemas
	fetched map[string]protoreflect.MessageType
}

func (r resolver) FindMessageByURL(url string) (protoreflect.MessageType, error) {
	if message, err := r.Types.FindMessageByURL(url); err == nil {
		return message, nil
	}
	if r.schemas == nil {
		return protoregistry.GlobalTypes.FindMessageByURL(url)
	}
	name := url[strings.LastIndexByte(url, '/')+1:]
	if message, ok := r.fetched[name]; ok {
		return message, nil
	}
	schema, err := r.schemas(name)
	if err != nil {
		return nil, err
	}
	_, message, err := readSchema(schema, name)
	if err != nil {
		return nil, err
	}
	r.fetched[name] = message
	return message, nil
}

func (p protobuf) Encode(text []byte) ([]byte, error) {
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, errEmpty
	}
	m, options := p.message.New().Interface(), protojson.UnmarshalOptions{Resolver: p.types}
	err := options.Unmarshal(text, m)
	if err != nil { // the library reads only one spelling of a time
		text = bytes.Clone(text)
		standardizeTimes(text, p.message.Descriptor(), p.types)
		err = options.Unmarshal(text, m)
	}
	if err != nil {
		return nil, err
	}
	return proto.Marshal(m)
}

func (p protobuf) Decode(body []byte) ([]byte, error) {
	m := p.message.New().Interface()
	if err := (proto.UnmarshalOptions{Resolver: p.types}).Unmarshal(body, m); err != nil {
		return nil, err
	}
	text, err := protojson.MarshalOptions{Resolver: p.types}.Marshal(m)
	if err != nil {
		return nil, err
	}
	return compact(text) // the library varies its spaces on purpose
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
