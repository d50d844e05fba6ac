package codec

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
)

var timeType = reflect.TypeFor[time.Time]()

// A typeCheck walks a type. It refuses what can never arrive equal, and builds
// a guard for what depends on the value.
type typeCheck struct {
	*format
	seen map[typeUse]*guard
}

type typeUse struct {
	t           reflect.Type
	addressable bool
}

func (c typeCheck) visit(t reflect.Type, path string, addressable bool) (*guard, error) {
	use := typeUse{t, addressable || !c.needsAddress}
	if g, ok := c.seen[use]; ok {
		return g, nil
	}
	g := new(guard)
	c.seen[use] = g // a type that contains itself finds this, and so keeps its guard
	if err := c.fill(g, t, path, use.addressable); err != nil {
		return nil, err
	}
	if g.idle() {
		c.seen[use] = nil
	}
	return c.seen[use], nil
}

func (c typeCheck) fill(g *guard, t reflect.Type, path string, addressable bool) (err error) {
	if t == timeType {
		g.test = wholeMinuteZone
		return nil
	}
	if m, ok := c.marshalerFor(t); ok {
		return checkMarshaler(m, t, path, addressable)
	}
	switch t.Kind() {
	case reflect.Chan, reflect.Func, reflect.Uintptr, reflect.UnsafePointer:
		return fmt.Errorf("%s: a %v means nothing in another process; remove it or %s", path, t.Kind(), c.skipHint())
	case reflect.Complex64, reflect.Complex128:
		return fmt.Errorf("%s: complex numbers have no encoding; use two floats", path)
	case reflect.Interface:
		return fmt.Errorf("%s: an interface loses its dynamic type; use a concrete type, or a struct with a pointer for each case", path)
	case reflect.String:
		if c.needsUTF8 {
			g.test = validUTF8
		}
	case reflect.Pointer:
		elem := t.Elem()
		if elem.Kind() == reflect.Pointer {
			return fmt.Errorf("%s: a pointer to a pointer has two nils and one null; use a single pointer", path)
		}
		if elem.Kind() == reflect.Slice || elem.Kind() == reflect.Map || elem == timeType {
			g.test = c.pointsToValue
		}
		g.elem, err = c.visit(elem, path, true)
	case reflect.Slice, reflect.Array:
		g.elem, err = c.visit(t.Elem(), path+"[]", addressable || t.Kind() == reflect.Slice)
	case reflect.Map:
		if t.Key().Kind() == reflect.Pointer || !c.mapKey(t.Key()) {
			return fmt.Errorf("%s: %v cannot be a map key; use a string or an integer", path, t.Key())
		}
		if g.key, err = c.visit(t.Key(), path+"[key]", false); err == nil {
			g.elem, err = c.visit(t.Elem(), path+"[]", false)
		}
	case reflect.Struct:
		err = c.fields(g, t, path, addressable, map[string]string{}, nil)
	}
	return err
}

// fields checks the fields of t. Those of an embedded struct share the names of
// the outer structs; names maps each name on the wire to its field's path.
func (c typeCheck) fields(g *guard, t reflect.Type, path string, addressable bool, names map[string]string, outer []reflect.Type) error {
	if slices.Contains(outer, t) {
		return fmt.Errorf("%s: %v embeds itself; give the field a name", path, t)
	}
	for f := range t.Fields() {
		name, target, skip := c.field(f)
		if skip {
			continue
		}
		path, flat, indirect := path+"."+f.Name, target != nil, f.Type.Kind() == reflect.Pointer
		if !f.IsExported() && (!flat || indirect) {
			return fmt.Errorf("%s: an unexported field would be lost; export it or %s", path, c.skipHint())
		}

		var inner *guard
		var err error
		if flat {
			inner = new(guard)
			err = c.fields(inner, target, path, addressable || indirect, names, append(outer, t))
			if inner.idle() {
				inner = nil
			} else if indirect {
				inner = &guard{elem: inner}
			}
		} else {
			if other, taken := names[name]; taken {
				return fmt.Errorf("%s: the name %q is taken by %s; rename one of them", path, name, other)
			}
			names[name] = path
			inner, err = c.visit(f.Type, path, addressable)
		}
		if err != nil {
			return err
		}
		if inner != nil {
			g.fields = append(g.fields, fieldGuard{f.Index[0], inner})
		}
	}
	return nil
}

// field returns a field's name on the wire, or else the embedded struct whose
// fields stand in its place.
func (f *format) field(field reflect.StructField) (name string, embedded reflect.Type, skip bool) {
	tag := f.tag(field)
	name, _, _ = strings.Cut(tag, ",")
	target := field.Type
	if target.Kind() == reflect.Pointer {
		target = target.Elem()
	}
	if field.Anonymous && target.Kind() == reflect.Struct && name == "" {
		embedded = target
	}
	return cmp.Or(name, field.Name), embedded, tag == "-" || field.Name == "_"
}

func (f *format) tag(field reflect.StructField) string {
	for _, key := range f.tags {
		if tag := field.Tag.Get(key); tag != "" {
			return tag
		}
	}
	return ""
}

func (f *format) skipHint() string { return fmt.Sprintf("tag it `%s:\"-\"`", f.tags[0]) }

// marshalerFor finds the methods, if any, by which t writes itself.
func (f *format) marshalerFor(t reflect.Type) (marshaler, bool) {
	for _, m := range f.marshalers {
		if reflect.PointerTo(t).Implements(m.out) {
			return m, true
		}
	}
	return marshaler{}, false
}

func checkMarshaler(m marshaler, t reflect.Type, path string, addressable bool) error {
	method := m.out.Method(0).Name
	if !reflect.PointerTo(t).Implements(m.in) {
		return fmt.Errorf("%s: %v has %s but cannot read itself back; add %s", path, t, method, m.in.Method(0).Name)
	}
	if !addressable && !t.Implements(m.out) {
		return fmt.Errorf("%s: %s needs a pointer, which a map cannot give; use *%v", path, method, t)
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	for f := range t.Fields() {
		promotes := f.Anonymous && (f.Type.Implements(m.out) || reflect.PointerTo(f.Type).Implements(m.out))
		if promotes && (t.NumField() > 1 || f.Type.Kind() == reflect.Pointer || f.Type.Kind() == reflect.Interface) {
			return fmt.Errorf("%s.%s: its %s would stand for the whole struct; give the field a name", path, f.Name, method)
		}
	}
	return nil
}
