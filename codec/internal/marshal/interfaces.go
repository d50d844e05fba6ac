package marshal

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/stagecoach/stagecoach/codec/internal/shape"
	"github.com/stagecoach/stagecoach/internal/syntax"
)

// caseOf returns the case of a Sum or an Any that has the type t, or nil.
func caseOf(s *shape.Shape, t reflect.Type) *shape.Field {
	for i := range s.Fields {
		if s.Fields[i].Type == t {
			return &s.Fields[i]
		}
	}
	return nil
}

func (e *encoder) sum(buf []byte, s *shape.Shape, held reflect.Value) ([]byte, error) {
	c := caseOf(s, held.Type())
	if c == nil {
		return buf, fmt.Errorf("%v is not a declared case of %v; add it to codec.Sum, which has %s", held.Type(), s.Type, listCases(s))
	}
	buf = append(e.out.Begin(buf, syntax.Map, 1), c.Label...)
	buf, err := e.value(buf, c.Shape, held)
	if err != nil {
		return buf, atField(err, c)
	}
	return e.format.End(buf, syntax.Map), nil
}

func (e *encoder) anyValue(buf []byte, s *shape.Shape, held reflect.Value) ([]byte, error) {
	c := caseOf(s, held.Type())
	if c == nil {
		return buf, fmt.Errorf("in an any, %v would arrive as another type; convert it to one of %s, or declare cases with codec.Sum", held.Type(), listTypes(s))
	}
	if c.Empty.IsValid() && held.IsNil() { // as null, it would lose its type
		held = c.Empty
	}
	return e.notNull(buf, c.Shape, held)
}

func listTypes(s *shape.Shape) string {
	var names []string
	for _, c := range s.Fields {
		names = append(names, c.Name)
	}
	return strings.Join(names, ", ")
}

func listCases(s *shape.Shape) string {
	var cases []string
	for _, c := range s.Fields {
		cases = append(cases, fmt.Sprintf("%q (%v)", c.Name, c.Type))
	}
	return strings.Join(cases, ", ")
}

func (d *decoder) sum(s *shape.Shape, v reflect.Value, t syntax.Token) error {
	const want = "a map with one entry, whose key names a case"
	if t.Kind != syntax.Map {
		return d.Mismatch(want, t)
	}
	more := d.More(t, 0)
	if !more {
		return fmt.Errorf("want %s, got an empty one", want)
	}
	place, key := s.NextField(&d.Scanner, 0)
	if place < 0 && key.Kind != syntax.Text {
		return d.Mismatch("the name of a case", key)
	}
	if place < 0 {
		return fmt.Errorf("%v has no case %.100q here; its cases are %s", s.Type, d.Content(key, nil), listCases(s))
	}
	c := &s.Fields[place]
	err := d.hold(c.Shape, v, d.Next())
	if err != nil {
		return atField(err, c)
	}
	more = d.More(t, 1)
	if more {
		return fmt.Errorf("want %s, got more entries", want)
	}
	return nil
}

func (d *decoder) anyValue(s *shape.Shape, v reflect.Value, t syntax.Token) error {
	if t.Kind == syntax.Simple || t.Kind == syntax.Tag && !t.IsTime() {
		return d.Mismatch("one of "+listTypes(s), t)
	}
	return d.hold(s.CaseFor(t), v, t)
}

// hold reads a value of shape s, and puts it in the interface v.
func (d *decoder) hold(s *shape.Shape, v reflect.Value, t syntax.Token) error {
	held := reflect.New(s.Type).Elem()
	err := d.value(s, held, t)
	v.Set(held)
	return err
}
