package protobuf

import (
	"reflect"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

// Schema gives reflection the full name of the message t, and a FileDescriptorSet
// of its file and all that the file imports.
func (messages) Schema(t reflect.Type) (name string, schema []byte) {
	message := emptyMessage(t).Descriptor()
	return string(message.FullName()), fileSet(message)
}

// SchemaByName gives reflection the same for any message that the program links,
// since an Any may hold it. It returns nil for another name.
func (messages) SchemaByName(name string) []byte {
	message, err := protoregistry.GlobalTypes.FindMessageByName(protoreflect.FullName(name))
	if err != nil {
		return nil
	}
	return fileSet(message.Descriptor())
}

func fileSet(message protoreflect.MessageDescriptor) []byte {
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
	schema, _ := proto.Marshal(&set) // without one, callers fall back on bytes
	return schema
}
