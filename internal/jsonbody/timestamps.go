package jsonbody

import (
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// jsonNode is a JSON value, with only what it takes to find the times in it.
type jsonNode struct {
	name     string // in the object around it
	text     []byte // of a string, within the original
	children []jsonNode
}

// standardizeTimes applies standardTime in place to each Timestamp in the JSON of a
// message. It leaves mistakes for protojson to report.
func standardizeTimes(text []byte, message protoreflect.MessageDescriptor, types resolver) {
	if root, err := readNode(newDecoder(text), text); err == nil {
		root.standardize(message, types)
	}
}

func readNode(in *jsontext.Decoder, text []byte) (node jsonNode, err error) {
	kind := in.PeekKind()
	if kind != '{' && kind != '[' {
		value, err := in.ReadValue()
		if end := int(in.InputOffset()); kind == '"' && err == nil {
			node.text = text[end-len(value)+1 : end-1]
		}
		return node, err
	}
	_, err = in.ReadToken()
	for err == nil && in.PeekKind() != '}' && in.PeekKind() != ']' {
		var name, child jsonNode
		if kind == '{' {
			name, err = readNode(in, text)
		}
		if err == nil {
			child, err = readNode(in, text)
		}
		child.name = string(name.text)
		node.children = append(node.children, child)
	}
	if err == nil {
		_, err = in.ReadToken()
	}
	return node, err
}

func (n jsonNode) standardize(message protoreflect.MessageDescriptor, types resolver) {
	if message == nil {
		return
	}
	switch message.FullName() {
	case "google.protobuf.Timestamp":
		copy(n.text, standardTime(string(n.text)))
	case "google.protobuf.Any":
		n.standardizeAny(types)
	default:
		for _, child := range n.children {
			child.standardizeField(message.Fields(), types)
		}
	}
}

func (n jsonNode) standardizeField(fields protoreflect.FieldDescriptors, types resolver) {
	field := fields.ByJSONName(n.name)
	if field == nil {
		field = fields.ByTextName(n.name)
	}
	if field == nil {
		return
	}
	values := []jsonNode{n}
	if field.IsList() || field.IsMap() {
		values = n.children
	}
	if field.IsMap() {
		field = field.MapValue()
	}
	for _, value := range values {
		value.standardize(field.Message(), types)
	}
}

// standardizeAny follows the member "@type". An Any has a Timestamp or another Any
// in its member "value", and the fields of an ordinary message as its own.
func (n jsonNode) standardizeAny(types resolver) {
	message, err := types.FindMessageByURL(string(n.member("@type").text))
	if err != nil {
		return
	}
	if name := message.Descriptor().FullName(); name == "google.protobuf.Timestamp" || name == "google.protobuf.Any" {
		n = n.member("value")
	}
	n.standardize(message.Descriptor(), types)
}

func (n jsonNode) member(name string) jsonNode {
	for _, child := range n.children {
		if child.name == name {
			return child
		}
	}
	return jsonNode{}
}
