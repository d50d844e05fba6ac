package protobuf

import (
	"reflect"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// shallow reports whether the type of message t is known to bound its depth.
func shallow(t reflect.Type) (answer bool) {
	defer func() {
		// There is no descriptor in the zero value of a dynamic message, nor before the
		// init of generated code, which runs after the declarations in its package.
		if recover() != nil {
			answer = generated(t.Elem()) && bounded(t.Elem(), structParts, map[reflect.Type]bool{})
		}
	}()
	m := emptyMessage(t).Descriptor()
	return bounded(m, messageParts, map[protoreflect.MessageDescriptor]bool{})
}

// bounded reports whether all that m can hold is known, and nothing in it can hold
// itself. In seen, those still open are false.
func bounded[M comparable](m M, parts func(M) (inner []M, known bool), seen map[M]bool) bool {
	if answer, ok := seen[m]; ok {
		return answer
	}
	seen[m] = false
	inner, known := parts(m)
	seen[m] = known && !slices.ContainsFunc(inner, func(part M) bool { return !bounded(part, parts, seen) })
	return seen[m]
}

func messageParts(m protoreflect.MessageDescriptor) (inner []protoreflect.MessageDescriptor, known bool) {
	for i := range m.Fields().Len() {
		if part := m.Fields().Get(i).Message(); part != nil {
			inner = append(inner, part)
		}
	}
	return inner, !m.IsPlaceholder() && m.ExtensionRanges().Len() == 0
}

// structParts goes by the generated struct, which does not say what a oneof holds.
func structParts(t reflect.Type) (inner []reflect.Type, known bool) {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		return []reflect.Type{t.Elem()}, true
	case reflect.Struct:
		for f := range t.Fields() {
			if f.Tag.Get("protobuf") != "" {
				inner = append(inner, f.Type)
			} else if f.Name != "state" && f.Name != "sizeCache" && f.Name != "unknownFields" {
				return nil, false
			}
		}
	}
	return inner, t.Kind() != reflect.Interface
}

// generated reports whether t begins as the structs of protoc-gen-go do.
func generated(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.NumField() > 0 && t.Field(0).Type.Name() == "MessageState"
}

// tooDeep applies the decoder's limit on the sender's side, where the library
// has none and a cycle would end the process with a stack overflow.
func tooDeep(m protoreflect.Message, room int) (deep bool) {
	if room <= 0 {
		return true
	}
	m.Range(func(field protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		switch {
		case field.Message() == nil:
		case field.IsList():
			for i := 0; !deep && i < v.List().Len(); i++ {
				deep = tooDeep(v.List().Get(i).Message(), room-1)
			}
		case !field.IsMap():
			deep = tooDeep(v.Message(), room-1)
		case field.MapValue().Message() != nil:
			deep = entryTooDeep(v.Map(), room-1)
		}
		return !deep
	})
	return deep
}

func entryTooDeep(entries protoreflect.Map, room int) (deep bool) {
	entries.Range(func(_ protoreflect.MapKey, v protoreflect.Value) bool {
		deep = tooDeep(v.Message(), room-1)
		return !deep
	})
	return deep
}
