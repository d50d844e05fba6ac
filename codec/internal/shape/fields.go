package shape

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"github.com/stagecoach/stagecoach/internal/fieldtag"
	"github.com/stagecoach/stagecoach/internal/syntax"
)

func (c compiler) skipHint() string { return fmt.Sprintf("tag it `%v:\"-\"`", c.format) }

func (c compiler) fillStruct(s *Shape) *refusal {
	s.Kind = Struct
	if fieldtag.IsTuple(s.Type, c.format) {
		s.Kind = Tuple
	}
	return fieldWalk{compiler: c, into: s, paths: map[string]string{}}.addAll(s.Type)
}

// A fieldWalk collects the fields of a struct, and of the structs that it embeds.
type fieldWalk struct {
	compiler
	into  *Shape
	paths map[string]string // from each name on the wire to the field that has it

	// These say where the walk is.
	path     string
	index    []int
	outer    []reflect.Type
	pointers int
}

func (w fieldWalk) addAll(t reflect.Type) *refusal {
	if slices.Contains(w.outer, t) {
		return refuse(fmt.Sprintf("%v embeds itself", t), "give the field a name")
	}
	w.outer = append(slices.Clip(w.outer), t)
	for f := range t.Fields() {
		refused := w.add(f)
		if refused != nil {
			return refused.under("." + f.Name)
		}
	}
	return nil
}

func (w fieldWalk) add(f reflect.StructField) *refusal {
	tag := fieldtag.Of(f, w.format)
	if tag.Skip {
		return nil
	}
	w.path += "." + f.Name
	w.index = slices.Concat(w.index, f.Index)
	target, isPointer := f.Type, f.Type.Kind() == reflect.Pointer
	if isPointer {
		target = f.Type.Elem()
	}
	switch flat := f.Anonymous && tag.Name == "" && target.Kind() == reflect.Struct; {
	case !f.IsExported() && (!flat || isPointer):
		return refuse("an unexported field would be lost", "export it or "+w.skipHint()).declaredIn(f.PkgPath)
	case !flat:
		return w.addLeaf(f, tag)
	case isPointer:
		return w.addBehindPointer(target)
	}
	return w.addAll(target).declaredIn(target.PkgPath())
}

func (w fieldWalk) addBehindPointer(target reflect.Type) *refusal {
	s, start := w.into, len(w.into.Fields)
	w.pointers++
	refused := w.addAll(target).declaredIn(target.PkgPath())
	if refused != nil {
		return refused
	}
	added := s.Fields[start:]
	first := slices.IndexFunc(added, func(f Field) bool { return f.pointers == w.pointers })
	switch {
	case s.Kind == Tuple:
		return refuse("a toarray struct cannot tell whether an embedded pointer is nil", "give the field a name")
	case first < 0:
		return refuse("an embedded pointer with no field of its own would arrive as nil", "give the field a name or "+w.skipHint())
	}
	added[first].Group = slices.Delete(slices.Clone(added), first, first+1)
	s.Optional = true
	s.embeddedSize += Allocation(int64(target.Size()))
	return nil
}

func (w fieldWalk) addLeaf(f reflect.StructField, tag fieldtag.Tag) *refusal {
	inner, refused := w.shapeOf(f.Type)
	if refused != nil {
		return refused
	}
	field := Field{Shape: inner, Name: cmp.Or(tag.Name, f.Name), Index: w.index, pointers: w.pointers}
	if w.into.Kind == Struct {
		field.Omit = w.omitRule(inner, tag)
		w.into.Optional = w.into.Optional || field.Omit != nil
	}
	if w.format == syntax.JSON && tag.Has("string") {
		field.Shape = quoteScalar(inner)
	}
	if w.format == syntax.CBOR && tag.Has("keyasint") && w.into.Kind == Struct {
		n, err := strconv.ParseInt(field.Name, 10, 64)
		if err != nil {
			return refuse(fmt.Sprintf("keyasint needs a number, not %q", field.Name), "put one in the tag")
		}
		field.Name = strconv.FormatInt(n, 10)
		w.addNumbered(w.into, field, n)
	} else {
		w.addNamed(w.into, field)
	}
	if other, taken := w.paths[field.Name]; taken {
		return refuse(fmt.Sprintf("the name %q is taken by %s", field.Name, other), "rename one of them")
	}
	w.paths[field.Name] = w.path
	return nil
}

func (c compiler) addNamed(s *Shape, f Field) {
	label, _ := c.format.Writer().Text(nil, f.Name) // a name that JSON accepts in a tag or a sum is UTF-8
	f.Label = string(c.format.Colon(label))
	if s.byName == nil {
		s.byName = map[string]int{}
	}
	s.byName[f.Name] = len(s.Fields)
	s.Fields = append(s.Fields, f)
}

func (c compiler) addNumbered(s *Shape, f Field, n int64) {
	f.Label = string(c.format.Writer().Int(nil, n))
	if s.byNumber == nil {
		s.byNumber = map[int64]int{}
	}
	s.byNumber[n] = len(s.Fields)
	s.Fields = append(s.Fields, f)
}

// quoteScalar applies JSON's "string" option, which other types than scalars ignore.
func quoteScalar(s *Shape) *Shape {
	if written := cmp.Or(s.Plain, s); written.Kind <= String || written.Kind == Number {
		return quote(s)
	}
	if s.Kind != Pointer || s.Elem == nil || s.Type.Name() != "" {
		return s
	}
	pointer := *s
	pointer.Elem = quoteScalar(s.Elem)
	if pointer.Elem == s.Elem {
		return s
	}
	return &pointer
}
