package shape

import (
	"reflect"

	"github.com/stagecoach/stagecoach/codec/internal/syntax"
)

// omitRule returns the test for the values that a field's tag leaves out, or nil.
func (c compiler) omitRule(s *Shape, tag tag) func(reflect.Value) bool {
	empty := isEmpty
	if c.format == syntax.CBOR && s.Kind >= Marshaler {
		empty = s.writesNothing
	}
	zero := zeroTest(s.Type)
	switch {
	case tag.has("omitempty") && tag.has("omitzero"):
		return func(v reflect.Value) bool { return empty(v) || zero(v) }
	case tag.has("omitempty"):
		return empty
	case tag.has("omitzero"):
		return zero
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

// writesNothing is CBOR's test for an empty value of a type that writes itself.
func (s *Shape) writesNothing(v reflect.Value) bool {
	if s.Kind == Marshaler || !v.IsZero() {
		return false
	}
	written, err := s.Marshal(v, syntax.CBOR)
	return err == nil && len(written) == 0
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
