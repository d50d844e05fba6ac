package codec

import (
	"bytes"
	"encoding/json"
	"reflect"
)

// JSON encodes bodies with encoding/json. It refuses the values that JSON
// cannot hold: NaN, infinities and strings that are not UTF-8.
var JSON Codec = &format{
	name:         "json",
	encode:       appendJSON,
	decode:       json.Unmarshal,
	scan:         scanJSON,
	count:        countJSON,
	tags:         []string{"json"},
	marshalers:   []marshaler{marshalerOf[json.Marshaler, json.Unmarshaler](), textMarshaler},
	mapKey:       isJSONKey,
	needsUTF8:    true,
	needsAddress: true,
}

func appendJSON(buf []byte, v any) ([]byte, error) {
	// Only an addressable value has its pointer methods called, such as big.Int's.
	p := reflect.New(reflect.TypeOf(v))
	p.Elem().Set(reflect.ValueOf(v))

	out := bytes.NewBuffer(buf)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(p.Interface()); err != nil {
		return buf, err
	}
	return out.Bytes()[:out.Len()-1], nil // without Encode's newline
}

func isJSONKey(t reflect.Type) bool {
	writes, reads := t.Implements(textMarshaler.out), reflect.PointerTo(t).Implements(textMarshaler.in)
	if t.Kind() == reflect.String {
		return !reads // it would be written as it is, but read by UnmarshalText
	}
	zero := reflect.Zero(t)
	return writes == reads && (writes || zero.CanInt() || zero.CanUint())
}
