package body

import (
	"bytes"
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

// The major types of CBOR that hold other values: the top three bits of the first byte.
const (
	majorArray = 4
	majorMap   = 5
)

var anyType = inspect.Type{Kind: inspect.Any}

func (s shaped) Decode(body []byte) (json.RawMessage, error) {
	var whole item
	if err := codec.CBOR.Decode(body, &whole); err != nil {
		return nil, err
	}
	return s.write(whole, s.types[0])
}

// write goes by what the value is, and takes from its type only what CBOR leaves
// out: names, order and width.
func (s shaped) write(v item, t inspect.Type) (json.RawMessage, error) {
	if t.Kind == inspect.Pointer {
		t = s.types[t.Elem]
	}
	switch {
	case v == "":
		return marshal(nil)
	case v[0]>>5 == majorArray:
		return s.writeList(v, t)
	case v[0]>>5 == majorMap:
		return s.writeMap(v, t)
	}
	var scalar any
	if err := codec.CBOR.Decode([]byte(v), &scalar); err != nil {
		return nil, err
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
			return nil, err
		}
		return s.write(item(tag.Content), anyType)
	}
	return marshal(scalar)
}

func (s shaped) writeList(v item, t inspect.Type) (_ json.RawMessage, err error) {
	var items []item
	if err := codec.CBOR.Decode([]byte(v), &items); err != nil {
		return nil, err
	}
	if t.Kind == inspect.Tuple && len(items) == len(t.Fields) {
		members := make([]member, len(items))
		for n, f := range t.Fields {
			members[n] = member{name: f.Name, value: items[n], of: s.types[f.Type]}
		}
		return s.writeObject(members)
	}
	if t.Kind != inspect.List {
		t = anyType
	}
	list := make([][]byte, len(items))
	for n := range items {
		if list[n], err = s.write(items[n], s.inner(t)); err != nil {
			return nil, err
		}
	}
	return enclose("[", list, "]"), nil
}

type member struct {
	order int
	name  string
	value item
	of    inspect.Type
}

func (s shaped) writeMap(v item, t inspect.Type) (json.RawMessage, error) {
	var entries map[item]item
	if err := codec.CBOR.Decode([]byte(v), &entries); err != nil {
		return nil, err
	}
	keyType, elemType := anyType, anyType
	if t.Kind == inspect.Map {
		keyType, elemType = s.types[t.Key], s.types[t.Elem]
	}
	var members []member
	for key, value := range entries {
		text, err := s.write(key, keyType)
		if err != nil {
			return nil, err
		}
		m := member{name: string(text), value: value, of: elemType}
		_ = json.Unmarshal(text, &m.name) // a key that is no string keeps its JSON
		if m.order = slices.IndexFunc(t.Fields, func(f inspect.Field) bool { return f.Name == m.name }); m.order >= 0 {
			m.of = s.types[t.Fields[m.order].Type]
		}
		members = append(members, m)
	}
	slices.SortFunc(members, func(a, b member) int { return cmp.Or(a.order-b.order, cmp.Compare(a.name, b.name)) })
	return s.writeObject(members)
}

func (s shaped) writeObject(members []member) (json.RawMessage, error) {
	list := make([][]byte, len(members))
	for n, m := range members {
		value, err := s.write(m.value, m.of)
		if err != nil {
			return nil, err
		}
		name, _ := marshal(m.name) // a string always encodes
		list[n] = slices.Concat(name, []byte(":"), value)
	}
	return enclose("{", list, "}"), nil
}

func enclose(open string, list [][]byte, end string) []byte {
	return slices.Concat([]byte(open), bytes.Join(list, []byte(",")), []byte(end))
}
