package jsonbody

import (
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/stagecoach/stagecoach/internal/syntax"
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
	if syntax.ValidateJSON(text) == nil {
		readNode(new(syntax.JSON.Scan(text))).standardize(message, types)
	}
}

func readNode(in *syntax.Scanner) (node jsonNode) {
	switch t := in.Next(); t.Kind {
	case syntax.Text:
		written := in.Raw(t)
		node.text = written[1 : len(written)-1]
	case syntax.Map, syntax.List:
		for in.More(t, len(node.children)) {
			var name string
			if t.Kind == syntax.Map {
				name = nextName(in)
			}
			child := readNode(in)
			child.name = name
			node.children = append(node.children, child)
		}
	}
	return node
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
