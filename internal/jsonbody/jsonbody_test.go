package jsonbody_test

import (
	"encoding/hex"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/inspect"
	"github.com/stagecoach/stagecoach/internal/jsonbody"
)

// record has a field of each kind. The command line's tests try real types on a real server.
var record = []inspect.Type{
	{Kind: inspect.Struct, Fields: []inspect.Field{
		{Name: "n", Type: 1}, {Name: "any", Type: 2}, {Name: "next", Type: 3}, {Name: "map", Type: 4},
		{Name: "pair", Type: 5}, {Name: "when", Type: 6}, {Name: "list", Type: 7},
	}},
	{Kind: inspect.Int, Size: 64},
	{Kind: inspect.Any},
	{Kind: inspect.Pointer},
	{Kind: inspect.Map, Key: 1, Elem: 2},
	{Kind: inspect.Tuple, Fields: []inspect.Field{{Name: "a", Type: 2}, {Name: "b", Type: 2}}},
	{Kind: inspect.Time},
	{Kind: inspect.List, Elem: 1},
}

func converter(t testing.TB, name string) jsonbody.Converter {
	c, err := jsonbody.For(inspect.Message{Codec: name, Types: record}, nil)
	require.NoError(t, err)
	return c
}

func TestDecodeReadsWhatOtherEncodersWrite(t *testing.T) {
	for body, want := range map[string]string{ // from appendix A of RFC 8949
		"9f018202039f0405ffff":       `[1,[2,3],[4,5]]`,
		"bf6346756ef563416d7421ff":   `{"Fun":true,"Amt":-2}`,
		"7f657374726561646d696e67ff": `"streaming"`,
		"3bffffffffffffffff":         `-18446744073709551616`,
		"c249010000000000000000":     `18446744073709551616`,
		"f93e00":                     `1.5`,
		"f97c00":                     `"+Inf"`,
		"d74401020304":               `"AQIDBA=="`,
		"a201020304":                 `{"1":2,"3":4}`,
	} {
		data, _ := hex.DecodeString(body)
		text, err := converter(t, "cbor").Decode(data)
		require.NoError(t, err, body)
		assert.Equal(t, want, string(text))
	}
}

func TestANumberForAnAnyIsAlwaysAFloat(t *testing.T) {
	body, err := converter(t, "cbor").Encode([]byte(`{"any":[10,{"price":10}]}`))
	require.NoError(t, err)
	var got map[string]any
	require.NoError(t, codec.CBOR.Decode(body, &got))
	assert.Equal(t, []any{10.0, map[string]any{"price": 10.0}}, got["any"])
	_, err = converter(t, "cbor").Encode([]byte(`{"any":9007199254740993}`))
	assert.ErrorContains(t, err, "cannot hold the integer exactly")
}

func TestEncodeTakesExactlyOneValue(t *testing.T) {
	for text, want := range map[string]string{"": "empty", "{} {}": "after top-level value", `{"list":[1,`: "not JSON", `{"n":1]`: "not JSON", "{\"any\":\"\xff\"}": "UTF-8",
		`{"any":"\\\ud83d\ude00 \\ud83d \uDE00"}`: `\uDE00 is half`, `{"any":[{"a":"\ud83d"}]}`: `\ud83d is half`} {
		for _, name := range []string{"cbor", "json"} {
			_, err := converter(t, name).Encode([]byte(text))
			assert.ErrorContains(t, err, want, text)
		}
	}
}

// FuzzConverters checks that no input causes a panic, and that what is accepted prints as JSON.
func FuzzConverters(f *testing.F) {
	f.Add([]byte(`{"n":1e3,"any":[{"a":1.5},null],"next":{"map":{"7":true}},"pair":{"b":"x"},"when":"2030-01-31 12:00:00Z","list":[-1]}`))
	f.Add([]byte("\xa2\x64pair\x82\x01\x9f\xf6\xff\x63map\xa1\x01\xc1\x02"))
	converters := []jsonbody.Converter{converter(f, "cbor"), converter(f, "json")}
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, c := range converters {
			if text, err := c.Decode(input); err == nil {
				require.True(t, json.Valid(text), "%s", text)
			}
			body, err := c.Encode(input)
			if err != nil {
				continue
			}
			require.True(t, json.Valid(input))
			text, err := c.Decode(body)
			require.NoError(t, err)
			require.True(t, json.Valid(text), "%s", text)
		}
	})
}
