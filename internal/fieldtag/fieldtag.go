// Package fieldtag reads the tags of a struct's fields. The CBOR and JSON codecs and
// the descriptions of their messages share it, so that they cannot disagree.
package fieldtag

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"github.com/stagecoach/stagecoach/internal/syntax"
)

// Tag is what a field's tag says in one format.
type Tag struct {
	Name    string // empty if the tag gives none
	Skip    bool   // the field does not travel
	options []string
}

// Of returns the tag of f. Without one for the format, that for JSON counts.
func Of(f reflect.StructField, format syntax.Format) Tag {
	text := cmp.Or(f.Tag.Get(format.String()), f.Tag.Get("json"))
	words := strings.Split(text, ",")
	t := Tag{Name: words[0], options: words[1:], Skip: text == "-" || f.Name == "_"}
	if format == syntax.JSON && strings.ContainsFunc(t.Name, reservedInJSON) {
		t.Name = ""
	}
	return t
}

// Has reports whether the tag has an option, such as "omitempty".
func (t Tag) Has(option string) bool { return slices.Contains(t.options, option) }

// IsTuple reports whether a struct travels as a list of its fields.
func IsTuple(t reflect.Type, format syntax.Format) bool {
	blank, ok := t.FieldByName("_")
	return ok && format == syntax.CBOR && Of(blank, format).Has("toarray")
}

// reservedInJSON reports whether r makes encoding/json ignore the name in a tag.
func reservedInJSON(r rune) bool {
	isPlain := ' ' <= r && r <= '~' && !strings.ContainsRune("\"'`\\", r)
	return !isPlain && !unicode.IsLetter(r) && !unicode.IsDigit(r)
}
