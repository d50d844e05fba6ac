package jsonbody

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/stagecoach/stagecoach/conn/inspect"
	"github.com/stagecoach/stagecoach/internal/syntax"
)

// encoder checks JSON against a message's types, and writes it in a format as it goes.
// Its methods each take the first token of a value, and read the rest of it.
type encoder struct {
	types typeTable
	in    syntax.Scanner
	out   output
	depth int
}

var errEmpty = errors.New("it is empty; want a JSON value, such as {}")

func encode(text []byte, types typeTable, format syntax.Format) ([]byte, error) {
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, errEmpty
	}
	if err := syntax.ValidateJSON(text); err != nil {
		return nil, err
	}
	e := encoder{types: types, in: syntax.JSON.Scan(text), out: output{format, make([]byte, 0, len(text))}}
	err := e.value(&types[0], e.in.Next())
	if err := cmp.Or(e.in.Err(), err); err != nil {
		return nil, err
	}
	return e.out.buf, nil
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

func (e *encoder) value(t *inspect.Type, first syntax.Token) error {
	if e.depth == maxDepth {
		return fmt.Errorf("the value is nested over %d levels deep", maxDepth)
	}
	e.depth++
	defer func() { e.depth-- }()

	switch kind := first.Kind; {
	case t.Kind == inspect.Pointer && kind != syntax.Null:
		return e.value(&e.types[t.Elem], first)
	case t.Kind == inspect.Any && e.out.format == syntax.JSON:
		return e.verbatim(first)
	case kind == syntax.List && (t.Kind == inspect.List || t.Kind == inspect.Any):
		return e.list(t, first)
	case kind == syntax.Map && (t.Kind == inspect.Map || t.Kind == inspect.Any):
		return e.entries(t, first)
	case kind == syntax.Map && t.Kind == inspect.Struct:
		return e.fields(t, first)
	case kind == syntax.Map && t.Kind == inspect.Tuple:
		return e.tuple(t, first)
	case kind == syntax.Map && t.Kind == inspect.Sum:
		return e.sum(t, first)
	}
	return e.scalar(t, literalOf(&e.in, first))
}

// verbatim copies a value whose type reads its own JSON. It still refuses half of a
// surrogate pair, which encoding/json would read as U+FFFD.
func (e *encoder) verbatim(first syntax.Token) error {
	again := e.in
	e.out.buf = append(e.out.buf, e.in.Raw(first)...)
	readStrings(&again, first)
	return again.Err()
}

func readStrings(in *syntax.Scanner, t syntax.Token) {
	switch t.Kind {
	case syntax.Text:
		in.Content(t, nil)
	case syntax.List, syntax.Map:
		for i := 0; in.More(t, i); i++ {
			readStrings(in, in.Next())
		}
	}
}

func (e *encoder) scalar(t *inspect.Type, written literal) error {
	v, err := parseScalar(written, t)
	if err != nil {
		return err
	}
	return e.out.scalar(v)
}

// nextName reads the name of an object's member.
func nextName(in *syntax.Scanner) string { return literalOf(in, in.Next()).text }

func (e *encoder) list(t *inspect.Type, first syntax.Token) error {
	start, count := e.out.open(syntax.List), 0
	for ; e.in.More(first, count); count++ {
		e.out.separate(count)
		if err := e.value(e.types.elem(t), e.in.Next()); err != nil {
			return within(fmt.Sprintf("[%d]", count), err)
		}
	}
	if t.Size > 0 && count != t.Size {
		return fmt.Errorf("want %d elements, got %d", t.Size, count)
	}
	e.out.close(syntax.List, start, count)
	return nil
}

func (e *encoder) entries(t *inspect.Type, first syntax.Token) error {
	start, seen := e.out.open(syntax.Map), make(map[string]bool)
	for e.in.More(first, len(seen)) {
		name := nextName(&e.in)
		e.out.separate(len(seen))
		keyStart := len(e.out.buf)
		if err := e.key(name, e.types.key(t)); err != nil {
			return within(" (a key)", err)
		}
		key := string(e.out.buf[keyStart:]) // the same for each spelling of it
		if seen[key] {
			return fmt.Errorf("%.100q appears twice", name)
		}
		seen[key] = true
		e.out.endKey(keyStart)
		if err := e.value(e.types.elem(t), e.in.Next()); err != nil {
			return within("."+name, err)
		}
	}
	e.out.close(syntax.Map, start, len(seen))
	return nil
}

// key writes the key of a map's entry. Unless JSON writes its type as a string,
// the entry's name holds the key's JSON.
func (e *encoder) key(name string, t *inspect.Type) error {
	quoted := t.Kind == inspect.String || t.Kind == inspect.Bytes || t.Kind == inspect.Time || t.Kind == inspect.Any
	if quoted || !json.Valid([]byte(name)) {
		return e.scalar(t, literal{syntax.Text, name})
	}
	outer := e.in
	defer func() { e.in = outer }()
	e.in = syntax.JSON.Scan([]byte(name))
	err := e.value(t, e.in.Next())
	return cmp.Or(e.in.Err(), err)
}

// eachField calls write for each field that an object sets, with the first token of its
// value. A field that is null stays zero, as a missing one does.
func (e *encoder) eachField(t *inspect.Type, object syntax.Token, write func(index int, first syntax.Token) error) error {
	seen := make([]bool, len(t.Fields))
	for i := 0; e.in.More(object, i); i++ {
		name := nextName(&e.in)
		index := fieldIndex(t, name)
		if index < 0 {
			return unknownField(t, name)
		}
		if seen[index] {
			return fmt.Errorf("%.100q appears twice", name)
		}
		seen[index] = true
		first := e.in.Next()
		if first.Kind == syntax.Null && e.types[t.Fields[index].Type].Kind != inspect.Any {
			continue
		}
		if err := write(index, first); err != nil {
			return within("."+name, err)
		}
	}
	return nil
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
func (e *encoder) sum(t *inspect.Type, first syntax.Token) error {
	start, count := e.out.open(syntax.Map), 0
	for ; e.in.More(first, count); count++ {
		name := nextName(&e.in)
		index := fieldIndex(t, name)
		if index < 0 {
			return fmt.Errorf("no case %.100q; the cases are %s", name, fieldNames(t))
		}
		if err := e.member(t.Fields[index], e.in.Next()); err != nil {
			return within("."+name, err)
		}
	}
	if count != 1 {
		return fmt.Errorf("want %s, got %d members", wanted(t), count)
	}
	e.out.close(syntax.Map, start, count)
	return nil
}

// member writes the key of a field or a case, and then its value.
func (e *encoder) member(f inspect.Field, first syntax.Token) error {
	keyStart := len(e.out.buf)
	if err := e.out.scalar(fieldKey(f)); err != nil {
		return err
	}
	e.out.endKey(keyStart)
	return e.value(&e.types[f.Type], first)
}

func (e *encoder) fields(t *inspect.Type, object syntax.Token) error {
	start, count := e.out.open(syntax.Map), 0
	err := e.eachField(t, object, func(index int, first syntax.Token) error {
		e.out.separate(count)
		count++
		return e.member(t.Fields[index], first)
	})
	e.out.close(syntax.Map, start, count)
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
func (e *encoder) tuple(t *inspect.Type, object syntax.Token) error {
	start, values := len(e.out.buf), make([][]byte, len(t.Fields))
	err := e.eachField(t, object, func(index int, first syntax.Token) error {
		err := e.value(&e.types[t.Fields[index].Type], first)
		values[index] = bytes.Clone(e.out.buf[start:])
		e.out.buf = e.out.buf[:start]
		return err
	})
	e.out.open(syntax.List)
	for i, value := range values {
		e.out.separate(i)
		e.out.buf = append(e.out.buf, value...)
		if value == nil {
			e.out.buf = e.out.format.Writer().Null(e.out.buf)
		}
	}
	e.out.close(syntax.List, start, len(values))
	return err
}
