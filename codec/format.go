package codec

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"unicode/utf8"

	"github.com/stagecoach/stagecoach/codec/internal/marshal"
	"github.com/stagecoach/stagecoach/codec/internal/shape"
	"github.com/stagecoach/stagecoach/internal/syntax"
)

// CBOR encodes bodies as RFC 8949.
// Fields are named by their cbor tag, else their json tag, else their Go name.
var CBOR Codec = &format{syntax: syntax.CBOR}

// JSON encodes bodies as encoding/json does. It refuses the values that JSON
// cannot hold: NaN, infinities and strings that are not UTF-8.
var JSON Codec = &format{syntax: syntax.JSON}

// defaultFormat is what a nil Codec stands for.
var defaultFormat = &format{syntax: syntax.CBOR, allowsRaw: true}

// A format is CBOR or JSON, with its options. It never changes once it is returned.
type format struct {
	syntax    syntax.Format
	allowsRaw bool // []byte, string and struct{} travel as they are
	sorted    bool
	strict    bool
	sums      shape.Sums
	err       error // a mistake in the options, for Check to report
}

// copyOf returns a format like c, whose options can be set.
func copyOf(c Codec, option string) *format {
	if c == nil {
		c = defaultFormat
	}
	if f, ok := c.(*format); ok {
		return new(*f)
	}
	return &format{err: fmt.Errorf("codec: %s takes CBOR, JSON or nil, not %s", option, c.Name())}
}

// Sorted returns c with the entries of each map written in the order of their
// encoded keys, so that equal values give equal bytes. It takes [CBOR], [JSON], which
// is sorted already, nil for the default, or what [Sum] has made of one.
func Sorted(c Codec) Codec {
	f := copyOf(c, "Sorted")
	f.sorted = true
	return f
}

// Strict returns a c whose Decode refuses a field that the Go type lacks, where c would
// ignore it. It takes the same codecs as [Sorted].
func Strict(c Codec) Codec {
	f := copyOf(c, "Strict")
	f.strict = true
	return f
}

// Sum returns c with the interface I as a sum type: a value of I is nil, or has the
// type of one of the cases. A case travels under its name, which must stay the same
// when its Go type is renamed. Only the types of the values in cases matter.
//
// It takes [CBOR], [JSON], nil for the default, or what Sum or [Sorted] has made of
// one. [For] reports a mistake in the declaration.
func Sum[I any](c Codec, cases map[string]I) Codec {
	f, sum := copyOf(c, "Sum"), reflect.TypeFor[I]()
	types := make(map[string]reflect.Type, len(cases))
	for name, example := range cases {
		types[name] = reflect.TypeOf(example)
	}
	err := f.checkSum(sum, types)
	if err != nil {
		f.err = errors.Join(f.err, fmt.Errorf("codec: Sum of %v: %w", sum, err))
	}
	sums := shape.Sums{sum: types}
	maps.Copy(sums, f.sums)
	f.sums = sums
	return f
}

func (f *format) checkSum(sum reflect.Type, cases map[string]reflect.Type) error {
	switch {
	case sum.Kind() != reflect.Interface:
		return errors.New("it is no interface; write the cases as a map from string to the interface")
	case len(cases) == 0:
		return errors.New("it has no cases")
	case f.sums[sum] != nil:
		return errors.New("it is declared twice; list all its cases in one call")
	}
	names := map[reflect.Type]string{}
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		t := cases[name]
		switch {
		case name == "" || !utf8.ValidString(name):
			return fmt.Errorf("%q cannot name a case", name)
		case t == nil:
			return fmt.Errorf("the case %q is nil; give a value of its type", name)
		case names[t] != "":
			return fmt.Errorf("%v has two names, %q and %q; drop one", t, names[t], name)
		}
		names[t] = name
	}
	return nil
}

// Cases gives reflection the declared cases of t by their names, or nil if it has none.
func (f *format) Cases(t reflect.Type) map[string]reflect.Type { return maps.Clone(f.sums[t]) }

func (f *format) Name() string { return f.syntax.String() }

func (f *format) compile(t reflect.Type) (*shape.Plan, error) {
	if f.err != nil {
		return nil, f.err
	}
	return shape.Compile(t, f.syntax, f.sums)
}

func (f *format) Check(t reflect.Type) error {
	_, err := f.compile(t)
	return err
}

// Append and Decode check the type each time. A Body does that once, and keeps the plan.

func (f *format) Append(buf []byte, v any) ([]byte, error) {
	if v == nil {
		return buf, errors.New("codec: nil has no type to encode")
	}
	plan, err := f.compile(reflect.TypeOf(v))
	if err != nil {
		return buf, err
	}
	out, err := marshal.Append(buf, plan, reflect.ValueOf(v), f.sorted)
	if err != nil {
		return buf, err
	}
	return out, nil
}

func (f *format) Decode(data []byte, into any) error {
	target := reflect.ValueOf(into)
	if target.Kind() != reflect.Pointer || target.IsNil() {
		return fmt.Errorf("codec: cannot decode into %T; pass a pointer to a value", into)
	}
	plan, err := f.compile(target.Type().Elem())
	if err != nil {
		return err
	}
	target.Elem().SetZero()
	return marshal.Decode(data, plan, target.Elem(), f.strict)
}
