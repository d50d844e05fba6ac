package dispatch

import "reflect"

// weigher returns a function that estimates the memory of an item in this process,
// where nothing is encoded. It returns nil for a type too small to matter.
func weigher[T any]() func(T) int {
	const small = 16
	t := reflect.TypeFor[T]()
	switch size := int(t.Size()); {
	case !fixedSize(t):
		item := new(T) // one place for all, so that none escapes to the heap
		value := reflect.ValueOf(item).Elem()
		return func(v T) int {
			*item = v
			visits := 256
			weight := size + referred(value, &visits)
			value.SetZero()
			return weight
		}
	case size > small:
		return func(T) int { return size }
	}
	return nil
}

// referred estimates the memory that v refers to. It reads only what an encoder would,
// takes one element of a collection for all, and stops after so many visits.
func referred(v reflect.Value, visits *int) (bytes int) {
	const most = 1 << 30
	*visits--
	if *visits < 0 {
		return 0
	}
	whole := func(v reflect.Value) int { return min(int(v.Type().Size())+referred(v, visits), most) }
	times := func(n, each int) int { return int(min(int64(n)*int64(each), most)) }
	switch v.Kind() {
	case reflect.String:
		return v.Len()
	case reflect.Pointer, reflect.Interface:
		if !v.IsNil() {
			return whole(v.Elem())
		}
	case reflect.Slice:
		if v.Len() > 0 {
			return times(v.Len(), whole(v.Index(v.Len()/2)))
		}
	case reflect.Array:
		if v.Len() > 0 {
			return times(v.Len(), referred(v.Index(v.Len()/2), visits))
		}
	case reflect.Map:
		if entry := v.MapRange(); entry.Next() {
			return times(v.Len(), whole(entry.Key())+whole(entry.Value()))
		}
	case reflect.Struct:
		for i := range v.NumField() { //nolint:modernize // Value.Fields also builds each field's description, for every reply.
			if field := v.Field(i); field.CanInterface() {
				bytes = min(bytes+referred(field, visits), most)
			}
		}
	}
	return bytes
}
