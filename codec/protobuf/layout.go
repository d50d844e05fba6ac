package protobuf

import (
	"reflect"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/stagecoach/stagecoach/codec/internal/shape"
)

// A layout says what decoding allocates for one type of message.
type layout struct {
	size       int64 // of its Go struct
	fields     map[protowire.Number]*field
	message    protoreflect.Message // an empty one, if it can have extensions
	worstField int64                // the most that a byte of any one field can cost
}

// A field says what decoding allocates for one field of a message.
type field struct {
	wire protowire.Type
	// each is for each time that the field appears: a message's struct, a oneof's
	// wrapper, or what an optional field points to.
	each int64
	// slot is the size of an element of a list, or of a value of a map. It is 0 for neither.
	slot    int64
	keySlot int64   // the size of a map's key; 0 if it is no map
	inner   *layout // of a message, or of a map's entry
}

// layouts holds those of a message and of all that it can hold.
type layouts map[protoreflect.FullName]*layout

func (all layouts) of(m protoreflect.Message) *layout {
	descriptor := m.Descriptor()
	if l, ok := all[descriptor.FullName()]; ok {
		return l
	}
	l := &layout{fields: map[protowire.Number]*field{}}
	l.size = shape.Allocation(int64(reflect.TypeOf(m.Interface()).Elem().Size()))
	all[descriptor.FullName()] = l
	if descriptor.ExtensionRanges().Len() > 0 {
		l.message = m
	}
	for i := range descriptor.Fields().Len() {
		fd := descriptor.Fields().Get(i)
		f := all.field(m, fd)
		l.fields[fd.Number()] = f
		l.worstField = max(l.worstField, f.each+f.collection(1))
	}
	return l
}

func (all layouts) field(owner protoreflect.Message, fd protoreflect.FieldDescriptor) *field {
	f := &field{}
	var size int64
	f.wire, size = wireAndSize(fd.Kind())
	switch {
	case fd.IsMap():
		key, value := &field{}, &field{}
		key.wire, f.keySlot = wireAndSize(fd.MapKey().Kind())
		value.wire, f.slot = wireAndSize(fd.MapValue().Kind())
		if fd.MapValue().Message() != nil {
			value.inner = all.of(owner.NewField(fd).Map().NewValue().Message())
			f.each = value.inner.size // even for an entry without a value
		}
		f.inner = &layout{fields: map[protowire.Number]*field{1: key, 2: value}}
	case fd.IsList():
		f.slot = size
		if fd.Message() != nil {
			f.inner = all.of(owner.NewField(fd).List().NewElement().Message())
			f.each = f.inner.size
		}
	case fd.Message() != nil:
		f.inner = all.of(owner.NewField(fd).Message())
		f.each = f.inner.size
		if fd.ContainingOneof() != nil {
			f.each += size
		}
	case fd.HasPresence():
		f.each = shape.Allocation(size)
	}
	return f
}

// wireAndSize returns how a kind of value is written, and its size in Go.
func wireAndSize(kind protoreflect.Kind) (protowire.Type, int64) {
	switch kind {
	case protoreflect.BoolKind:
		return protowire.VarintType, 1
	case protoreflect.EnumKind, protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Uint32Kind:
		return protowire.VarintType, 4
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind, protoreflect.FloatKind:
		return protowire.Fixed32Type, 4
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind, protoreflect.DoubleKind:
		return protowire.Fixed64Type, 8
	case protoreflect.StringKind:
		return protowire.BytesType, 16
	case protoreflect.BytesKind:
		return protowire.BytesType, 24
	case protoreflect.MessageKind:
		return protowire.BytesType, 8
	case protoreflect.GroupKind:
		return protowire.StartGroupType, 8
	}
	return protowire.VarintType, 8
}

// collection returns the memory of the field's list or map, when it has n elements.
func (f *field) collection(n int64) int64 {
	if f.keySlot > 0 {
		return shape.MapSize(n, f.keySlot, f.slot)
	}
	return shape.GrownSlice(n, f.slot)
}

// perByte returns the most memory that one byte of a body can decode to, and whether
// that is known. It is not where an extension can appear.
func (all layouts) perByte() (worst int64, known bool) {
	const content = 20 // for each byte of a string, an unknown field or a packed list
	for _, l := range all {
		if l.message != nil {
			return 0, false
		}
		worst = max(worst, l.worstField/2) // a field has two bytes at least
	}
	return worst + content, true
}
