// Package body converts between JSON and the bodies of a method, by the shapes
// that a server's reflection gives.
package body

import (
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/stagecoach/stagecoach/conn/inspect"
)

// maxDepth stops a type that points at itself, as well as a deep value.
const maxDepth = 2000

// Converter converts one message. Only one goroutine may use it at a time.
type Converter interface {
	// Encode takes one JSON value. Its errors name the place in that value.
	Encode(value json.RawMessage) ([]byte, error)
	// Decode returns one JSON value.
	Decode(body []byte) (json.RawMessage, error)
}

// For returns the Converter of a message. A codec that it does not know has its
// bodies written as base64 strings.
func For(m inspect.Message) (Converter, error) {
	if err := check(m); err != nil {
		return nil, err
	}
	switch kind := m.Types[0].Kind; {
	case m.Codec == "protobuf" && m.Schema != nil:
		return newProtobuf(m)
	case m.Codec == "raw":
		return raw{kind}, nil
	case m.Codec == "cbor" && kind != inspect.Opaque:
		return shaped{m.Types}, nil
	case m.Codec == "json" && kind != inspect.Opaque:
		return checkedJSON{shaped{m.Types}}, nil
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
	return len(m.Types) > 0 && (m.Types[0].Kind == inspect.Struct && len(m.Types[0].Fields) == 0 || m.Types[0].Name == "google.protobuf.Empty")
}

// raw is a string or bytes that travel as they are, or an empty struct.
type raw struct{ kind inspect.Kind }

func (r raw) Encode(value json.RawMessage) ([]byte, error) {
	v, err := shaped{[]inspect.Type{{Kind: r.kind}}}.read(value)
	if text, ok := v.(string); ok {
		return []byte(text), err
	}
	data, _ := v.([]byte)
	return data, err
}

func (r raw) Decode(body []byte) (json.RawMessage, error) {
	switch r.kind {
	case inspect.String:
		return marshal(string(body))
	case inspect.Struct:
		return marshal(struct{}{})
	}
	return marshal(append([]byte{}, body...))
}

// checkedJSON sends JSON as it is, once it is known to fit: the server would
// ignore a mistyped field.
type checkedJSON struct{ shaped }

func (c checkedJSON) Encode(value json.RawMessage) ([]byte, error) {
	_, err := c.read(value)
	return value, err
}

func (checkedJSON) Decode(body []byte) (json.RawMessage, error) {
	if !json.Valid(body) || !utf8.Valid(body) {
		return nil, fmt.Errorf("the body %.40q is not JSON", body)
	}
	return body, nil
}
