// Package shape checks a Go type once, and says how its values look in CBOR or
// JSON. Encoding, decoding and measuring a body all follow the one [Plan] that results.
package shape

import (
	"bytes"
	"reflect"

	"github.com/stagecoach/stagecoach/internal/syntax"
)

// Kind says how the values of a type are written.
type Kind uint8

const (
	Bool Kind = iota
	Int
	Uint
	Float
	String
	Bytes     // a slice; Elem is set, since a list of numbers is also read
	ByteArray // CBOR only; Elem is set likewise
	Time
	BigInt // CBOR only
	Number // a json.Number, in JSON only
	Quoted // JSON only: Elem, written inside a string

	Pointer // to Elem
	Slice   // of Elem
	Array   // of Elem
	Map     // from Key to Elem
	Struct  // a map of Fields
	Tuple   // a list of Fields
	Sum     // a map with one entry, which is one of Fields
	Any     // one of Fields, told apart by the kind of its token

	// These write themselves.
	Marshaler // with MarshalCBOR or MarshalJSON
	BinaryMarshaler
	TextMarshaler
)

// A Shape describes one type. It never changes once Compile has returned.
type Shape struct {
	Kind      Kind
	Type      reflect.Type
	Len       int           // of an array
	Empty     reflect.Value // of a slice or a map: one that is not nil
	Key, Elem *Shape
	Fields    []Field
	// Optional reports whether a value may lack some of Fields.
	Optional bool
	// Plain is how a type is written that has an unmarshal method and no marshal method.
	Plain *Shape

	size         int64 // of Type
	embeddedSize int64 // of all that its embedded pointers can point to
	byName       map[string]int
	byNumber     map[int64]int
	byToken      [syntax.Invalid + 1]uint8 // of an Any
}

// A Field is a field of a struct, or a case of an interface.
type Field struct {
	*Shape
	Name string
	// Label is the key as the format writes it, with what separates it from the value.
	Label string
	// Index leads from the struct to the field, through any embedded structs.
	Index []int
	// Omit reports whether a value is left out. It is nil if none is.
	Omit func(reflect.Value) bool
	// Group is set for one field behind each embedded pointer, and has the others there.
	// The field is written if none of them is, since the pointer would else arrive as nil.
	Group []Field

	pointers int // how many embedded pointers Index goes through
}

// NextField reads a key of a Struct or a Sum, and returns its place in Fields, or -1
// and the key's token. Keys mostly come in order, so it tries Fields[expected] first.
func (s *Shape) NextField(in *syntax.Scanner, expected int) (int, syntax.Token) {
	if expected < len(s.Fields) && in.At(s.Fields[expected].Label) {
		in.Pass(s.Fields[expected].Label)
		return expected, syntax.Token{}
	}
	key := in.Next()
	return s.find(in, key), key
}

func (s *Shape) find(in *syntax.Scanner, key syntax.Token) int {
	if n, ok := key.Int64(); ok {
		if i, ok := s.byNumber[n]; ok {
			return i
		}
	}
	if key.Kind != syntax.Text {
		return -1
	}
	var scratch [64]byte
	name := in.Content(key, scratch[:0])
	if i, ok := s.byName[string(name)]; ok {
		return i
	}
	if in.Format() == syntax.JSON && s.Kind == Struct {
		for i := range s.Fields {
			if bytes.EqualFold(name, []byte(s.Fields[i].Name)) {
				return i
			}
		}
	}
	return -1
}
