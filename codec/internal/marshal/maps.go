package marshal

import (
	"bytes"
	"errors"
	"reflect"
	"slices"

	"github.com/stagecoach/stagecoach/codec/internal/shape"
	"github.com/stagecoach/stagecoach/internal/syntax"
)

// An entry says where a key and its value lie in a buffer.
type entry struct{ start, keyEnd, end int }

var errNullKey = errors.New("its type cannot read this key back")

func (e *encoder) entries(buf []byte, s *shape.Shape, v reflect.Value) (_ []byte, err error) {
	n := v.Len()
	buf = e.out.Begin(buf, syntax.Map, n)
	if n == 0 {
		return e.format.End(buf, syntax.Map), nil
	}
	if m, ok := reflect.TypeAssert[map[string]string](v); ok && !e.sorted {
		return e.stringEntries(buf, m), nil
	}
	var written []entry
	if e.sorted && n > 1 {
		written = make([]entry, 0, n)
	}
	start := len(buf)
	key, elem := reflect.New(s.Key.Type).Elem(), reflect.New(s.Elem.Type).Elem() // they serve every entry
	iter := v.MapRange()
	for i := 0; iter.Next(); i++ {
		if i > 0 {
			buf = e.format.Comma(makeRoom(buf, start, i, n))
		}
		key.SetIterKey(iter)
		elem.SetIterValue(iter)
		var place entry
		buf, place, err = e.entry(buf, s, key, elem)
		if err != nil {
			return buf, atKey(err, key)
		}
		if written != nil {
			written = append(written, place)
		}
	}
	if written != nil {
		buf = e.sort(buf, written)
	}
	return e.format.End(buf, syntax.Map), nil
}

// stringEntries spares the most common map the cost of reflection. An unsorted map is
// in CBOR, which has no punctuation and refuses no string.
func (e *encoder) stringEntries(buf []byte, m map[string]string) []byte {
	start, done := len(buf), 0
	for key, elem := range m {
		buf, _ = e.out.Text(makeRoom(buf, start, done, len(m)), key)
		buf, _ = e.out.Text(buf, elem)
		done++
	}
	return buf
}

func (e *encoder) entry(buf []byte, s *shape.Shape, key, elem reflect.Value) (_ []byte, place entry, err error) {
	place.start = len(buf)
	buf, err = e.value(buf, s.Key, key)
	if err != nil {
		return buf, place, err
	}
	place.keyEnd = len(buf)
	if e.format == syntax.JSON {
		if e.out.IsNull(buf[place.start:]) {
			return buf, place, errNullKey
		}
		place.keyEnd-- // the closing quote would put "a" after "a b"
	}
	buf, err = e.value(e.format.Colon(buf), s.Elem, elem)
	place.end = len(buf)
	return buf, place, err
}

// sort orders the entries, which end buf, by their keys. Two keys can be written alike,
// as NaNs are, and then their values decide.
func (e *encoder) sort(buf []byte, entries []entry) []byte {
	start, end := entries[0].start, len(buf)
	slices.SortFunc(entries, func(a, b entry) int {
		if order := bytes.Compare(buf[a.start:a.keyEnd], buf[b.start:b.keyEnd]); order != 0 {
			return order
		}
		return bytes.Compare(buf[a.keyEnd:a.end], buf[b.keyEnd:b.end])
	})
	unsorted := bytes.Clone(buf[start:end])
	buf = buf[:start]
	for i, place := range entries {
		if i > 0 {
			buf = e.format.Comma(buf)
		}
		buf = append(buf, unsorted[place.start-start:place.end-start]...)
	}
	return buf
}

func (d *decoder) entries(s *shape.Shape, v reflect.Value, t syntax.Token) error {
	if t.Kind != syntax.Map {
		return d.Mismatch("a map", t)
	}
	v.Set(reflect.MakeMapWithSize(s.Type, int(t.N)))
	if m, ok := reflect.TypeAssert[map[string]string](v); ok {
		return d.stringEntries(m, t)
	}
	var key, elem reflect.Value // they serve every entry
	for i := 0; d.More(t, i); i++ {
		if i == 0 {
			key, elem = reflect.New(s.Key.Type).Elem(), reflect.New(s.Elem.Type).Elem()
		}
		key.SetZero()
		err := d.value(s.Key, key, d.Next())
		if err != nil {
			return at(err, "[key]")
		}
		elem.SetZero()
		err = d.value(s.Elem, elem, d.Next())
		if err != nil {
			return atKey(err, key)
		}
		v.SetMapIndex(key, elem)
		if v.Len() == i {
			return atKey(errTwice, key)
		}
	}
	return nil
}

// stringEntries spares the most common map the cost of reflection.
func (d *decoder) stringEntries(m map[string]string, t syntax.Token) error {
	for i := 0; d.More(t, i); i++ {
		key, err := d.text(d.Next())
		if err != nil {
			return at(err, "[key]")
		}
		elem, err := d.text(d.Next())
		if err != nil {
			return atKey(err, reflect.ValueOf(key))
		}
		m[key] = elem
		if len(m) == i {
			return atKey(errTwice, reflect.ValueOf(key))
		}
	}
	return nil
}
