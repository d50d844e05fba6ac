package body

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/stagecoach/stagecoach/conn/inspect"
)

// maxInner is where the fields of an unnamed inner struct are cut short. Without
// it, a server's type that holds itself would multiply at each level.
const maxInner = 200

// Name returns a message's type, much as Go writes it.
func Name(m inspect.Message) string {
	if check(m) != nil {
		return "?"
	}
	return shaped{m.Types}.name(0, 0)
}

// Definitions returns a line for each named type in a message.
func Definitions(m inspect.Message) (lines []string) {
	switch c, err := For(m); c := c.(type) {
	case nil:
		return []string{err.Error()}
	case protobuf:
		if err == nil {
			lines = append(lines, fmt.Sprintf("%s {%s}", Name(m), strings.Join(c.fields(), ", ")))
		}
		return lines
	}
	for i, t := range m.Types {
		if t.Name != "" {
			lines = append(lines, t.Name+" "+shaped{m.Types}.layout(i, 0))
		}
	}
	return lines
}

func (s shaped) name(i, depth int) string {
	if name := s.types[i].Name; name != "" {
		return name
	}
	return s.layout(i, depth)
}

func (s shaped) layout(i, depth int) string {
	t, size := s.types[i], ""
	if t.Size > 0 {
		size = fmt.Sprint(t.Size)
	}
	if depth++; depth > 8 {
		return "…"
	}
	switch t.Kind {
	case inspect.Pointer:
		return "*" + s.name(t.Elem, depth)
	case inspect.List:
		return "[" + size + "]" + s.name(t.Elem, depth)
	case inspect.Map:
		return "map[" + s.name(t.Key, depth) + "]" + s.name(t.Elem, depth)
	case inspect.Bytes:
		if textual[t.Name] != nil {
			return "string"
		}
		return "[" + size + "]byte"
	case inspect.Struct, inspect.Tuple:
		var fields []string
		length := 0
		for _, f := range t.Fields {
			if depth > 1 && length > maxInner {
				fields = append(fields, "…")
				break
			}
			fields = append(fields, f.Name+" "+s.name(f.Type, depth+2))
			length += len(fields[len(fields)-1])
		}
		return "{" + strings.Join(fields, ", ") + "}"
	case inspect.Int:
		return "int" + cmp.Or(size, " of any size")
	}
	return string(t.Kind) + size
}
