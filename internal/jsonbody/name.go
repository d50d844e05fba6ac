package jsonbody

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
	return typeTable(m.Types).name(0, 0)
}

// Definitions returns a line for each named type in a message.
func Definitions(m inspect.Message) (lines []string) {
	converter, err := For(m, nil)
	if err != nil {
		return []string{err.Error()}
	}
	if p, ok := converter.(protobuf); ok {
		return []string{fmt.Sprintf("%s {%s}", Name(m), strings.Join(p.fields(), ", "))}
	}
	for i, t := range m.Types {
		if t.Name != "" {
			lines = append(lines, t.Name+" "+typeTable(m.Types).layout(i, 0))
		}
	}
	return lines
}

func (types typeTable) name(i, depth int) string {
	if name := types[i].Name; name != "" {
		return name
	}
	return types.layout(i, depth)
}

func (types typeTable) layout(i, depth int) string {
	t, size := types[i], ""
	if t.Size > 0 {
		size = fmt.Sprint(t.Size)
	}
	depth++
	if depth > 8 {
		return "…"
	}
	switch t.Kind {
	case inspect.Pointer:
		return "*" + types.name(t.Elem, depth)
	case inspect.List:
		return "[" + size + "]" + types.name(t.Elem, depth)
	case inspect.Map:
		return "map[" + types.name(t.Key, depth) + "]" + types.name(t.Elem, depth)
	case inspect.Bytes:
		if addresses[t.Name] != nil {
			return "string"
		}
		return "[" + size + "]byte"
	case inspect.Struct, inspect.Tuple, inspect.Sum:
		var fields []string
		length := 0
		for _, f := range t.Fields {
			if depth > 1 && length > maxInner {
				fields = append(fields, "…")
				break
			}
			fields = append(fields, f.Name+" "+types.name(f.Type, depth+2))
			length += len(fields[len(fields)-1])
		}
		if t.Kind == inspect.Sum {
			return "one of {" + strings.Join(fields, " | ") + "}"
		}
		return "{" + strings.Join(fields, ", ") + "}"
	case inspect.Int:
		return "int" + cmp.Or(size, " of any size")
	}
	return string(t.Kind) + size
}
