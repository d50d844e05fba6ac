package codec_test

import (
	"encoding/json"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/stagecoach/stagecoach/codec"
)

type (
	event   interface{ isEvent() }
	opened  struct{ Owner string }
	closed  struct{}
	renamed string
	batch   []event
	stray   struct{ secret int }
)

func (opened) isEvent()  {}
func (*closed) isEvent() {}
func (renamed) isEvent() {}
func (batch) isEvent()   {}
func (stray) isEvent()   {}

func withEvents(c codec.Codec) codec.Codec {
	return codec.Sum(c, map[string]event{"opened": opened{}, "closed": &closed{}, "renamed": renamed(""), "batch": batch{}})
}

func TestASumTravelsAsAMapWithOneEntry(t *testing.T) {
	looksLike[event](t, withEvents(nil), opened{"a"}, "cbor", "\xa1\x66opened\xa1\x65Owner\x61a")
	looksLike[event](t, withEvents(codec.JSON), batch{&closed{}, nil, renamed("b")}, "json", `{"batch":[{"closed":{}},null,{"renamed":"b"}]}`)
	inCBORAndJSON(t, func(t *testing.T, c codec.Codec) {
		arrivesEqual[event](t, withEvents(c), nil)
		arrivesEqual(t, withEvents(c), map[string]struct{ Last event }{"a": {batch(nil)}, "b": {(*closed)(nil)}, "c": {}})
	})
}

func TestDeclaringASumChangesNoOtherBodyOrCodec(t *testing.T) {
	looksLike(t, withEvents(nil), "text", "raw", "text")
	looksLike(t, withEvents(codec.CBOR), "a", "cbor", "\x61a")
	looksLike(t, withEvents(codec.JSON), opened{"a"}, "json", `{"Owner":"a"}`)

	events := withEvents(nil)
	both := codec.Sorted(codec.Sum(events, map[string]fmt.Stringer{"digits": json.Number("")}))
	arrivesEqual(t, both, struct {
		E event
		S fmt.Stringer
	}{renamed("a"), json.Number("1")})
	typeRefused[fmt.Stringer](t, events, "declare its cases")
	typeRefused[event](t, nil, "declare its cases")
}

func TestOnlyTheDeclaredCasesOfASumAreCarried(t *testing.T) {
	inCBORAndJSON(t, func(t *testing.T, plain codec.Codec) {
		c := withEvents(plain)
		appendFails(t, c, []event{&opened{}}, `at [0]: *codec_test.opened is not a declared case of codec_test.event`)
		decodeFails[event](t, c, sentAs(t, c, map[string]int{"frozen": 1}), `codec_test.event has no case "frozen" here; its cases are "batch" (codec_test.batch), "closed"`)
		decodeFails[event](t, c, sentAs(t, c, map[string]opened{"Opened": {}}), `no case "Opened"`)
		decodeFails[event](t, c, sentAs(t, c, map[string]int{}), "got an empty one")
		decodeFails[event](t, c, sentAs(t, c, map[string]struct{}{"opened": {}, "closed": {}}), "got more entries")
		decodeFails[event](t, c, sentAs(t, c, "opened"), "got a string")
		decodeFails[event](t, c, sentAs(t, c, map[string]int{"renamed": 1}), "at .renamed: want a string")

		loop := batch{nil}
		loop[0] = loop
		appendFails[event](t, c, loop, "cyclic")
	})
}

// foreignCodec is one of a user's own.
type foreignCodec struct{ codec.Codec }

func TestAMistakeInASumIsNamed(t *testing.T) {
	for want, c := range map[string]codec.Codec{
		"it is no interface":                  codec.Sum(nil, map[string]opened{"opened": {}}),
		"it has no cases":                     codec.Sum(nil, map[string]event{}),
		"it is declared twice":                withEvents(withEvents(nil)),
		`"" cannot name a case`:               codec.Sum(nil, map[string]event{"": opened{}}),
		`the case "a" is nil`:                 codec.Sum(nil, map[string]event{"a": nil}),
		`has two names, "a" and "b"`:          codec.Sum(nil, map[string]event{"a": opened{}, "b": opened{}}),
		"Sum takes CBOR, JSON or nil":         withEvents(foreignCodec{codec.JSON}),
		"event.(codec_test.stray).secret: an": codec.Sum(nil, map[string]event{"stray": stray{secret: 1}}),
	} {
		typeRefused[event](t, c, want)
	}
}

func TestAnAnyCarriesTheKindsOfValueThatJSONHas(t *testing.T) {
	inCBORAndJSON(t, func(t *testing.T, c codec.Codec) {
		for _, v := range []any{nil, true, 3.0, 1e300, "", []any{}, map[string]any{"a": []any{nil, -0.5, map[string]any{}}}} {
			arrivesEqual(t, c, v)
		}
		appendFails(t, c, map[string]any{"n": int8(1)}, `at ["n"]: in an any, int8 would arrive as another type; convert it to one of float64, `)
		appendFails[any](t, c, []string{"a"}, "or declare cases with codec.Sum")
		assert.Equal(t, []any{[]any{}, map[string]any{}}, carried(t, c, []any{[]any(nil), map[string]any(nil)}))

		loop := map[string]any{}
		loop["self"] = loop
		_, err := bodyOf[any](t, c).Append(nil, loop)
		assert.ErrorContains(t, err, "cyclic")
		assert.Less(t, len(err.Error()), 400, "the path is cut")
	})
}

func TestAnAnyCarriesIntsBytesAndTimesByDefault(t *testing.T) {
	arrivesEqual(t, nil, map[string]any{
		"n": 1, "whole float": 1.0, "ends": []any{math.MinInt, math.MaxInt},
		"bytes": []byte{1}, "at": time.Unix(1, 2).UTC(), "never": time.Time{},
	})
	decodeFails[any](t, nil, sentAs(t, nil, uint64(1<<63)), "out of range for int")
	decodeFails[any](t, nil, "\xc4\x82\x21\x01", "got a value with CBOR tag 4")
}

func TestEveryNumberInAnAnyIsAFloatInJSON(t *testing.T) {
	appendFails[any](t, codec.JSON, 1, "int would arrive as another type")
	reads[any](t, codec.JSON, "[7]", []any{7.0})
	decodeFails[any](t, codec.JSON, "9007199254740993", "cannot hold the integer exactly")
}
