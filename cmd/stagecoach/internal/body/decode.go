package body

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"slices"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/inspect"
)

// Major types of CBOR: the top three bits of a value's first byte.
const (
	majorText  = 3
	majorArray = 4
	majorMap   = 5
)

var anyType = inspect.Type{Kind: inspect.Any}

// text returns the content of a string that is in one piece. Most keys and values
// are such, and the library takes far longer to find that out.
func (i item) text() (string, bool) {
	if i == "" || i[0]>>5 != majorText {
		return "", false
	}
	switch size := i[0] & 31; {
	case size < 24:
		return string(i[1:]), true
	case size < 28: // the length follows, in 1, 2, 4 or 8 bytes
		return string(i[1+1<<(size-24):]), true
	}
	return "", false
}

func (s shaped) Decode(body []byte) (json.RawMessage, error) {
	var whole item
	if err := codec.CBOR.Decode(body, &whole); err != nil {
		return nil, err
	}
	w := writer{s, newOutput()}
	err := w.value(whole, s.types[0])
	return w.out.Bytes(), err
}

type writer struct {
	shaped
	out output
}

// value goes by what the value is, and takes from its type only what CBOR leaves
// out: names, order and width.
func (w writer) value(v item, t inspect.Type) error {
	if t.Kind == inspect.Pointer {
		t = w.types[t.Elem]
	}
	switch text, isText := v.text(); {
	case isText:
		return w.out.put(text)
	case v == "":
		return w.out.put(nil)
	case v[0]>>5 == majorArray:
		return w.list(v, t)
	case v[0]>>5 == majorMap:
		return w.entries(v, t)
	}
	var scalar any
	if err := codec.CBOR.Decode([]byte(v), &scalar); err != nil {
		return err
	}
	switch x := scalar.(type) {
	case big.Int:
		scalar = &x
	case time.Time:
		scalar = x.Format(time.RFC3339Nano)
	case float64:
		if math.IsNaN(x) || math.IsInf(x, 0) {
			scalar = fmt.Sprint(x)
		} else if t.Size == 32 {
			scalar = float32(x)
		}
	case []byte:
		if fresh := textual[t.Name]; fresh != nil {
			if known := fresh(); len(x) == 0 {
				scalar = ""
			} else if known.UnmarshalBinary(x) == nil {
				scalar = known.String()
			}
		}
	case cbor.Tag:
		var tag cbor.RawTag
		if err := codec.CBOR.Decode([]byte(v), &tag); err != nil {
			return err
		}
		return w.value(item(tag.Content), anyType)
	}
	return w.out.put(scalar)
}

func (w writer) list(v item, t inspect.Type) error {
	var items []item
	if err := codec.CBOR.Decode([]byte(v), &items); err != nil {
		return err
	}
	if t.Kind == inspect.Tuple && len(items) == len(t.Fields) {
		members := make([]member, len(items))
		for n, f := range t.Fields {
			members[n] = member{name: f.Name, value: items[n], of: &w.types[f.Type]}
		}
		return w.object(members)
	}
	if t.Kind != inspect.List {
		t = anyType
	}
	return w.out.enclose('[', len(items), ']', func(n int) error { return w.value(items[n], w.inner(t)) })
}

type member struct {
	order int
	name  string
	value item
	of    *inspect.Type
}

func (w writer) entries(v item, t inspect.Type) error {
	var entries map[item]item
	if err := codec.CBOR.Decode([]byte(v), &entries); err != nil {
		return err
	}
	keyType, elemType := anyType, &anyType
	if t.Kind == inspect.Map {
		keyType, elemType = w.types[t.Key], &w.types[t.Elem]
	}
	members := make([]member, 0, len(entries))
	for key, value := range entries {
		name, err := w.key(key, keyType)
		if err != nil {
			return err
		}
		m := member{order: fieldIndex(t, name), name: name, value: value, of: elemType}
		if m.order >= 0 {
			m.of = &w.types[t.Fields[m.order].Type]
		}
		members = append(members, m)
	}
	slices.SortFunc(members, func(a, b member) int { return cmp.Or(a.order-b.order, cmp.Compare(a.name, b.name)) })
	return w.object(members)
}

// key returns the name of a map's entry. A key that is no string keeps its JSON.
func (w writer) key(v item, t inspect.Type) (string, error) {
	if name, ok := v.text(); ok {
		return name, nil
	}
	start := w.out.Len()
	defer w.out.Truncate(start)
	err := w.value(v, t)
	text := w.out.Bytes()[start:]
	name := string(text)
	_ = json.Unmarshal(text, &name)
	return name, err
}

func (w writer) object(members []member) error {
	return w.out.enclose('{', len(members), '}', func(n int) error {
		_ = w.out.put(members[n].name) // a string always encodes
		w.out.WriteByte(':')
		return w.value(members[n].value, *members[n].of)
	})
}
