package writable

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Value is a class that implements Hadoop's Writable. A pointer to the Go type
// must have these methods.
type Value interface {
	// JavaClass returns the name of the class, such as "com.example.Point".
	JavaClass() string
	Write(*Output)
	ReadFields(*Input)
}

// Enum is a string type that stands for a Java enum, and holds a constant's name.
type Enum interface {
	// JavaEnum returns the name of the class.
	JavaEnum() string
}

// Superclass is a struct that stands for a Writable class whose values are of its
// subclasses. It has a field for each, a pointer to a Value. At most one is set, and
// none stands for null.
type Superclass interface {
	// JavaSuperclass returns the name of the class that the method declares.
	JavaSuperclass() string
}

// Text is org.apache.hadoop.io.Text.
type Text string

// JavaClass, Write and ReadFields implement Value.
func (Text) JavaClass() string       { return "org.apache.hadoop.io.Text" }
func (t Text) Write(o *Output)       { o.Text(string(t)) }
func (t *Text) ReadFields(in *Input) { *t = Text(in.Text()) }

const (
	stringClass   = "java.lang.String"
	writableClass = "org.apache.hadoop.io.Writable"
	nullClass     = "org.apache.hadoop.io.ObjectWritable$NullInstance"
	packedClass   = "org.apache.hadoop.io.ArrayPrimitiveWritable$Internal"
	voidClass     = "void"

	// A Java method has at most this many parameters, and an array this many dimensions.
	javaLimit = 255
)

type primitive struct {
	class, letter string
	size          int
}

var primitives = [...]primitive{
	reflect.Bool: {"boolean", "Z", 1}, reflect.Int8: {"byte", "B", 1}, reflect.Uint8: {"byte", "B", 1},
	reflect.Uint16: {"char", "C", 2}, reflect.Int16: {"short", "S", 2},
	reflect.Int32: {"int", "I", 4}, reflect.Int64: {"long", "J", 8},
	reflect.Float32: {"float", "F", 4}, reflect.Float64: {"double", "D", 8},
	reflect.UnsafePointer: {}, // the last kind
}

// primitiveOf returns the zero primitive if t is none.
func primitiveOf(t reflect.Type) primitive {
	if p := primitives[t.Kind()]; p.size > 0 && !isValue(t) {
		return p
	}
	return primitive{}
}

func isValue(t reflect.Type) bool {
	return (t.PkgPath() != "" || t.Kind() == reflect.Struct) && reflect.PointerTo(t).Implements(reflect.TypeFor[Value]())
}

func isSuperclass(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && reflect.PointerTo(t).Implements(reflect.TypeFor[Superclass]())
}

// Classes returns the Java classes of the objects that a body of type t holds.
func Classes(t reflect.Type) ([]string, error) {
	l, err := layoutOf(t)
	if err != nil {
		return nil, err
	}
	names := make([]string, len(l.classes))
	for i, c := range l.classes {
		names[i] = c.name
	}
	return names, nil
}

func layoutOf(t reflect.Type) (layout, error) {
	if t.Kind() != reflect.Struct || isValue(t) || isSuperclass(t) {
		c, err := classOf(t, 0)
		return layout{classes: []*class{c}}, err
	}
	if t.NumField() > javaLimit {
		return layout{}, fmt.Errorf("writable: %v has over %d fields", t, javaLimit)
	}
	l := layout{list: true}
	for field := range t.Fields() {
		if !field.IsExported() {
			return l, fmt.Errorf("writable: %v.%s is not exported; export it, or implement writable.Value", t, field.Name)
		}
		c, err := classOf(field.Type, 0)
		if err != nil {
			return l, err
		}
		l.classes = append(l.classes, c)
	}
	return l, nil
}

// A class is what a Go type is in Java. A pointer has that of its target.
type class struct {
	name    string // as Java's Class.getName gives it
	isValue bool
	element *class // of an array
	packed  bool   // it is an array of primitives

	subclasses []string // of a Superclass, by field
}

func classOf(t reflect.Type, depth int) (*class, error) {
	switch kind := t.Kind(); {
	case depth > javaLimit:
		return nil, fmt.Errorf("writable: %v is nested without end", t)
	case isSuperclass(t):
		return superclassOf(t)
	case isValue(t):
		return &class{name: reflect.New(t).Interface().(Value).JavaClass(), isValue: true}, nil
	case kind == reflect.String && t.Implements(reflect.TypeFor[Enum]()):
		return &class{name: reflect.Zero(t).Interface().(Enum).JavaEnum()}, nil
	case kind == reflect.String:
		return &class{name: stringClass}, nil
	case primitiveOf(t).size > 0:
		return &class{name: primitiveOf(t).class}, nil
	case kind == reflect.Pointer && primitiveOf(t.Elem()).size == 0 && t.Elem().Kind() != reflect.Pointer:
		return classOf(t.Elem(), depth+1)
	case kind == reflect.Slice:
		element, err := classOf(t.Elem(), depth+1)
		switch letter := primitiveOf(t.Elem()).letter; {
		case err != nil:
			return nil, err
		case letter != "":
			return &class{name: "[" + letter, element: element, packed: true}, nil
		case strings.HasPrefix(element.name, "["):
			return &class{name: "[" + element.name, element: element}, nil
		}
		return &class{name: "[L" + element.name + ";", element: element}, nil
	}
	return nil, fmt.Errorf("writable: Java has no %v; use bool, int8 to int64, a float, string, a slice or a writable.Value, and a pointer only to the last three", t)
}

func superclassOf(t reflect.Type) (*class, error) {
	c := &class{name: reflect.New(t).Interface().(Superclass).JavaSuperclass()}
	for field := range t.Fields() {
		if !field.IsExported() || field.Type.Kind() != reflect.Pointer || !isValue(field.Type.Elem()) {
			return nil, fmt.Errorf("writable: %v.%s must be an exported pointer to a writable.Value", t, field.Name)
		}
		name := reflect.New(field.Type.Elem()).Interface().(Value).JavaClass()
		if slices.Contains(c.subclasses, name) {
			return nil, fmt.Errorf("writable: %v has two fields of the class %s", t, name)
		}
		c.subclasses = append(c.subclasses, name)
	}
	if c.subclasses == nil {
		return nil, fmt.Errorf("writable: %v has no subclasses; give it a field for each", t)
	}
	return c, nil
}
