package body

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/stagecoach/stagecoach/conn/inspect"
)

// shaped converts CBOR by a message's types.
type shaped struct{ types []inspect.Type }

// item is one encoded CBOR value, in a form that can be a map's key.
type item string

func (i item) MarshalCBOR() ([]byte, error)     { return []byte(i), nil }
func (i *item) UnmarshalCBOR(data []byte) error { *i = item(data); return nil }

func (s shaped) Encode(value json.RawMessage) ([]byte, error) {
	v, err := s.read(value)
	if err != nil {
		return nil, err
	}
	return cbor.Marshal(v)
}

// read returns a value that the CBOR library writes as the message's type.
func (s shaped) read(value []byte) (any, error) { return s.readAt(value, 0, place{}) }

func (s shaped) readAt(value []byte, i int, at place) (any, error) {
	r := reader{s, json.NewDecoder(bytes.NewReader(value))}
	r.in.UseNumber()
	return r.next(s.types[i], at)
}

// place is where in a value the reader is.
type place struct {
	path  string
	depth int
}

func (p place) enter(step string) place { return place{p.path + step, p.depth + 1} }

func (p place) errorf(format string, args ...any) error {
	if p.path == "" {
		return fmt.Errorf(format, args...)
	}
	return fmt.Errorf("at %.200s: %w", p.path, fmt.Errorf(format, args...))
}

type reader struct {
	shaped
	in *json.Decoder
}

func (r reader) next(t inspect.Type, at place) (any, error) {
	token, err := r.in.Token()
	if err != nil {
		return nil, err
	}
	return r.value(token, t, at)
}

func (r reader) value(token json.Token, t inspect.Type, at place) (any, error) {
	if at.depth > maxDepth {
		return nil, fmt.Errorf("the value is nested over %d levels deep", maxDepth)
	}
	text, isText := token.(string)
	number, isNumber := token.(json.Number)
	switch kind := t.Kind; {
	case token == nil && (kind == inspect.Pointer || kind == inspect.Map || kind == inspect.Time || kind == inspect.Any):
		return nil, nil
	case token == nil && t.Size == 0 && (kind == inspect.List || kind == inspect.Bytes):
		return nil, nil
	case kind == inspect.Pointer:
		return r.value(token, r.types[t.Elem], at.enter(""))
	case token == json.Delim('[') && (kind == inspect.List || kind == inspect.Any):
		return r.list(t, at)
	case token == json.Delim('{') && (kind == inspect.Struct || kind == inspect.Tuple):
		return r.fields(t, at)
	case token == json.Delim('{') && (kind == inspect.Map || kind == inspect.Any):
		return r.entries(t, at)
	case isNumber && kind == inspect.Any:
		if n, ok := new(big.Int).SetString(string(number), 10); ok {
			return n, nil
		}
		return float(string(number), 64, at)
	case kind == inspect.Any, kind == inspect.String && isText, kind == inspect.Bool && (token == true || token == false):
		return token, nil
	case isNumber && (kind == inspect.Int || kind == inspect.Uint):
		return integer(string(number), t, at)
	case isNumber && kind == inspect.Float:
		return float(string(number), t.Size, at)
	case kind == inspect.Float && (text == "NaN" || text == "+Inf" || text == "-Inf"):
		return float(text, t.Size, at)
	case isText && kind == inspect.Bytes:
		return byteString(text, t, at)
	case isText && kind == inspect.Time:
		stamp := strings.Replace(text, " ", "T", 1) // RFC 3339 allows a space there
		if _, err := time.Parse(time.RFC3339Nano, stamp); err == nil {
			return cbor.Tag{Number: 0, Content: stamp}, nil
		}
	}
	return nil, at.errorf("want %s, got %s", wanted(t), spell(token))
}

func wanted(t inspect.Type) string {
	switch {
	case t.Name == "time.Duration":
		return "an integer of nanoseconds"
	case textual[t.Name] != nil:
		return "a string"
	}
	return map[inspect.Kind]string{
		inspect.Bool: "true or false", inspect.Int: "an integer", inspect.Uint: "an integer", inspect.Float: "a number",
		inspect.String: "a string", inspect.Bytes: "a base64 string", inspect.Time: `a time such as "2030-01-31T12:00:00Z"`,
		inspect.List: "an array", inspect.Map: "an object", inspect.Struct: "an object", inspect.Tuple: "an object",
	}[t.Kind]
}

func spell(token json.Token) string {
	switch token {
	case nil:
		return "null"
	case json.Delim('['):
		return "an array"
	case json.Delim('{'):
		return "an object"
	}
	if text, ok := token.(string); ok {
		return fmt.Sprintf("the string %.40q", text)
	}
	return fmt.Sprintf("%.40s", fmt.Sprint(token))
}

// inner returns the type of a list's or a map's elements.
func (s shaped) inner(t inspect.Type) inspect.Type {
	if t.Kind == inspect.Any {
		return t
	}
	return s.types[t.Elem]
}

func (r reader) list(t inspect.Type, at place) (any, error) {
	list := []any{}
	for r.in.More() {
		v, err := r.next(r.inner(t), at.enter(fmt.Sprintf("[%d]", len(list))))
		if err != nil {
			return nil, err
		}
		list = append(list, v)
	}
	if t.Size > 0 && len(list) != t.Size {
		return nil, at.errorf("want %d elements, got %d", t.Size, len(list))
	}
	_, err := r.in.Token()
	return list, err
}

// object reads the members of an object. member returns each one's key and type.
func (r reader) object(at place, member func(name string) (any, inspect.Type, error)) (map[item]any, error) {
	members := make(map[item]any)
	for r.in.More() {
		token, err := r.in.Token()
		if err != nil {
			return nil, err
		}
		name, _ := token.(string)
		k, t, err := member(name)
		if err != nil {
			return nil, err
		}
		key, err := keyOf(k)
		if err != nil {
			return nil, err
		}
		if _, seen := members[key]; seen {
			return nil, at.errorf("%.100q appears twice", name)
		}
		if members[key], err = r.next(t, at.enter("."+name)); err != nil {
			return nil, err
		}
	}
	_, err := r.in.Token()
	return members, err
}

func keyOf(v any) (item, error) {
	data, err := cbor.Marshal(v)
	return item(data), err
}

func fieldIndex(t inspect.Type, name string) int {
	return slices.IndexFunc(t.Fields, func(f inspect.Field) bool { return f.Name == name })
}

// fieldKey returns the key of a field on the wire.
func fieldKey(f inspect.Field) any {
	if f.Numbered {
		if n, err := strconv.ParseInt(f.Name, 10, 64); err == nil {
			return n
		}
	}
	return f.Name
}

func (r reader) fields(t inspect.Type, at place) (any, error) {
	members, err := r.object(at, func(name string) (any, inspect.Type, error) {
		if n := fieldIndex(t, name); n >= 0 {
			return fieldKey(t.Fields[n]), r.types[t.Fields[n].Type], nil
		}
		var names []string
		for _, f := range t.Fields {
			names = append(names, f.Name)
		}
		if len(names) == 0 {
			return nil, t, at.errorf("no field %.100q; want {}", name)
		}
		return nil, t, at.errorf("no field %.100q; the fields are %s", name, strings.Join(names, ", "))
	})
	if t.Kind == inspect.Struct || err != nil {
		return members, err
	}
	tuple := make([]any, len(t.Fields))
	for n, f := range t.Fields {
		key, _ := keyOf(fieldKey(f)) // a string or an integer always encodes
		tuple[n] = members[key]
	}
	return tuple, nil
}

// quoted reports whether JSON writes the type as a string. A map's key of any
// other type is its JSON, inside a string.
func quoted(t inspect.Type) bool {
	return slices.Contains([]inspect.Kind{inspect.String, inspect.Bytes, inspect.Time, inspect.Any}, t.Kind)
}

func (r reader) entries(t inspect.Type, at place) (any, error) {
	return r.object(at, func(name string) (key any, _ inspect.Type, err error) {
		switch keyType, at := r.types[t.Key], at.enter(" (a key)"); {
		case t.Kind == inspect.Any:
			key = name
		case quoted(keyType) || !json.Valid([]byte(name)):
			key, err = r.value(name, keyType, at)
		default:
			key, err = r.readAt([]byte(name), t.Key, at)
		}
		return key, r.inner(t), err
	})
}
