package shape

import (
	"reflect"

	"github.com/stagecoach/stagecoach/internal/fieldtag"
	"github.com/stagecoach/stagecoach/internal/syntax"
)

// omitRule returns the test for the values of a field that are left out, or nil.
func (c compiler) omitRule(s *Shape, tag fieldtag.Tag) func(reflect.Value) bool {
	empty, zero := isEmpty, zeroTest(s.Type)
	if c.format == syntax.CBOR && (s.Kind == BinaryMarshaler || s.Kind == TextMarshaler) {
		empty = reflect.Value.IsZero // it is written as a string, whatever its kind
	}
	switch {
	case tag.Has("omitempty") && tag.Has("omitzero"):
		return func(v reflect.Value) bool { return empty(v) || zero(v) }
	case tag.Has("omitempty"):
		return empty
	case tag.Has("omitzero"):
		return zero
	case s.Kind == Marshaler && s.Type.Kind() == reflect.Slice && isBytes(s.Type):
		return reflect.Value.IsNil // a RawMessage would read null as its content
	}
	return nil
}

func isEmpty(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Array, reflect.Map, reflect.Slice:
		return v.Len() == 0
	case reflect.Struct:
		return false
	}
	return v.IsZero()
}

type zeroer interface{ IsZero() bool }

// zeroTest trusts a type's own IsZero, if it has one.
func zeroTest(t reflect.Type) func(reflect.Value) bool {
	switch zeroerType := reflect.TypeFor[zeroer](); {
	case t.Kind() == reflect.Pointer && t.Implements(zeroerType):
		return func(v reflect.Value) bool { return v.IsNil() || v.Interface().(zeroer).IsZero() }
	case reflect.PointerTo(t).Implements(zeroerType):
		return func(v reflect.Value) bool { return AddressOf(v).(zeroer).IsZero() }
	}
	return reflect.Value.IsZero
}
