package codec

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// One byte can stand for a whole zero struct, so a body may decode to at most
// decodedFloor bytes plus decodedRatio times its own size.
const (
	decodedFloor = 64 << 20
	decodedRatio = 16
	deepestBody  = 10_000 // no decoder takes more levels
)

// A footprint says what a decoder allocates for a value of one type.
type footprint struct {
	target    int64 // for a value that is not null: what a pointer points to
	each      int64 // for each element of a slice or entry of a map
	embedded  int64 // for a struct, once a field behind an embedded pointer is set
	key, elem *footprint
	fields    []fieldFootprint
	byName    map[string]int // indexes fields
}

type fieldFootprint struct {
	*footprint
	name, goName string
	embedded     bool
}

// A sizeCheck refuses, before decoding, a body that would grow beyond the limit.
type sizeCheck struct {
	root *footprint
	// worst stands in where the check cannot be sure of the type.
	worst footprint
}

func (f *format) sizeCheck(t reflect.Type) *sizeCheck {
	c := new(sizeCheck)
	c.worst.key, c.worst.elem = &c.worst, &c.worst
	survey := footprints{f, map[reflect.Type]*footprint{}}
	c.root = survey.of(t)
	for _, p := range survey.seen {
		c.worst.target = max(c.worst.target, p.target+p.embedded)
		c.worst.each = max(c.worst.each, p.each)
	}
	return c
}

func (c *sizeCheck) check(data []byte, f *format) error {
	size := int64(len(data))
	limit := decodedFloor + decodedRatio*size
	// A value takes at least a byte, and counting values is quicker than measuring them.
	if worst := c.worst.target + c.worst.each; size == 0 || worst <= limit/size || worst <= limit/int64(f.count(data)) {
		return nil
	}
	m := measure{f.scan, data, &c.worst, limit}
	if m.value(c.root, 0); m.room < 0 {
		return fmt.Errorf("a body of %d bytes would take more than its limit of %d in memory; send the value in parts, or use pointers for its empty elements", size, limit)
	}
	return nil
}

type footprints struct {
	*format
	seen map[reflect.Type]*footprint
}

func (s footprints) of(t reflect.Type) *footprint {
	if p, ok := s.seen[t]; ok {
		return p
	}
	p := new(footprint)
	s.seen[t] = p
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
		p.target = int64(t.Size())
	}
	if reflect.PointerTo(t).Implements(s.marshalers[0].in) {
		return p // it reads any input itself; text and binary methods take only strings
	}
	switch t.Kind() {
	case reflect.Array:
		p.elem = s.of(t.Elem())
	case reflect.Slice:
		p.elem, p.each = s.of(t.Elem()), int64(t.Elem().Size())
	case reflect.Map:
		p.key, p.elem, p.each = s.of(t.Key()), s.of(t.Elem()), int64(t.Key().Size()+t.Elem().Size())
	case reflect.Struct:
		p.byName = map[string]int{}
		s.addFields(p, t, false, nil)
	}
	return p
}

func (s footprints) addFields(p *footprint, t reflect.Type, embedded bool, outer []reflect.Type) {
	if slices.Contains(outer, t) {
		return
	}
	for f := range t.Fields() {
		switch name, inner, skip := s.field(f); {
		case skip:
		case inner != nil:
			if inner != f.Type {
				p.embedded += int64(inner.Size())
			}
			s.addFields(p, inner, embedded || inner != f.Type, append(outer, t))
		case f.IsExported():
			p.byName[name] = len(p.fields)
			p.fields = append(p.fields, fieldFootprint{s.of(f.Type), name, f.Name, embedded})
		}
	}
}

// A measure adds up the footprint of one body. It need not notice a malformed
// one, since both decoders refuse that before they allocate.
type measure struct {
	scan  scanner
	rest  []byte
	worst *footprint
	room  int64
}

var noFootprint = new(footprint)

// value takes one value off the body, and returns its first token.
func (m *measure) value(p *footprint, depth int) (t token) {
	if len(m.rest) == 0 || m.room < 0 || depth > deepestBody {
		m.rest = nil
		return token{kind: tokenEnd}
	}
	if t, m.rest = m.scan(m.rest); t.kind == tokenEnd || t.kind == tokenNull {
		return t
	}
	if p == nil {
		p = noFootprint
	}
	m.room -= p.target
	embedded := p.embedded
	for i := 0; i != t.count; i++ {
		part := fieldFootprint{footprint: p.elem}
		if t.kind == tokenMap {
			if key := m.value(p.key, depth+1); key.kind == tokenEnd {
				break
			} else if p.fields != nil {
				part = m.field(p, key)
			}
		} else if i < len(p.fields) {
			part = p.fields[i] // CBOR's toarray
		}
		if m.value(part.footprint, depth+1).kind == tokenEnd {
			break
		}
		m.room -= p.each
		if part.embedded {
			m.room, embedded = m.room-embedded, 0
		}
	}
	return t
}

// field finds the field that key names. It assumes the worst of any spelling
// that a decoder might also accept.
func (m *measure) field(p *footprint, key token) fieldFootprint {
	if i, ok := p.byName[string(key.name)]; ok {
		return p.fields[i]
	}
	name := string(key.name)
	if key.kind != tokenName || slices.ContainsFunc(p.fields, func(f fieldFootprint) bool {
		return strings.EqualFold(name, f.name) || strings.EqualFold(name, f.goName)
	}) {
		return fieldFootprint{footprint: m.worst, embedded: true}
	}
	return fieldFootprint{}
}
