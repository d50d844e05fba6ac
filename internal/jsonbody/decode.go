package jsonbody

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/stagecoach/stagecoach/conn/inspect"
	"github.com/stagecoach/stagecoach/internal/syntax"
)

// maxKey stops keys that are nested in keys, whose escapes double at each level.
const maxKey = 64 << 10

// decoder prints CBOR as JSON. It goes by what each value is, and takes from the
// value's type only what CBOR leaves out: names and widths.
type decoder struct {
	types typeTable
	in    syntax.Scanner
	out   output
}

func decode(body []byte, types typeTable) ([]byte, error) {
	d := decoder{types, syntax.CBOR.Scan(body), output{syntax.JSON, make([]byte, 0, 2*len(body))}}
	err := d.value(&types[0])
	if err := cmp.Or(d.in.Err(), err, d.in.Finish()); err != nil {
		return nil, fmt.Errorf("the body cannot be read as CBOR: %w", err)
	}
	return d.out.buf, nil
}

func (d *decoder) value(t *inspect.Type) error {
	first := d.in.Next()
	if first.Kind == syntax.Null && t.Kind == inspect.Time {
		return d.out.scalar(time.Time{})
	}
	if t.Kind == inspect.Pointer {
		t = &d.types[t.Elem]
	}
	for first.Kind == syntax.Tag && first.N != syntax.TagTimeSeconds && !first.IsBignum() { // JSON has no place for it
		first, t = d.in.Next(), anyType
	}
	switch first.Kind {
	case syntax.Uint, syntax.Simple:
		d.out.buf = strconv.AppendUint(d.out.buf, first.N, 10)
		return nil
	case syntax.Text:
		d.out.buf = syntax.AppendJSONString(d.out.buf, d.in.Content(first, nil))
		return nil
	case syntax.List:
		return d.list(t, first)
	case syntax.Map:
		return d.object(t, first)
	}
	v, err := d.scalar(t, first)
	if err != nil {
		return err
	}
	return d.out.scalar(v)
}

// scalar reads one of the less common values, as output.scalar takes it.
func (d *decoder) scalar(t *inspect.Type, first syntax.Token) (any, error) {
	if n, ok := first.Int64(); ok {
		return n, nil
	}
	switch {
	case first.Kind == syntax.Null:
		return nil, nil
	case first.Kind == syntax.Bool:
		return first.N == 1, nil
	case first.Kind == syntax.Float:
		return printableFloat(math.Float64frombits(first.N), t), nil
	case first.Kind == syntax.Bytes:
		return addressText(d.in.Content(first, nil), t), nil
	case first.IsTime():
		var when time.Time
		err := d.in.Time(first, &when)
		return when, err
	}
	return d.in.BigInt(first)
}

func printableFloat(f float64, t *inspect.Type) any {
	switch {
	case math.IsNaN(f) || math.IsInf(f, 0):
		return fmt.Sprint(f)
	case t.Size == 32:
		return float32(f)
	}
	return f
}

// addressText returns the text of an address, and any other bytes as they are.
func addressText(data []byte, t *inspect.Type) any {
	fresh := addresses[t.Name]
	if fresh == nil {
		return data
	}
	v := fresh()
	if err := v.UnmarshalBinary(data); err != nil {
		return data
	}
	if v, ok := v.(interface{ IsValid() bool }); ok && !v.IsValid() {
		return "" // which reads back as the zero address
	}
	return v.String()
}

func (d *decoder) list(t *inspect.Type, first syntax.Token) error {
	kind := syntax.List
	if t.Kind == inspect.Tuple && !first.Indirect && int(first.N) == len(t.Fields) {
		kind = syntax.Map // its fields get their names
	}
	start, count := d.out.open(kind), 0
	for ; d.in.More(first, count); count++ {
		d.out.separate(count)
		elem := d.types.elem(t)
		if kind == syntax.Map {
			f := t.Fields[count]
			elem = &d.types[f.Type]
			d.out.buf = append(syntax.AppendJSONString(d.out.buf, f.Name), ':')
		}
		if err := d.value(elem); err != nil {
			return err
		}
	}
	d.out.close(kind, start, count)
	return nil
}

// A member says where the name and the value of a map's entry lie in the output.
type member struct{ start, colon, end int }

// object prints a struct's fields as they come, and a map's entries in the order of their names.
func (d *decoder) object(t *inspect.Type, first syntax.Token) error {
	var members []member
	start, count := d.out.open(syntax.Map), 0
	for ; d.in.More(first, count); count++ {
		d.out.separate(count)
		m, err := d.member(t)
		if err != nil {
			return err
		}
		if t.Kind != inspect.Struct {
			members = append(members, m)
		}
	}
	sortMembers(d.out.buf, members)
	d.out.close(syntax.Map, start, count)
	return nil
}

func (d *decoder) member(owner *inspect.Type) (m member, err error) {
	m.start = len(d.out.buf)
	if err := d.key(d.types.key(owner)); err != nil {
		return m, err
	}
	m.colon = len(d.out.buf)
	t := d.types.elem(owner)
	if i := fieldIndex(owner, string(d.out.buf[m.start+1:m.colon-1])); i >= 0 {
		t = &d.types[owner.Fields[i].Type]
	}
	d.out.buf = append(d.out.buf, ':')
	err = d.value(t)
	m.end = len(d.out.buf)
	return m, err
}

// sortMembers orders the members that end text, in place.
func sortMembers(text []byte, members []member) {
	if len(members) < 2 {
		return
	}
	first := members[0].start
	slices.SortFunc(members, func(a, b member) int {
		return cmp.Or(bytes.Compare(text[a.start:a.colon-1], text[b.start:b.colon-1]), a.start-b.start)
	})
	sorted := output{syntax.JSON, make([]byte, 0, len(text)-first)}
	for i, m := range members {
		sorted.separate(i)
		sorted.buf = append(sorted.buf, text[m.start:m.end]...)
	}
	copy(text[first:], sorted.buf)
}

// key prints the name of a map's entry. A key that is no string becomes a string of its JSON.
func (d *decoder) key(t *inspect.Type) error {
	start := len(d.out.buf)
	if err := d.value(t); err != nil {
		return err
	}
	switch text := d.out.buf[start:]; {
	case text[0] == '"':
	case len(text) > maxKey:
		return fmt.Errorf("the key %.40s of a map is no string, and takes over %d bytes", text, maxKey)
	default:
		d.out.buf = syntax.AppendJSONString(d.out.buf[:start], string(text))
	}
	return nil
}
