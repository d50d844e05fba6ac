package writable

import (
	"fmt"
	"reflect"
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

// isList reports whether t's fields are a method's parameters.
func isList(t reflect.Type) bool { return t.Kind() == reflect.Struct && !isValue(t) }

// Classes returns the Java classes of the objects that a body of type t holds.
func Classes(t reflect.Type) ([]string, error) {
	if !isList(t) {
		class, err := classOf(t, 0)
		return []string{class}, err
	}
	if t.NumField() > javaLimit {
		return nil, fmt.Errorf("writable: %v has over %d fields", t, javaLimit)
	}
	classes := make([]string, t.NumField())
	for i := range classes {
		field := t.Field(i)
		if !field.IsExported() {
			return nil, fmt.Errorf("writable: %v.%s is not exported; export it, or implement writable.Value", t, field.Name)
		}
		var err error
		if classes[i], err = classOf(field.Type, 0); err != nil {
			return nil, err
		}
	}
	return classes, nil
}

// classOf returns what Java's Class.getName does.
func classOf(t reflect.Type, depth int) (string, error) {
	switch kind := t.Kind(); {
	case depth > javaLimit:
		return "", fmt.Errorf("writable: %v is nested without end", t)
	case isValue(t):
		return reflect.New(t).Interface().(Value).JavaClass(), nil
	case kind == reflect.String && t.Implements(reflect.TypeFor[Enum]()):
		return reflect.Zero(t).Interface().(Enum).JavaEnum(), nil
	case kind == reflect.String:
		return stringClass, nil
	case primitiveOf(t).size > 0:
		return primitiveOf(t).class, nil
	case kind == reflect.Pointer && primitiveOf(t.Elem()).size == 0 && t.Elem().Kind() != reflect.Pointer:
		return classOf(t.Elem(), depth+1)
	case kind == reflect.Slice && primitiveOf(t.Elem()).size > 0:
		return "[" + primitiveOf(t.Elem()).letter, nil
	case kind == reflect.Slice:
		element, err := classOf(t.Elem(), depth+1)
		if err != nil || element != "" && element[0] == '[' {
			return "[" + element, err
		}
		return "[L" + element + ";", nil
	}
	return "", fmt.Errorf("writable: Java has no %v; use bool, int8 to int64, a float, string, a slice or a writable.Value, and a pointer only to the last three", t)
}
