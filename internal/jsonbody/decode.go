package jsonbody

import (
	"bytes"
	"cmp"
	"fmt"
	"math/big"
	"slices"
	"strconv"

	"github.com/fxamacker/cbor/v2"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/inspect"
)

// maxKey stops keys that are nested in keys, whose escapes double at each level.
const maxKey = 64 << 10

// decoder prints CBOR as JSON. It goes by what each value is, and takes from the
// value's type only what CBOR leaves out: names and widths.
type decoder struct {
	types typeTable
	in    []byte // well formed, so no length in it needs a check
	out   []byte
}

func decode(body []byte, types typeTable) ([]byte, error) {
	var checked cbor.RawMessage
	if err := codec.CBOR.Decode(body, &checked); err != nil {
		return nil, err
	}
	d := decoder{types: types, in: body, out: make([]byte, 0, 2*len(body))}
	err := d.value(&types[0])
	return d.out, err
}

// head returns the next value's major type and number, and what follows them. The
// number is the value itself, a length, a count or a tag.
func (d *decoder) head() (major byte, n uint64, sized bool, rest []byte) {
	major, small, rest := d.in[0]&0xe0, d.in[0]&0x1f, d.in[1:]
	if small < oneByte || small == indefinite {
		return major, uint64(small), small != indefinite, rest
	}
	size := 1 << (small - oneByte)
	for _, b := range rest[:size] {
		n = n<<8 | uint64(b)
	}
	return major, n, true, rest[size:]
}

func (d *decoder) value(t *inspect.Type) error {
	if t.Kind == inspect.Pointer {
		t = &d.types[t.Elem]
	}
	switch major, n, sized, rest := d.head(); {
	case major == majorUint:
		d.in, d.out = rest, strconv.AppendUint(d.out, n, 10)
	case major == majorText && sized:
		d.in, d.out = rest[n:], appendString(d.out, rest[:n])
	case major == majorArray:
		return d.list(t)
	case major == majorMap:
		return d.object(t)
	case major == majorTag && (n == 0 || n > 3): // the others are a time in seconds and big integers
		d.in = rest
		return d.value(anyType)
	default:
		return d.scalar(t)
	}
	return nil
}

// scalar leaves the less common values to the library.
func (d *decoder) scalar(t *inspect.Type) (err error) {
	var v any
	d.in, err = cbor.UnmarshalFirst(d.in, &v)
	if err != nil {
		return err
	}
	switch x := v.(type) {
	case big.Int:
		v = &x
	case float64:
		if !finite(x) {
			v = fmt.Sprint(x)
		} else if t.Size == 32 {
			v = float32(x)
		}
	case []byte:
		v = addressText(x, t)
	}
	d.out, err = jsonFormat{}.scalar(d.out, v)
	return err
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

// each calls part for each element or entry of the next value.
func (d *decoder) each(part func(index int) error) error {
	_, count, sized, rest := d.head()
	d.in = rest
	for i := 0; sized && i < int(count) || !sized && d.in[0] != cborBreak; i++ {
		d.out = jsonFormat{}.separate(d.out, i)
		if err := part(i); err != nil {
			return err
		}
	}
	if !sized {
		d.in = d.in[1:]
	}
	return nil
}

func (d *decoder) list(t *inspect.Type) error {
	_, count, sized, _ := d.head()
	if t.Kind == inspect.Tuple && sized && int(count) == len(t.Fields) {
		return d.tuple(t)
	}
	d.out = append(d.out, '[')
	err := d.each(func(int) error { return d.value(d.types.elem(t)) })
	d.out = append(d.out, ']')
	return err
}

func (d *decoder) tuple(t *inspect.Type) error {
	d.out = append(d.out, '{')
	err := d.each(func(i int) error {
		d.out = append(appendString(d.out, t.Fields[i].Name), ':')
		return d.value(&d.types[t.Fields[i].Type])
	})
	d.out = append(d.out, '}')
	return err
}

// object prints a struct's fields as they come, and a map's entries in the order of their names.
func (d *decoder) object(t *inspect.Type) error {
	type entry struct{ start, colon, end int }
	var entries []entry
	d.out = append(d.out, '{')
	err := d.each(func(int) error {
		start := len(d.out)
		if err := d.key(d.types.key(t)); err != nil {
			return err
		}
		colon, valueType := len(d.out), d.types.elem(t)
		if i := fieldIndex(t, string(d.out[start+1:colon-1])); i >= 0 {
			valueType = &d.types[t.Fields[i].Type]
		}
		d.out = append(d.out, ':')
		err := d.value(valueType)
		if t.Kind != inspect.Struct {
			entries = append(entries, entry{start, colon, len(d.out)})
		}
		return err
	})
	if err == nil && len(entries) > 1 {
		first := entries[0].start
		slices.SortFunc(entries, func(a, b entry) int {
			return cmp.Or(bytes.Compare(d.out[a.start:a.colon-1], d.out[b.start:b.colon-1]), a.start-b.start)
		})
		sorted := make([]byte, 0, len(d.out)-first)
		for i, e := range entries {
			sorted = append(jsonFormat{}.separate(sorted, i), d.out[e.start:e.end]...)
		}
		copy(d.out[first:], sorted)
	}
	d.out = append(d.out, '}')
	return err
}

// key prints the name of a map's entry. A key that is no string becomes a string of its JSON.
func (d *decoder) key(t *inspect.Type) error {
	start := len(d.out)
	if err := d.value(t); err != nil {
		return err
	}
	switch text := d.out[start:]; {
	case text[0] == '"':
	case len(text) > maxKey:
		return fmt.Errorf("the key %.40s of a map is no string, and takes over %d bytes", text, maxKey)
	default:
		d.out = appendString(d.out[:start], string(text))
	}
	return nil
}
