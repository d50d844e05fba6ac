package shape

import (
	"reflect"
	"time"

	"github.com/stagecoach/stagecoach/internal/syntax"
)

// An anyCase is a type that an any can hold, with the kinds of token that are read as it.
type anyCase struct {
	name   string
	held   reflect.Type
	tokens []syntax.Kind
}

func caseOf[T any](name string, tokens ...syntax.Kind) anyCase {
	return anyCase{name, reflect.TypeFor[T](), tokens}
}

// jsonCases are JSON's kinds of value. The first takes every token that no other does.
var jsonCases = []anyCase{
	caseOf[float64]("float64"),
	caseOf[string]("string", syntax.Text),
	caseOf[bool]("bool", syntax.Bool),
	caseOf[[]any]("[]any", syntax.List),
	caseOf[map[string]any]("map[string]any", syntax.Map),
}

// anyCases has a type for each kind of value that a format tells apart.
var anyCases = [...][]anyCase{
	syntax.JSON: jsonCases,
	syntax.CBOR: append(jsonCases,
		caseOf[int]("int", syntax.Uint, syntax.Negative),
		caseOf[[]byte]("[]byte", syntax.Bytes),
		caseOf[time.Time]("time.Time", syntax.Tag),
	),
}

func (c compiler) fillAny(s *Shape) {
	s.Kind = Any
	for _, each := range anyCases[c.format] {
		for _, kind := range each.tokens {
			s.byToken[kind] = uint8(len(s.Fields))
		}
		inner, _ := c.shapeOf(each.held) // none of these is refused
		s.Fields = append(s.Fields, Field{Shape: inner, Name: each.name})
	}
}

// CaseFor returns the case of an Any that reads the value which t begins.
func (s *Shape) CaseFor(t syntax.Token) *Shape { return s.Fields[s.byToken[t.Kind]].Shape }
