// Package jsonbody converts between JSON and the bodies of a method, by the shapes
// that reflection gives. It is the one JSON mapping of the command line and of HTTP.
//
// # Files
//
//	jsonbody.go          picks a converter for a message
//	encode.go scalar.go  check JSON against a type
//	output.go            writes what was checked as CBOR, or as JSON in one spelling
//	decode.go            prints CBOR as JSON
//	protobuf.go          the standard mapping of Protocol Buffers
//	timestamps.go        the other spellings of a time, for that mapping
//	name.go              types as text
package jsonbody

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/stagecoach/stagecoach/conn/inspect"
	"github.com/stagecoach/stagecoach/internal/syntax"
)

// maxDepth stops a type that points at itself, as well as a deep value.
const maxDepth = 2000

// Converter converts one message.
type Converter interface {
	// Encode takes text that should be one JSON value. Its errors name the place in it.
	Encode(text []byte) (body []byte, err error)
	// Decode returns one JSON value, with no spaces between its tokens.
	Decode(body []byte) (text []byte, err error)
}

// Schemas finds the schema of a type that a value names, as a protobuf Any does.
type Schemas func(name string) ([]byte, error)

// For returns the Converter of a message. A codec that it does not know has its
// bodies written as base64 strings.
//
// If schemas is nil, the Converter knows the types that this program links, and any
// goroutine may use it. Otherwise it is for one goroutine at a time.
func For(m inspect.Message, schemas Schemas) (Converter, error) {
	if err := check(m); err != nil {
		return nil, err
	}
	switch kind := m.Types[0].Kind; {
	case m.Codec == "protobuf" && m.Schema != nil:
		return newProtobuf(m, schemas)
	case kind == inspect.Opaque:
	case m.Codec == "raw":
		return raw{kind}, nil
	case m.Codec == "cbor":
		return cborBody{m.Types}, nil
	case m.Codec == "json":
		return jsonBody{m.Types}, nil
	}
	return raw{inspect.Bytes}, nil
}

// check makes a peer's indexes safe to follow.
func check(m inspect.Message) error {
	valid := func(i int) bool { return 0 <= i && i < len(m.Types) }
	ok := valid(0)
	for _, t := range m.Types {
		ok = ok && valid(t.Key) && valid(t.Elem) && t.Size >= 0 && (t.Size <= 64 || t.Kind == inspect.List || t.Kind == inspect.Bytes)
		for _, f := range t.Fields {
			ok = ok && valid(f.Type)
		}
	}
	if !ok {
		return errors.New("the server's description of a message is malformed")
	}
	return nil
}

// Empty reports whether a message has no content, so that it needs no JSON.
func Empty(m inspect.Message) bool {
	if len(m.Types) == 0 {
		return false
	}
	t := m.Types[0]
	return t.Kind == inspect.Struct && len(t.Fields) == 0 || t.Name == "google.protobuf.Empty"
}

// typeTable is the types of a message, which refer to each other by index.
type typeTable []inspect.Type

var anyType = &inspect.Type{Kind: inspect.Any}

// key and elem return the types of what a list or a map holds. In a value of any
// other type, that can be anything.
func (types typeTable) key(t *inspect.Type) *inspect.Type {
	if t.Kind != inspect.Map {
		return anyType
	}
	return &types[t.Key]
}

func (types typeTable) elem(t *inspect.Type) *inspect.Type {
	switch t.Kind {
	case inspect.List, inspect.Map:
		return &types[t.Elem]
	case inspect.Any:
		return t
	}
	return anyType
}

func fieldIndex(t *inspect.Type, name string) int {
	for i := range t.Fields {
		if t.Fields[i].Name == name {
			return i
		}
	}
	return -1
}

// raw is a string or bytes that travel as they are, or an empty struct.
type raw struct{ kind inspect.Kind }

// Encode goes by way of CBOR, whose strings hold the bytes as they are.
func (r raw) Encode(text []byte) ([]byte, error) {
	body, err := encode(text, typeTable{{Kind: r.kind}}, syntax.CBOR)
	in := syntax.CBOR.Scan(body)
	t := in.Next()
	if t.Kind != syntax.Text && t.Kind != syntax.Bytes {
		return nil, err
	}
	return in.Content(t, nil), nil
}

func (r raw) Decode(body []byte) ([]byte, error) {
	switch r.kind {
	case inspect.String:
		return syntax.AppendJSONString(nil, body), nil
	case inspect.Struct:
		return []byte("{}"), nil
	}
	return syntax.JSON.Writer().Bytes(nil, body), nil
}

type cborBody struct{ types typeTable }

func (c cborBody) Encode(text []byte) ([]byte, error) { return encode(text, c.types, syntax.CBOR) }
func (c cborBody) Decode(body []byte) ([]byte, error) { return decode(body, c.types) }

// jsonBody checks JSON before it is sent, since the codec would ignore a mistyped field.
type jsonBody struct{ types typeTable }

func (j jsonBody) Encode(text []byte) ([]byte, error) { return encode(text, j.types, syntax.JSON) }

func (jsonBody) Decode(body []byte) ([]byte, error) {
	text, err := compact(body)
	if err != nil || !utf8.Valid(body) {
		return nil, fmt.Errorf("the body %.40q is not JSON", body)
	}
	return text, nil
}

func compact(text []byte) ([]byte, error) {
	var out bytes.Buffer
	err := json.Compact(&out, text)
	return out.Bytes(), err
}
