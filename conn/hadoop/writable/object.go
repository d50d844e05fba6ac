package writable

import (
	"fmt"
	"reflect"
	"slices"
)

// This file is Hadoop's ObjectWritable: the name of a class, and then a value.

func (o *Output) object(v reflect.Value, c *class) {
	v = reflect.Indirect(v)
	if !v.IsValid() {
		o.null(c.name)
		return
	}
	if c.packed {
		o.packed(v, c.element)
		return
	}
	if c.subclasses != nil {
		o.subclass(v, c)
		return
	}
	start := len(o.Buf)
	o.UTF8(c.name)
	switch {
	case c.isValue:
		o.Bytes(o.Buf[start:]) // the class again: it is the one declared
		if !v.CanAddr() {
			copied := reflect.New(v.Type()).Elem()
			copied.Set(v)
			v = copied
		}
		v.Addr().Interface().(Value).Write(o)
	case v.Kind() == reflect.String:
		o.UTF8(v.String())
	case v.Kind() == reflect.Slice:
		o.Int32(int32(v.Len()))
		for i := 0; i < v.Len() && o.Err == nil; i++ {
			if cap(o.Buf)-len(o.Buf) < len(o.Buf)/16 {
				o.Buf = slices.Grow(o.Buf, len(o.Buf)) // append grows by a quarter, and so copies far more
			}
			o.object(v.Index(i), c.element)
		}
	default:
		o.primitive(v)
	}
}

func (o *Output) subclass(v reflect.Value, c *class) {
	chosen := -1
	for i, name := range c.subclasses {
		if v.Field(i).IsNil() {
			continue
		}
		if chosen >= 0 {
			o.Fail(fmt.Errorf("a %v is both a %s and a %s; set one field", v.Type(), c.subclasses[chosen], name))
		}
		chosen = i
	}
	if chosen < 0 {
		o.null(c.name)
		return
	}
	o.UTF8(c.name)
	o.UTF8(c.subclasses[chosen])
	v.Field(chosen).Interface().(Value).Write(o)
}

func (o *Output) null(class string) {
	o.UTF8(writableClass)
	o.UTF8(nullClass)
	o.UTF8(class)
}

func (o *Output) packed(v reflect.Value, element *class) {
	o.UTF8(packedClass)
	o.UTF8(element.name)
	o.Int32(int32(v.Len()))
	if v.Type().Elem().Kind() == reflect.Uint8 {
		o.Bytes(v.Bytes())
		return
	}
	o.Buf = slices.Grow(o.Buf, v.Len()*primitives[v.Type().Elem().Kind()].size)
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
func (in *Input) object(v reflect.Value, c *class) {
	declared := in.name()
	if null := in.null(declared); null != "" {
		nullable := v.Kind() == reflect.Pointer || v.Kind() == reflect.Slice || c.subclasses != nil
		in.expect([]byte(null), c.name)
		if !nullable {
			in.Fail(fmt.Errorf("got null for a %v; declare a pointer", v.Type()))
		}
		return
	}
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	switch {
	case c.subclasses != nil:
		in.subclass(v, c)
	case c.isValue: // declared may be a superclass
		if in.expect(in.name(), c.name) {
			v.Addr().Interface().(Value).ReadFields(in)
		}
	case c.packed && string(declared) == packedClass:
		in.packed(v)
	case !in.expect(declared, c.name):
	case v.Kind() == reflect.String:
		v.SetString(in.UTF8())
	case v.Kind() == reflect.Slice:
		for i, n := 0, in.Count(1); i < n && in.Err == nil; i++ {
			if i == v.Cap() {
				v.Grow(min(i+1, n-i)) // only as elements prove to be there
			}
			v.SetLen(i + 1)
			in.object(v.Index(i), c.element)
		}
	default:
		in.primitive(v)
	}
}

func (in *Input) subclass(v reflect.Value, c *class) {
	name := string(in.name())
	i := slices.Index(c.subclasses, name)
	if i < 0 {
		in.Fail(fmt.Errorf("got a %.200q, for which %v has no field", name, v.Type()))
		return
	}
	value := reflect.New(v.Field(i).Type().Elem())
	v.Field(i).Set(value)
	value.Interface().(Value).ReadFields(in)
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
	element := primitives[v.Type().Elem().Kind()]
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
