package writable

import (
	"fmt"
	"reflect"
)

// This file is Hadoop's ObjectWritable: the name of a class, and then a value.

func (o *Output) object(v reflect.Value) {
	class, err := classOf(v.Type(), 0)
	if err != nil {
		o.Fail(err)
		return
	}
	if v = reflect.Indirect(v); !v.IsValid() {
		o.null(class)
		return
	}
	t := v.Type()
	if t.Kind() == reflect.Slice && !isValue(t) && primitiveOf(t.Elem()).size > 0 {
		o.packed(v)
		return
	}
	switch o.UTF8(class); {
	case isValue(t):
		o.UTF8(class)
		if !v.CanAddr() {
			copied := reflect.New(t).Elem()
			copied.Set(v)
			v = copied
		}
		v.Addr().Interface().(Value).Write(o)
	case t.Kind() == reflect.String:
		o.UTF8(v.String())
	case t.Kind() == reflect.Slice:
		o.Int32(int32(v.Len()))
		for i := 0; i < v.Len() && o.Err == nil; i++ {
			o.object(v.Index(i))
		}
	default:
		o.primitive(v)
	}
}

func (o *Output) null(class string) {
	o.UTF8(writableClass)
	o.UTF8(nullClass)
	o.UTF8(class)
}

func (o *Output) packed(v reflect.Value) {
	o.UTF8(packedClass)
	o.UTF8(primitiveOf(v.Type().Elem()).class)
	if o.Int32(int32(v.Len())); v.Type().Elem().Kind() == reflect.Uint8 {
		o.Bytes(v.Bytes())
		return
	}
	for i := range v.Len() {
		o.primitive(v.Index(i))
	}
}

func (o *Output) primitive(v reflect.Value) {
	switch v.Kind() {
	case reflect.Bool:
		o.Bool(v.Bool())
	case reflect.Int8:
		o.Int8(int8(v.Int()))
	case reflect.Uint8:
		o.Int8(int8(v.Uint()))
	case reflect.Int16:
		o.Int16(int16(v.Int()))
	case reflect.Uint16:
		o.Int16(int16(v.Uint()))
	case reflect.Int32:
		o.Int32(int32(v.Int()))
	case reflect.Int64:
		o.Int64(v.Int())
	case reflect.Float32:
		o.Float32(float32(v.Float()))
	default:
		o.Float64(v.Float())
	}
}

// object reads into the zero value v.
func (in *Input) object(v reflect.Value) {
	class, err := classOf(v.Type(), 0)
	if err != nil {
		in.Fail(err)
		return
	}
	declared := in.name()
	if null := in.null(declared); null != "" {
		nullable := v.Kind() == reflect.Pointer || v.Kind() == reflect.Slice
		if in.expect([]byte(null), class); !nullable {
			in.Fail(fmt.Errorf("got null for a %v; declare a pointer", v.Type()))
		}
		return
	}
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	switch t := v.Type(); {
	case isValue(t): // declared may be a superclass
		if in.expect(in.name(), class) {
			v.Addr().Interface().(Value).ReadFields(in)
		}
	case t.Kind() == reflect.Slice && string(declared) == packedClass && primitiveOf(t.Elem()).size > 0:
		in.packed(v)
	case !in.expect(declared, class):
	case t.Kind() == reflect.String:
		v.SetString(in.UTF8())
	case t.Kind() == reflect.Slice:
		for i, n := 0, in.Count(1); i < n && in.Err == nil; i++ {
			v.Grow(1) // only as elements prove to be there
			v.SetLen(i + 1)
			in.object(v.Index(i))
		}
	default:
		in.primitive(v)
	}
}

// null reads the rest of a null and returns its class, or returns "" and reads nothing.
func (in *Input) null(declared []byte) string {
	ahead := *in
	if string(declared) != writableClass || string(ahead.name()) != nullClass {
		return ""
	}
	class := ahead.name()
	if len(class) > 0 {
		*in = ahead
	}
	return string(class)
}

func (in *Input) expect(got []byte, class string) bool {
	if string(got) != class {
		in.Fail(fmt.Errorf("got a %.200q where a %s is declared", string(got), class))
	}
	return in.Err == nil
}

func (in *Input) packed(v reflect.Value) {
	element := primitiveOf(v.Type().Elem())
	in.expect(in.name(), element.class)
	n := in.Count(element.size)
	if n > 0 && v.Type().Elem().Kind() == reflect.Uint8 {
		v.SetBytes(in.Bytes(n))
		return
	}
	v.Grow(n)
	v.SetLen(n)
	for i := range n {
		in.primitive(v.Index(i))
	}
}

func (in *Input) primitive(v reflect.Value) {
	switch size := primitives[v.Kind()].size; {
	case v.Kind() == reflect.Bool:
		v.SetBool(in.Bool())
	case v.Kind() == reflect.Float32:
		v.SetFloat(float64(in.Float32()))
	case v.Kind() == reflect.Float64:
		v.SetFloat(in.Float64())
	case v.CanUint():
		v.SetUint(in.number(size))
	default:
		v.SetInt(int64(in.number(size))) // which keeps the low bits, and so the sign
	}
}
