package shape

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"reflect"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/internal/fieldtag"
	"github.com/stagecoach/stagecoach/internal/syntax"
)

// A Plan is a checked type in one format.
type Plan struct {
	Format  syntax.Format
	Root    *Shape
	perByte int64 // the most memory that one byte of a body can decode to
}

// Sums has the cases of each declared interface, by their names.
type Sums map[reflect.Type]map[string]reflect.Type

// Compile returns the plan of t, or says why its values cannot arrive equal.
func Compile(t reflect.Type, format syntax.Format, sums Sums) (*Plan, error) {
	c := compiler{format, sums, map[reflect.Type]*Shape{}}
	root, refused := c.shapeOf(t)
	if refused != nil {
		return nil, fmt.Errorf("codec: %v cannot carry %v%v", format, t, refused)
	}
	plan := &Plan{Format: format, Root: root}
	for _, s := range c.seen {
		plan.perByte = max(plan.perByte, s.worstPerByte())
	}
	return plan, nil
}

type compiler struct {
	format syntax.Format
	sums   Sums
	seen   map[reflect.Type]*Shape
}

func (c compiler) shapeOf(t reflect.Type) (*Shape, *refusal) {
	if s, ok := c.seen[t]; ok {
		return s, nil
	}
	s := &Shape{Type: t, size: int64(t.Size())}
	c.seen[t] = s // a type that contains itself finds this, with its Kind set
	refused := c.fill(s)
	if t.Kind() != reflect.Interface { // anybody can declare the cases of one
		refused = refused.declaredIn(t.PkgPath())
	}
	return s, refused
}

var (
	timeType   = reflect.TypeFor[time.Time]()
	bigIntType = reflect.TypeFor[big.Int]()
	numberType = reflect.TypeFor[json.Number]()
)

func (c compiler) fill(s *Shape) *refusal {
	switch {
	case s.Type == timeType:
		s.Kind = Time
	case s.Type == bigIntType && c.format == syntax.CBOR:
		s.Kind = BigInt
	case s.Type == numberType && c.format == syntax.JSON:
		s.Kind = Number
	default:
		if pair, ok := pairFor(s.Type, methodPairs[c.format]); ok {
			return c.fillByMethods(s, pair)
		}
		return c.fillPlain(s)
	}
	return nil
}

func (c compiler) fillByMethods(s *Shape, pair methodPair) *refusal {
	s.Kind = pair.kind
	if reflect.PointerTo(s.Type).Implements(pair.marshal) {
		return pair.check(s.Type)
	}
	s.Plain = &Shape{Type: s.Type, size: s.size}
	return c.fillPlain(s.Plain)
}

// fillPlain goes by the type's kind alone.
func (c compiler) fillPlain(s *Shape) (refused *refusal) {
	switch kind := s.Type.Kind(); kind {
	case reflect.Bool:
		s.Kind = Bool
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		s.Kind = Int
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		s.Kind = Uint
	case reflect.Float32, reflect.Float64:
		s.Kind = Float
	case reflect.String:
		s.Kind = String
	case reflect.Pointer:
		if s.Type.Elem().Kind() == reflect.Pointer {
			return refuse("a pointer to a pointer has two nils and one null", "use a single pointer")
		}
		s.Kind = Pointer
		s.Elem, refused = c.shapeOf(s.Type.Elem())
	case reflect.Slice, reflect.Array:
		return c.fillList(s)
	case reflect.Map:
		return c.fillMap(s)
	case reflect.Struct:
		return c.fillStruct(s)
	case reflect.Interface:
		return c.fillInterface(s)
	case reflect.Complex64, reflect.Complex128:
		return refuse("complex numbers have no encoding", "use two floats")
	default:
		return refuse(fmt.Sprintf("a %v means nothing in another process", kind), "remove it or "+c.skipHint())
	}
	return refused
}

func (c compiler) fillList(s *Shape) (refused *refusal) {
	elem := s.Type.Elem()
	isByte := elem.Kind() == reflect.Uint8
	_, hasMethods := pairFor(elem, methodPairs[c.format])
	// CBOR packs every kind of byte, whatever its methods. JSON packs a slice of plain ones.
	switch isSlice := s.Type.Kind() == reflect.Slice; {
	case isSlice && isByte && (c.format == syntax.CBOR || !hasMethods):
		s.Kind, s.Empty = Bytes, reflect.MakeSlice(s.Type, 0, 0)
	case isSlice:
		s.Kind, s.Empty = Slice, reflect.MakeSlice(s.Type, 0, 0)
	case isByte && c.format == syntax.CBOR:
		s.Kind, s.Len = ByteArray, s.Type.Len()
	default:
		s.Kind, s.Len = Array, s.Type.Len()
	}
	s.Elem, refused = c.shapeOf(elem)
	return refused.under("[]")
}

func (c compiler) fillMap(s *Shape) (refused *refusal) {
	s.Kind, s.Empty = Map, reflect.MakeMap(s.Type)
	s.Key, refused = c.keyOf(s.Type.Key())
	if refused != nil {
		return refused.under("[key]")
	}
	s.Elem, refused = c.shapeOf(s.Type.Elem())
	return refused.under("[]")
}

func (c compiler) keyOf(t reflect.Type) (*Shape, *refusal) {
	unfit := refuse(fmt.Sprintf("%v cannot be a map key", t), "use a string or an integer")
	if c.format == syntax.CBOR || t == timeType {
		if c.holdsReference(t) {
			return nil, unfit
		}
		return c.shapeOf(t)
	}
	// JSON's keys are strings, so its own marshal methods do not apply to them.
	key := &Shape{Type: t, size: int64(t.Size())}
	if pair, ok := pairFor(t, []methodPair{textPair}); ok {
		key.Kind = TextMarshaler
		return key, pair.check(t).declaredIn(t.PkgPath())
	}
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.String:
		key.Kind = String
		return key, nil
	case zero.CanInt() || zero.CanUint():
		return quote(key), c.fillPlain(key)
	}
	return nil, unfit
}

// holdsReference reports whether a key of type t would arrive with a pointer or an
// interface in it, which need not equal the one that was sent.
func (c compiler) holdsReference(t reflect.Type) bool {
	if pair, ok := pairFor(t, methodPairs[c.format]); ok && reflect.PointerTo(t).Implements(pair.marshal) {
		return false
	}
	switch t.Kind() {
	case reflect.Array:
		return c.holdsReference(t.Elem())
	case reflect.Struct:
		for f := range t.Fields() {
			if f.IsExported() && !fieldtag.Of(f, c.format).Skip && c.holdsReference(f.Type) {
				return true
			}
		}
	}
	return t.Kind() == reflect.Pointer || t.Kind() == reflect.Interface
}

func quote(s *Shape) *Shape { return &Shape{Kind: Quoted, Type: s.Type, Elem: s, size: s.size} }

func (c compiler) fillInterface(s *Shape) *refusal {
	cases, declared := c.sums[s.Type]
	switch {
	case declared:
		s.Kind = Sum
		for _, name := range slices.Sorted(maps.Keys(cases)) {
			inner, refused := c.shapeOf(cases[name])
			if refused != nil {
				return refused.under(fmt.Sprintf(".(%v)", cases[name]))
			}
			c.addNamed(s, Field{Shape: inner, Name: name})
		}
	case s.Type.NumMethod() == 0:
		c.fillAny(s)
	case s.Type == reflect.TypeFor[error]():
		return refuse("an interface loses its dynamic type", "send the error's text, or return it from the handler")
	default:
		return refuse("an interface loses its dynamic type", "declare its cases with codec.Sum")
	}
	return nil
}
