package protobuf

import (
	"reflect"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// Schema gives reflection the full name of the message t, and a FileDescriptorSet
// of its file and all that the file imports.
func (messages) Schema(t reflect.Type) (name string, schema []byte) {
	message := reflect.New(t.Elem()).Interface().(proto.Message).ProtoReflect().Descriptor()
	var set descriptorpb.FileDescriptorSet
	seen := make(map[string]bool)
	var add func(protoreflect.FileDescriptor)
	add = func(file protoreflect.FileDescriptor) {
		if seen[file.Path()] || file.IsPlaceholder() {
			return
		}
		seen[file.Path()] = true
		for i := range file.Imports().Len() {
			add(file.Imports().Get(i))
		}
		set.File = append(set.File, protodesc.ToFileDescriptorProto(file))
	}
	add(message.ParentFile())
	schema, _ = proto.Marshal(&set) // without one, callers fall back on bytes
	return string(message.FullName()), schema
}
