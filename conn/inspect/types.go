package inspect

import (
	"cmp"
	"encoding"
	"encoding/json"
	"maps"
	"math/big"
	"reflect"
	"slices"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/stagecoach/stagecoach/internal/fieldtag"
	"github.com/stagecoach/stagecoach/internal/syntax"
)

// Kind is how a type looks on the wire.
type Kind string

const (
	Bool    Kind = "bool"
	Int     Kind = "int"   // of Size bits, or of any size if that is 0
	Uint    Kind = "uint"  // of Size bits
	Float   Kind = "float" // of Size bits
	String  Kind = "string"
	Bytes   Kind = "bytes" // exactly Size of them, unless that is 0
	Time    Kind = "time"
	List    Kind = "list" // of Elem; exactly Size of them, unless that is 0
	Map     Kind = "map"  // from Key to Elem
	Struct  Kind = "struct"
	Tuple   Kind = "tuple"   // a struct that travels as a list
	Sum     Kind = "sum"     // a map with one entry, which is one of Fields; or null
	Pointer Kind = "pointer" // Elem, or null
	Any     Kind = "any"     // JSON's kinds of value, or a type that writes its own CBOR or JSON
	Opaque  Kind = "opaque"  // only its codec knows
)

// Type is one type of a Message. Key and Elem are indexes in Message.Types.
type Type struct {
	Kind   Kind
	Name   string  `json:",omitempty"` // in Go, if it is not built in
	Size   int     `json:",omitempty"`
	Key    int     `json:",omitempty"`
	Elem   int     `json:",omitempty"`
	Fields []Field `json:",omitempty"`
}

// Field is one field of a struct or one case of a sum, under its name on the wire.
type Field struct {
	Name     string
	Type     int
	Numbered bool `json:",omitempty"` // its key is the integer that Name spells
}

// typeWalk describes types as the default, CBOR and JSON codecs write them.
type typeWalk struct {
	format syntax.Format
	codec  casesCodec
	types  []Type
	seen   map[reflect.Type]int
}

func (w *typeWalk) add(t reflect.Type) int {
	i, ok := w.seen[t]
	if !ok {
		i = len(w.types)
		w.seen[t], w.types = i, append(w.types, Type{})
		described := w.describe(t)
		if t.PkgPath() != "" {
			described.Name = t.String()
		}
		w.types[i] = described
	}
	return i
}

func has[I any](t reflect.Type) bool { return reflect.PointerTo(t).Implements(reflect.TypeFor[I]()) }

func (w *typeWalk) describe(t reflect.Type) Type {
	isJSON := w.format == syntax.JSON
	switch zero, kind := reflect.Zero(t), t.Kind(); {
	case t == reflect.TypeFor[time.Time]():
		return Type{Kind: Time}
	case t == reflect.TypeFor[big.Int]():
		return Type{Kind: Int}
	case isJSON && (has[json.Marshaler](t) || t == reflect.TypeFor[json.Number]()), !isJSON && has[cbor.Marshaler](t):
		return Type{Kind: Any}
	case !isJSON && has[encoding.BinaryMarshaler](t):
		return Type{Kind: Bytes}
	case has[encoding.TextMarshaler](t), kind == reflect.String:
		return Type{Kind: String}
	case kind == reflect.Bool:
		return Type{Kind: Bool}
	case zero.CanInt():
		return Type{Kind: Int, Size: t.Bits()}
	case zero.CanUint():
		return Type{Kind: Uint, Size: t.Bits()}
	case zero.CanFloat():
		return Type{Kind: Float, Size: t.Bits()}
	case kind == reflect.Pointer:
		return Type{Kind: Pointer, Elem: w.add(t.Elem())}
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return Type{Kind: Bytes}
	case kind == reflect.Slice:
		return Type{Kind: List, Elem: w.add(t.Elem())}
	case kind == reflect.Array && t.Elem().Kind() == reflect.Uint8 && !isJSON:
		return Type{Kind: Bytes, Size: t.Len()}
	case kind == reflect.Array:
		return Type{Kind: List, Size: t.Len(), Elem: w.add(t.Elem())}
	case kind == reflect.Map:
		return Type{Kind: Map, Key: w.add(t.Key()), Elem: w.add(t.Elem())}
	case kind == reflect.Struct:
		if fieldtag.IsTuple(t, w.format) {
			return Type{Kind: Tuple, Fields: w.fields(t)}
		}
		return Type{Kind: Struct, Fields: w.fields(t)}
	case w.codec.Cases(t) != nil:
		return Type{Kind: Sum, Fields: w.cases(t)}
	}
	return Type{Kind: Any}
}

func (w *typeWalk) cases(t reflect.Type) (fields []Field) {
	cases := w.codec.Cases(t)
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		fields = append(fields, Field{Name: name, Type: w.add(cases[name])})
	}
	return fields
}

// fields relies on the codec's check, which has refused a struct that embeds
// itself or uses a name twice.
func (w *typeWalk) fields(t reflect.Type) (fields []Field) {
	for f := range t.Fields() {
		tag, inner := fieldtag.Of(f, w.format), f.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		switch name := cmp.Or(tag.Name, f.Name); {
		case tag.Skip:
		case f.Anonymous && tag.Name == "" && inner.Kind() == reflect.Struct:
			fields = append(fields, w.fields(inner)...)
		case w.format == syntax.JSON && tag.Has("string"):
			fields = append(fields, Field{Name: name, Type: w.add(reflect.TypeFor[any]())})
		default:
			fields = append(fields, Field{name, w.add(f.Type), w.format == syntax.CBOR && tag.Has("keyasint")})
		}
	}
	return fields
}
