package codec_test

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"math/big"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/codec"
)

func reads[T any](t *testing.T, c codec.Codec, data string, want T) {
	t.Helper()
	got, err := bodyOf[T](t, c).Decode([]byte(data))
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func decodeFails[T any](t *testing.T, c codec.Codec, data, want string) {
	t.Helper()
	_, err := bodyOf[T](t, c).Decode([]byte(data))
	assert.ErrorContains(t, err, want)
}

// sentAs encodes a value whose receiver declares another type.
func sentAs[T any](t *testing.T, c codec.Codec, v T) string {
	t.Helper()
	data, err := bodyOf[T](t, c).Append(nil, v)
	require.NoError(t, err)
	return string(data)
}

func TestABodyThatWouldBeReadAsAnotherValueIsRefused(t *testing.T) {
	type account struct{ Cents int }
	inCBORAndJSON(t, func(t *testing.T, c codec.Codec) {
		decodeFails[struct{ Sum [32]byte }](t, c, sentAs(t, c, struct{ Sum [20]byte }{}), "at .Sum: want 32 ")
		decodeFails[[32]byte](t, c, sentAs(t, c, [64]byte{}), "got 64")
		decodeFails[[][2]int](t, c, sentAs(t, c, [][]int{{1, 2}, {3}}), "at [1]: want 2 elements, got 1")
		decodeFails[[]int](t, c, sentAs(t, c, []*int{nil}), "at [0]: want an integer, got null")
		decodeFails[account](t, c, sentAs(t, c, (*account)(nil)), "got null")
		decodeFails[netip.Addr](t, c, sentAs(t, c, (*int)(nil)), "got null")
		decodeFails[map[string]int8](t, c, sentAs(t, c, map[string]int{"a": 128}), `at ["a"]: the integer is out of range for int8`)
		decodeFails[uint64](t, c, sentAs(t, c, -1), "out of range")
		decodeFails[int64](t, c, sentAs(t, c, uint64(1<<63)), "out of range")
		decodeFails[int](t, c, sentAs(t, c, 1.5), "want an integer")
		decodeFails[float64](t, c, sentAs(t, c, int64(1<<53+1)), "cannot hold the integer exactly")
		decodeFails[float32](t, c, sentAs(t, c, 1<<24+1), "cannot hold the integer exactly")
		decodeFails[float32](t, c, sentAs(t, c, 1e39), "out of range for float32")
		decodeFails[float32](t, c, sentAs(t, c, 1e-60), "out of range for float32")
		decodeFails[time.Time](t, c, sentAs(t, c, int64(1714953600000)), "want a time")
		decodeFails[shout](t, c, sentAs(t, c, 1), "want a string")
		reads(t, c, sentAs(t, c, int64(1<<60)), float64(1<<60))
		arrivesEqual(t, c, []float32{1 << 24, 3e10, -9.1e18})
		reads(t, c, sentAs(t, c, 0.1), float32(0.1))
	})
	decodeFails[account](t, codec.CBOR, "\xa2\x65Cents\x01\x65Cents\x02", "at .Cents: the key appears twice")
	decodeFails[account](t, codec.JSON, `{"Cents":1,"cents":2}`, "at .Cents: the key appears twice")
	decodeFails[map[int]int](t, codec.CBOR, "\xa2\x01\x01\x18\x01\x02", `at ["1"]: the key appears twice`)
	decodeFails[map[string]int](t, codec.JSON, `{"a":1,"\u0061":2}`, "the key appears twice")
	decodeFails[int](t, codec.CBOR, "\xf0", "got a simple value")
	decodeFails[int64](t, codec.CBOR, "\x01\x01", "more bytes after the value")
	decodeFails[string](t, codec.JSON, `"\ud83d"`, "half of a surrogate pair")
	decodeFails[string](t, codec.JSON, "\"\xff\"", "is not UTF-8")
	reads(t, codec.JSON, `"\ud83d\ude00\/\n\ufffd"`, "😀/\n\ufffd")
}

func TestANullFieldIsAMissingField(t *testing.T) {
	type point struct{ X int }
	type pointers struct {
		N    *int
		Text *string
		At   *point
		When *time.Time
		Addr *netip.Addr
		Sum  *[2]byte
	}
	type values struct {
		N    int
		Text string
		At   point
		When time.Time
		Addr netip.Addr
		Sum  [2]byte
	}
	inCBORAndJSON(t, func(t *testing.T, c codec.Codec) {
		reads(t, c, sentAs(t, c, pointers{}), values{})
		reads(t, c, sentAs(t, c, (*int)(nil)), struct{}{})
	})
}

func TestAnEmbeddedPointerArrivesThoughAllItsFieldsAreEmpty(t *testing.T) {
	type Audit struct {
		By *string `json:",omitempty"`
	}
	type Meta struct {
		*Audit
		Note string `json:",omitempty"`
		Rank int    `json:",omitzero"`
	}
	type page struct{ *Meta }
	pages := []page{{}, {&Meta{}}, {&Meta{Rank: 1}}, {&Meta{Audit: &Audit{}}}}
	arrivesEqual(t, codec.CBOR, pages)
	looksLike(t, codec.JSON, pages, "json", `[{},{"Note":""},{"Rank":1},{"By":null}]`)
}

func TestARawMessageInAFieldArrivesEqual(t *testing.T) {
	type hook struct{ Missing, Null, Signed json.RawMessage }
	arrivesEqual(t, codec.JSON, hook{nil, json.RawMessage("null"), json.RawMessage("{ \"a\":\n1 }")})
	arrivesEqual(t, codec.CBOR, struct{ Missing, Null cbor.RawMessage }{nil, cbor.RawMessage{0xf6}})
}

func TestAToArrayStructGrowsAtItsEnd(t *testing.T) {
	type older struct {
		_ struct{} `cbor:",toarray"`
		A int
	}
	type newer struct {
		_ struct{} `cbor:",toarray"`
		A int
		B []string
	}
	reads(t, nil, sentAs(t, nil, older{A: 1}), newer{A: 1})
	reads(t, nil, sentAs(t, nil, newer{A: 1, B: []string{"b"}}), older{A: 1})
	reads(t, nil, "\x82\xf6\x80", newer{B: []string{}})
}

// An optionalID writes nothing when it is null, and cannot read that, as with uuid.NullUUID.
type optionalID struct {
	ID    [2]byte
	Valid bool
}

func (o optionalID) MarshalBinary() ([]byte, error) {
	if !o.Valid {
		return nil, nil
	}
	return o.ID[:], nil
}

func (o *optionalID) UnmarshalBinary(data []byte) error {
	if len(data) != len(o.ID) {
		return errors.New("an id has two bytes")
	}
	*o = optionalID{[2]byte(data), true}
	return nil
}

func (o optionalID) MarshalText() ([]byte, error) {
	data, err := o.MarshalBinary()
	return hex.AppendEncode(nil, data), err
}

func (o *optionalID) UnmarshalText(text []byte) error {
	data, err := hex.DecodeString(string(text))
	return errors.Join(err, o.UnmarshalBinary(data))
}

func TestAZeroThatItsTypeCannotReadTravelsAsNull(t *testing.T) {
	ids := []optionalID{{}, {[2]byte{'a', 'b'}, true}}
	looksLike(t, codec.CBOR, ids, "cbor", "\x82\xf6\x42ab")
	looksLike(t, codec.JSON, ids, "json", `[null,"6162"]`)
	reads(t, codec.CBOR, "\x40", optionalID{}) // as the first release sends it
	decodeFails[optionalID](t, codec.CBOR, "\x41a", "an id has two bytes")
	appendFails(t, codec.JSON, map[optionalID]int{{}: 1}, "cannot read this key back")
}

// pythonBodies returns the bodies that testdata/python.py wrote, by name.
func pythonBodies(t testing.TB) map[string]string {
	text, err := os.ReadFile("testdata/python.txt")
	require.NoError(t, err)
	bodies := map[string]string{}
	for line := range strings.Lines(string(text)) {
		words := strings.Fields(line)
		data, err := hex.DecodeString(words[1])
		require.NoError(t, err)
		bodies[words[0]] = string(data)
	}
	return bodies
}

func TestBodiesFromPythonArriveEqualOrAreRefused(t *testing.T) {
	type row struct {
		Name  string
		Count int
	}
	type order struct {
		ID    uint64
		Rows  []row
		Note  *string
		Blob  []byte
		Stock map[int]bool
	}
	bodies, c := pythonBodies(t), codec.CBOR
	take := func(name string) string {
		body, ok := bodies[name]
		require.True(t, ok, name)
		delete(bodies, name)
		return body
	}
	want := order{1<<64 - 1, []row{{"Zoë", -1}, {"Zoë", 2}}, nil, []byte{0, 255}, map[int]bool{7: true}}
	for _, name := range []string{"order", "order-canonical", "order-indefinite", "order-shareable", "order-self-described"} {
		reads(t, c, take(name), want)
	}
	decodeFails[order](t, c, take("order-string-references"), "got a value with CBOR tag 25")
	decodeFails[[]row](t, c, take("shared-rows"), "at [1]: want a map of fields, got a value with CBOR tag 29")

	moment := time.Date(2024, 5, 6, 7, 8, 9, 123456000, time.UTC)
	reads(t, c, take("datetime"), moment)
	reads(t, c, take("datetime-timestamp"), moment)
	reads(t, c, take("datetime-whole-timestamp"), moment.Truncate(time.Second))
	reads(t, c, take("datetime-before-1970"), time.Date(1969, 7, 20, 20, 17, 40, 100000, time.UTC))
	inIndia, err := bodyOf[time.Time](t, c).Decode([]byte(take("datetime-offset")))
	require.NoError(t, err)
	assert.Equal(t, "2024-05-06T12:38:09.123456+05:30", inIndia.Format(time.RFC3339Nano))
	decodeFails[time.Time](t, c, take("date"), "CBOR tag 1004")
	days := take("date-timestamp")
	decodeFails[time.Time](t, c, days, "CBOR tag 100")
	decodeFails[int](t, c, days, "CBOR tag 100")

	huge := take("bignum")
	reads(t, c, huge, new(big.Int).Lsh(big.NewInt(-1), 80))
	decodeFails[int64](t, c, huge, "out of range")
	decodeFails[[]byte](t, c, huge, "CBOR tag 3")
	decodeFails[[]int](t, c, take("decimal"), "CBOR tag 4")
	decodeFails[[2]int](t, c, take("fraction"), "CBOR tag 30")
	reads(t, c, take("floats-canonical"), []float64{1.5, 100000, 0.1, 5.960464477539063e-8, 3})
	reads(t, c, take("uuid"), [16]byte{15: 1})
	reads(t, c, take("address"), netip.MustParseAddr("192.0.2.1"))
	reads(t, c, take("address-text"), netip.MustParseAddr("2001:db8::1"))
	reads(t, c, take("set"), []int{1, 2})
	reads(t, c, take("list-of-bytes"), []byte{1, 2})
	decodeFails[[32]byte](t, c, take("sha1"), "want 32 bytes, got 20")
	reads(t, c, take("none-for-int"), row{Name: "tea"})
	reads(t, c, take("document"), map[string]any{"a": []any{1, 2.5, nil, true, "x"}, "b": map[string]any{}})
	reads(t, c, take("document-with-bytes"), map[string]any{"a": []byte("x")})
	reads(t, withEvents(c), take("events"), []event{opened{"ann"}, nil, renamed("bo")})
	assert.Empty(t, bodies, "every body is tried")
}
