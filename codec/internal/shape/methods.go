package shape

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"reflect"

	"github.com/fxamacker/cbor/v2"

	"github.com/stagecoach/stagecoach/internal/syntax"
)

// A methodPair is two one-method interfaces, by which a type writes and reads itself.
type methodPair struct {
	kind               Kind
	marshal, unmarshal reflect.Type
	// reads reports whether the unmarshal method can take the plain encoding of a type.
	reads func(reflect.Type) bool
}

func pairOf[Marshal, Unmarshal any](kind Kind, reads func(reflect.Type) bool) methodPair {
	return methodPair{kind, reflect.TypeFor[Marshal](), reflect.TypeFor[Unmarshal](), reads}
}

func always(reflect.Type) bool     { return true }
func isString(t reflect.Type) bool { return t.Kind() == reflect.String }

func isBytes(t reflect.Type) bool {
	return (t.Kind() == reflect.Slice || t.Kind() == reflect.Array) && t.Elem().Kind() == reflect.Uint8
}

var textPair = pairOf[encoding.TextMarshaler, encoding.TextUnmarshaler](TextMarshaler, isString)

// methodPairs has each format's pairs in order of preference.
var methodPairs = [...][]methodPair{
	syntax.CBOR: {
		pairOf[cbor.Marshaler, cbor.Unmarshaler](Marshaler, always),
		pairOf[encoding.BinaryMarshaler, encoding.BinaryUnmarshaler](BinaryMarshaler, isBytes),
		textPair,
	},
	syntax.JSON: {pairOf[json.Marshaler, json.Unmarshaler](Marshaler, always), textPair},
}

// pairFor returns the pair by which t writes itself. Failing that, it returns one whose
// unmarshal method can take the plain encoding of t.
func pairFor(t reflect.Type, pairs []methodPair) (methodPair, bool) {
	pointer := reflect.PointerTo(t)
	for _, pair := range pairs {
		if pointer.Implements(pair.marshal) {
			return pair, true
		}
	}
	for _, pair := range pairs {
		if pointer.Implements(pair.unmarshal) && pair.reads(t) {
			return pair, true
		}
	}
	return methodPair{}, false
}

func (p methodPair) check(t reflect.Type) *refusal {
	marshal, unmarshal := p.marshal.Method(0).Name, p.unmarshal.Method(0).Name
	if !reflect.PointerTo(t).Implements(p.unmarshal) {
		return refuse(fmt.Sprintf("%v has %s but cannot read itself back", t, marshal), "add "+unmarshal)
	}
	if !reflect.PointerTo(t).Implements(p.marshal) {
		return refuse(fmt.Sprintf("%v has %s, which would read what it did not write", t, unmarshal), "add "+marshal)
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	for f := range t.Fields() {
		promotes := f.Anonymous && (f.Type.Implements(p.marshal) || reflect.PointerTo(f.Type).Implements(p.marshal))
		if promotes && (t.NumField() > 1 || f.Type.Kind() == reflect.Pointer || f.Type.Kind() == reflect.Interface) {
			return refuse(fmt.Sprintf("its %s would stand for the whole struct", marshal), "give the field a name").under("." + f.Name)
		}
	}
	return nil
}

// AddressOf returns a pointer to v, or to a copy of it if it has no address.
func AddressOf(v reflect.Value) any {
	if v.CanAddr() {
		return v.Addr().Interface()
	}
	pointer := reflect.New(v.Type())
	pointer.Elem().Set(v)
	return pointer.Interface()
}

// Marshal calls the marshal method of a type that writes itself.
func (s *Shape) Marshal(v reflect.Value, format syntax.Format) ([]byte, error) {
	switch pointer := AddressOf(v); {
	case s.Type == bigFloatType:
		return marshalBigFloat(pointer.(*big.Float))
	case s.Kind == BinaryMarshaler:
		return pointer.(encoding.BinaryMarshaler).MarshalBinary()
	case s.Kind == TextMarshaler:
		return pointer.(encoding.TextMarshaler).MarshalText()
	case format == syntax.JSON:
		return pointer.(json.Marshaler).MarshalJSON()
	default:
		return pointer.(cbor.Marshaler).MarshalCBOR()
	}
}

var bigFloatType = reflect.TypeFor[big.Float]()

// marshalBigFloat writes f at the 64 bits of precision with which UnmarshalText reads it.
// Its own text is exact only at its own precision.
func marshalBigFloat(f *big.Float) ([]byte, error) {
	asRead := new(big.Float).SetPrec(64).Set(f)
	if asRead.Cmp(f) != 0 {
		return nil, errors.New("a big.Float is read with 64 bits of precision, and this one needs more; send a big.Rat")
	}
	return asRead.MarshalText()
}

// Unmarshal calls the method that reads what Marshal wrote.
func (s *Shape) Unmarshal(v reflect.Value, format syntax.Format, data []byte) error {
	switch pointer := AddressOf(v); {
	case s.Kind == BinaryMarshaler:
		return pointer.(encoding.BinaryUnmarshaler).UnmarshalBinary(data)
	case s.Kind == TextMarshaler:
		return pointer.(encoding.TextUnmarshaler).UnmarshalText(data)
	case format == syntax.JSON:
		return pointer.(json.Unmarshaler).UnmarshalJSON(data)
	default:
		return pointer.(cbor.Unmarshaler).UnmarshalCBOR(data)
	}
}
