package jsonbody

import (
	"encoding"
	"encoding/base64"
	"fmt"
	"math/big"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/stagecoach/stagecoach/conn/inspect"
	"github.com/stagecoach/stagecoach/internal/syntax"
)

// Longer numbers are refused, since the time to read one grows with the square of its length.
const (
	maxDigits   = 100_000
	maxExponent = 308
)

// address is a standard type that CBOR carries as bytes, and that people know by its text.
type address interface {
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
	fmt.Stringer
}

var addresses = map[string]func() address{
	"netip.Addr":     func() address { return new(netip.Addr) },
	"netip.AddrPort": func() address { return new(netip.AddrPort) },
	"netip.Prefix":   func() address { return new(netip.Prefix) },
	"url.URL":        func() address { return new(url.URL) },
}

// A literal is a JSON scalar as it is written, or the content of a string. A list or a
// map has only its kind.
type literal struct {
	kind syntax.Kind // Number stands for every number
	text string
}

// literalOf returns the literal of the latest token, t.
func literalOf(in *syntax.Scanner, t syntax.Token) literal {
	switch t.Kind {
	case syntax.List, syntax.Map:
		return literal{kind: t.Kind}
	case syntax.Text:
		return literal{t.Kind, string(in.Content(t, nil))}
	case syntax.Uint, syntax.Negative:
		return literal{syntax.Number, string(in.Raw(t))}
	}
	return literal{t.Kind, string(in.Raw(t))}
}

// parseScalar returns the value that a literal stands for in a type: nil, a bool, an
// int64, a *big.Int, a float, a string, a []byte or a time.Time.
func parseScalar(written literal, t *inspect.Type) (any, error) {
	switch kind := written.kind; {
	case kind == syntax.Null && t.Kind == inspect.Time:
		return time.Time{}, nil
	case kind == syntax.Null && nullable(t):
		return nil, nil
	case kind == syntax.Bool && (t.Kind == inspect.Bool || t.Kind == inspect.Any):
		return written.text == "true", nil
	case kind == syntax.Number:
		return parseNumber(written, t)
	case kind == syntax.Text:
		return parseString(written, t)
	}
	return nil, mismatch(written, t)
}

func nullable(t *inspect.Type) bool {
	if t.Kind == inspect.List || t.Kind == inspect.Bytes {
		return t.Size == 0
	}
	return t.Kind == inspect.Pointer || t.Kind == inspect.Map || t.Kind == inspect.Sum || t.Kind == inspect.Any
}

func parseNumber(written literal, t *inspect.Type) (any, error) {
	switch text := written.text; {
	case t.Kind == inspect.Float:
		return parseFloat(text, t.Size)
	case t.Kind == inspect.Any && t.Name == "":
		return parseAnyNumber(text)
	case t.Kind == inspect.Any && strings.ContainsAny(text, ".eE"):
		return parseFloat(text, 64)
	case t.Kind == inspect.Int || t.Kind == inspect.Uint || t.Kind == inspect.Any:
		return parseInteger(text, t)
	}
	return nil, mismatch(written, t)
}

// parseAnyNumber reads a number for a Go any as the JSON codec does. It is always a
// float64, so that a handler does not get an int for a price that happens to be whole.
func parseAnyNumber(text string) (any, error) {
	in := syntax.JSON.Scan([]byte(text))
	return in.Float(in.Next(), 64)
}

func parseString(written literal, t *inspect.Type) (any, error) {
	switch text := written.text; {
	case addresses[t.Name] != nil && (t.Kind == inspect.Bytes || t.Kind == inspect.String):
		return parseAddress(text, t)
	case t.Kind == inspect.String || t.Kind == inspect.Any:
		return text, nil
	case t.Kind == inspect.Float && (text == "NaN" || text == "+Inf" || text == "-Inf"):
		return parseFloat(text, t.Size)
	case t.Kind == inspect.Bytes:
		return parseBase64(text, t)
	case t.Kind == inspect.Time:
		if when, err := time.Parse(time.RFC3339, standardTime(text)); err == nil {
			return when, nil
		}
	case t.Name == "time.Duration":
		if d, err := time.ParseDuration(text); err == nil {
			return int64(d), nil
		}
	}
	return nil, mismatch(written, t)
}

// standardTime rewrites the other spellings that RFC 3339 allows: a space in place
// of the T, and small letters.
func standardTime(text string) string { return strings.ToUpper(strings.Replace(text, " ", "T", 1)) }

// parseInteger takes any spelling of a whole number, such as 1001.0 or 1e3, and never rounds.
func parseInteger(text string, t *inspect.Type) (any, error) {
	bits := t.Size
	if bits == 0 {
		bits = 64
	}
	small, err := strconv.ParseInt(text, 10, bits)
	if err == nil && (small >= 0 || t.Kind != inspect.Uint) {
		return small, nil
	}

	_, exponent, _ := strings.Cut(strings.ToLower(text), "e")
	power, _ := strconv.Atoi(exponent) // one out of range comes back as the nearest int
	if len(text) > maxDigits || power > maxExponent || power < -maxExponent {
		return nil, fmt.Errorf("%.40s has over %d digits, or an exponent beyond %d", text, maxDigits, maxExponent)
	}
	exact, ok := new(big.Rat).SetString(text)
	if !ok || !exact.IsInt() {
		return nil, fmt.Errorf("want %s, got %.40s", wanted(t), text)
	}
	n := exact.Num()
	if !fits(n, t) {
		return nil, fmt.Errorf("%.40s does not fit in %s%d", text, t.Kind, t.Size)
	}
	if n.IsInt64() {
		return n.Int64(), nil
	}
	return n, nil
}

func fits(n *big.Int, t *inspect.Type) bool {
	switch {
	case t.Kind == inspect.Uint:
		return n.Sign() >= 0 && n.BitLen() <= t.Size
	case t.Size == 0:
		return true
	case n.Sign() < 0:
		return new(big.Int).Not(n).BitLen() < t.Size
	}
	return n.BitLen() < t.Size
}

func parseFloat(text string, bits int) (any, error) {
	f, err := strconv.ParseFloat(text, bits)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%.40s does not fit in float%d", text, bits)
	case bits == 32:
		return float32(f), nil
	}
	return f, nil
}

func parseAddress(text string, t *inspect.Type) (any, error) {
	if strings.TrimSpace(text) != text {
		return nil, fmt.Errorf("the address %.100q has spaces around it; remove them", text)
	}
	v := addresses[t.Name]()
	parse := v.UnmarshalBinary // a URL's bytes are its text
	if v, ok := v.(encoding.TextUnmarshaler); ok {
		parse = v.UnmarshalText
	}
	if err := parse([]byte(text)); err != nil {
		return nil, fmt.Errorf("%.200v", err.Error())
	}
	if t.Kind == inspect.String {
		return text, nil
	}
	return v.MarshalBinary()
}

func parseBase64(text string, t *inspect.Type) (any, error) {
	data, err := base64.StdEncoding.DecodeString(text)
	switch {
	case err != nil:
		return nil, mismatch(literal{syntax.Text, text}, t)
	case t.Size > 0 && len(data) != t.Size:
		return nil, fmt.Errorf("want %d bytes, got %d", t.Size, len(data))
	}
	return data, nil
}

func mismatch(written literal, t *inspect.Type) error {
	got := fmt.Sprintf("%.40s", written.text)
	switch written.kind {
	case syntax.List:
		got = "an array"
	case syntax.Map:
		got = "an object"
	case syntax.Text:
		got = fmt.Sprintf("the string %.40q", written.text)
	}
	return fmt.Errorf("want %s, got %s", wanted(t), got)
}

func wanted(t *inspect.Type) string {
	switch {
	case t.Name == "time.Duration":
		return `an integer of nanoseconds, or a string such as "1.5s"`
	case addresses[t.Name] != nil:
		return "a string"
	case t.Kind == inspect.Sum:
		return fmt.Sprintf("an object with one member, named for its case (%.200s)", fieldNames(t))
	}
	return map[inspect.Kind]string{
		inspect.Bool: "true or false", inspect.Int: "an integer", inspect.Uint: "an integer", inspect.Float: "a number",
		inspect.String: "a string", inspect.Bytes: "a base64 string", inspect.Time: `a time such as "2030-01-31T12:00:00Z", with its zone as Z or +01:00`,
		inspect.List: "an array", inspect.Map: "an object", inspect.Struct: "an object", inspect.Tuple: "an object",
	}[t.Kind]
}
