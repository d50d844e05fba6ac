package jsonbody

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/stagecoach/stagecoach/conn/inspect"
)

// encoder checks JSON against a message's types, and writes it in a format as it goes.
type encoder struct {
	types  typeTable
	format format
	in     *scanner
	out    []byte
	depth  int
}

func encode(text []byte, types typeTable, f format) ([]byte, error) {
	in, err := newScanner(text)
	if err != nil {
		return nil, err
	}
	e := encoder{types: types, format: f, in: in, out: make([]byte, 0, len(text))}
	if err := e.value(&types[0]); err != nil {
		return nil, err
	}
	return e.out, nil
}

// placedError is a mistake below the top of a value.
type placedError struct {
	steps []string // innermost first
	cause error
}

func (e *placedError) Unwrap() error { return e.cause }

func (e *placedError) Error() string {
	var path strings.Builder
	for _, step := range slices.Backward(e.steps) {
		path.WriteString(step)
	}
	return fmt.Sprintf("at %.200s: %v", path.String(), e.cause)
}

// within adds a step to the place of err, on its way out.
func within(step string, err error) error {
	placed, ok := errors.AsType[*placedError](err)
	if !ok {
		placed = &placedError{cause: err}
	}
	placed.steps = append(placed.steps, step)
	return placed
}

func (e *encoder) value(t *inspect.Type) error {
	if e.depth == maxDepth {
		return fmt.Errorf("the value is nested over %d levels deep", maxDepth)
	}
	e.depth++
	defer func() { e.depth-- }()

	switch next := e.in.peek(); {
	case t.Kind == inspect.Pointer && next != 'n':
		return e.value(&e.types[t.Elem])
	case t.Kind == inspect.Any && e.format == jsonFormat{}: // the type reads its own JSON
		e.out = append(e.out, e.in.skipValue()...)
		return nil
	}
	token := e.in.next()
	switch kind := token.kind; {
	case kind == '[' && (t.Kind == inspect.List || t.Kind == inspect.Any):
		return e.list(t)
	case kind == '{' && (t.Kind == inspect.Map || t.Kind == inspect.Any):
		return e.entries(t)
	case kind == '{' && t.Kind == inspect.Struct:
		return e.fields(t)
	case kind == '{' && t.Kind == inspect.Tuple:
		return e.tuple(t)
	case kind == '{' && t.Kind == inspect.Sum:
		return e.sum(t)
	}
	return e.scalar(token, t)
}

func (e *encoder) scalar(token jsonToken, t *inspect.Type) error {
	v, err := parseScalar(token, t)
	if err != nil {
		return err
	}
	e.out, err = e.format.scalar(e.out, v)
	return err
}

// each calls part for each element or member of what has just been opened, and reads its end.
func (e *encoder) each(part func() error) error {
	for e.in.more() {
		if err := part(); err != nil {
			return err
		}
	}
	e.in.skip()
	return nil
}

func (e *encoder) list(t *inspect.Type) error {
	start, count := len(e.out), 0
	e.out = e.format.open(e.out, '[')
	err := e.each(func() error {
		e.out = e.format.separate(e.out, count)
		if err := e.value(e.types.elem(t)); err != nil {
			return within(fmt.Sprintf("[%d]", count), err)
		}
		count++
		return nil
	})
	if err == nil && t.Size > 0 && count != t.Size {
		return fmt.Errorf("want %d elements, got %d", t.Size, count)
	}
	e.out = e.format.close(e.out, start, count)
	return err
}

func (e *encoder) entries(t *inspect.Type) error {
	start, seen := len(e.out), make(map[string]bool)
	e.out = e.format.open(e.out, '{')
	err := e.each(func() error {
		name := e.in.next().text
		e.out = e.format.separate(e.out, len(seen))
		keyStart := len(e.out)
		if err := e.key(name, e.types.key(t)); err != nil {
			return within(" (a key)", err)
		}
		key := string(e.out[keyStart:]) // the same for each spelling of it
		if seen[key] {
			return fmt.Errorf("%.100q appears twice", name)
		}
		seen[key] = true
		e.out = e.format.endKey(e.out, keyStart)
		if err := e.value(e.types.elem(t)); err != nil {
			return within("."+name, err)
		}
		return nil
	})
	e.out = e.format.close(e.out, start, len(seen))
	return err
}

// key writes the key of a map's entry. Unless JSON writes its type as a string,
// the entry's name holds the key's JSON.
func (e *encoder) key(name string, t *inspect.Type) error {
	quoted := t.Kind == inspect.String || t.Kind == inspect.Bytes || t.Kind == inspect.Time || t.Kind == inspect.Any
	if quoted || !json.Valid([]byte(name)) {
		return e.scalar(jsonToken{'"', name}, t)
	}
	outer := e.in
	defer func() { e.in = outer }()
	e.in = &scanner{[]byte(name)}
	return e.value(t)
}

// eachField calls write for each field that the object in hand sets, when its value
// is next. A field that is null stays zero, as a missing one does.
func (e *encoder) eachField(t *inspect.Type, write func(index int, t *inspect.Type) error) error {
	seen := make([]bool, len(t.Fields))
	return e.each(func() error {
		name := e.in.next().text
		index := fieldIndex(t, name)
		if index < 0 {
			return unknownField(t, name)
		}
		if seen[index] {
			return fmt.Errorf("%.100q appears twice", name)
		}
		seen[index] = true
		fieldType := &e.types[t.Fields[index].Type]
		if e.in.peek() == 'n' && fieldType.Kind != inspect.Any {
			e.in.skip()
			return nil
		}
		if err := write(index, fieldType); err != nil {
			return within("."+name, err)
		}
		return nil
	})
}

func unknownField(t *inspect.Type, name string) error {
	if len(t.Fields) == 0 {
		return fmt.Errorf("no field %.100q; want {}", name)
	}
	return fmt.Errorf("no field %.100q; the fields are %s", name, fieldNames(t))
}

func fieldNames(t *inspect.Type) string {
	var names []string
	for _, f := range t.Fields {
		names = append(names, f.Name)
	}
	return strings.Join(names, ", ")
}

// sum writes an object with one member, whose name picks a case.
func (e *encoder) sum(t *inspect.Type) error {
	start, count := len(e.out), 0
	e.out = e.format.open(e.out, '{')
	err := e.each(func() error {
		name := e.in.next().text
		index := fieldIndex(t, name)
		if index < 0 {
			return fmt.Errorf("no case %.100q; the cases are %s", name, fieldNames(t))
		}
		count++
		if err := e.member(t.Fields[index]); err != nil {
			return within("."+name, err)
		}
		return nil
	})
	if err == nil && count != 1 {
		return fmt.Errorf("want %s, got %d members", wanted(t), count)
	}
	e.out = e.format.close(e.out, start, count)
	return err
}

// member writes the key of a field or a case, and then the value that is next.
func (e *encoder) member(f inspect.Field) error {
	keyStart := len(e.out)
	e.out, _ = e.format.scalar(e.out, fieldKey(f)) // each format has strings and integers
	e.out = e.format.endKey(e.out, keyStart)
	return e.value(&e.types[f.Type])
}

func (e *encoder) fields(t *inspect.Type) error {
	start, count := len(e.out), 0
	e.out = e.format.open(e.out, '{')
	err := e.eachField(t, func(index int, _ *inspect.Type) error {
		e.out = e.format.separate(e.out, count)
		count++
		return e.member(t.Fields[index])
	})
	e.out = e.format.close(e.out, start, count)
	return err
}

// fieldKey returns the key of a field on the wire.
func fieldKey(f inspect.Field) any {
	if f.Numbered {
		if n, err := strconv.ParseInt(f.Name, 10, 64); err == nil {
			return n
		}
	}
	return f.Name
}

// tuple writes a struct that travels as a list, in the order of its fields.
func (e *encoder) tuple(t *inspect.Type) error {
	start, values := len(e.out), make([][]byte, len(t.Fields))
	err := e.eachField(t, func(index int, fieldType *inspect.Type) error {
		err := e.value(fieldType)
		values[index] = bytes.Clone(e.out[start:])
		e.out = e.out[:start]
		return err
	})
	e.out = e.format.open(e.out, '[')
	for i, value := range values {
		e.out = append(e.format.separate(e.out, i), value...)
		if value == nil {
			e.out, _ = e.format.scalar(e.out, nil) // each format has null
		}
	}
	e.out = e.format.close(e.out, start, len(values))
	return err
}
