package protobuf

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/stagecoach/stagecoach/codec/internal/shape"
)

// A sizer estimates the memory that bodies of one type decode to. It never changes.
type sizer struct {
	root    *layout
	perByte int64
	bounded bool // by perByte
}

func newSizer(m protoreflect.Message) *sizer {
	all := layouts{}
	s := &sizer{root: all.of(m)}
	s.perByte, s.bounded = all.perByte()
	return s
}

// estimate returns an upper bound. It scans data unless a bound from the length
// alone is within enough.
func (s *sizer) estimate(data []byte, enough int64) int64 {
	if bound := s.root.size + s.perByte*int64(len(data)); s.bounded && bound <= enough {
		return bound
	}
	m := measurer{total: s.root.size}
	m.message(s.root, data, 0)
	return m.total
}

// A measurer adds up what the decoder would allocate for one body. It leaves a message
// at its first malformed field, where the decoder would stop.
type measurer struct {
	total int64
	// These are made when the body has an extension, which any package may have registered.
	extensions map[protoreflect.ExtensionType]*field
	extended   layouts
}

// message measures fields up to the end of data or of a group, and returns what follows.
func (m *measurer) message(l *layout, data []byte, depth int) (rest []byte) {
	// The elements of a list or a map mostly come together, and are counted as one run.
	var run *field
	var runNumber protowire.Number
	var elements, unknown int64
	for len(data) > 0 && depth <= protowire.DefaultRecursionLimit {
		number, wire, n := protowire.ConsumeTag(data)
		if n < 0 {
			break
		}
		if wire == protowire.EndGroupType {
			rest = data[n:]
			break
		}
		if number != runNumber {
			m.endRun(run, elements)
			run, runNumber, elements = m.fieldOf(l, number), number, 0
		}
		after, count := m.value(run, number, wire, data[n:], depth)
		if count < 0 {
			unknown += int64(len(data) - len(after))
		}
		data, elements = after, elements+max(count, 0)
	}
	m.endRun(run, elements)
	m.total += shape.GrownSlice(unknown, 1)
	return rest
}

func (m *measurer) endRun(f *field, elements int64) {
	if elements > 0 {
		m.total += f.collection(elements)
	}
}

// value measures one value of f. It returns what follows, and how many elements the
// value has, or -1 if the decoder keeps its bytes as an unknown field.
func (m *measurer) value(f *field, number protowire.Number, wire protowire.Type, data []byte, depth int) (rest []byte, count int64) {
	known := f != nil && f.wire == wire
	if known {
		m.total += f.each
	}
	if known && wire == protowire.StartGroupType {
		return m.message(f.inner, data, depth+1), 1
	}
	n := protowire.ConsumeFieldValue(number, wire, data)
	if n < 0 {
		return nil, 0
	}
	var content []byte
	if wire == protowire.BytesType {
		content, _ = protowire.ConsumeBytes(data)
	}
	switch {
	case known && f.inner != nil:
		m.message(f.inner, content, depth+1)
	case known:
		m.total += shape.Allocation(int64(len(content)))
	case f != nil && f.slot > 0 && f.inner == nil && wire == protowire.BytesType:
		return data[n:], packedCount(f.wire, content)
	default:
		return data[n:], -1
	}
	return data[n:], 1
}

func packedCount(wire protowire.Type, content []byte) (count int64) {
	switch wire {
	case protowire.Fixed32Type:
		return int64(len(content) / 4)
	case protowire.Fixed64Type:
		return int64(len(content) / 8)
	}
	for _, b := range content {
		if b < 0x80 { // it ends a varint
			count++
		}
	}
	return count
}

// fieldOf returns the field or the extension with that number, or nil.
func (m *measurer) fieldOf(l *layout, number protowire.Number) *field {
	if f, ok := l.fields[number]; ok || l.message == nil {
		return f
	}
	extension, err := protoregistry.GlobalTypes.FindExtensionByNumber(l.message.Descriptor().FullName(), number)
	if err != nil {
		return nil
	}
	if m.extensions == nil {
		m.extensions, m.extended = map[protoreflect.ExtensionType]*field{}, layouts{}
	}
	if m.extensions[extension] == nil {
		m.extensions[extension] = m.extended.field(l.message, extension.TypeDescriptor())
	}
	const extensionEntry = 56 // the size of a value in a message's map of extensions
	m.total += shape.MapSize(1, 4, extensionEntry)
	return m.extensions[extension]
}
