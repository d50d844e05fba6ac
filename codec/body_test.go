package codec_test

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/codec"
)

func bodyOf[T any](t testing.TB, c codec.Codec) codec.Body[T] {
	t.Helper()
	body, err := codec.For[T](c)
	require.NoError(t, err)
	return body
}

// carried returns v as the other side sees it.
func carried[T any](t *testing.T, c codec.Codec, v T) T {
	t.Helper()
	body := bodyOf[T](t, c)
	data, err := body.Append([]byte("head"), v)
	require.NoError(t, err)
	require.Equal(t, "head", string(data[:4]))
	got, err := body.Decode(data[4:])
	require.NoError(t, err)
	return got
}

func arrivesEqual[T any](t *testing.T, c codec.Codec, v T) {
	t.Helper()
	assert.Equal(t, v, carried(t, c, v))
}

func appendFails[T any](t *testing.T, c codec.Codec, v T, want string) {
	t.Helper()
	data, err := bodyOf[T](t, c).Append([]byte("head"), v)
	assert.ErrorContains(t, err, want)
	assert.Equal(t, "head", string(data))
}

func inCBORAndJSON(t *testing.T, test func(*testing.T, codec.Codec)) {
	for _, c := range []codec.Codec{codec.CBOR, codec.JSON} {
		t.Run(c.Name(), func(t *testing.T) { test(t, c) })
	}
}

func looksLike[T any](t *testing.T, c codec.Codec, v T, name, want string) {
	t.Helper()
	body := bodyOf[T](t, c)
	data, err := body.Append(nil, v)
	require.NoError(t, err)
	assert.Equal(t, name, body.Name())
	assert.Equal(t, want, string(data))
	arrivesEqual(t, c, v)
}

func TestBodiesLookAsDocumented(t *testing.T) {
	type point struct {
		X    int
		Name string `json:"name"`
	}
	looksLike(t, nil, "a\xff", "raw", "a\xff")
	looksLike(t, nil, []byte{0, 1}, "raw", "\x00\x01")
	looksLike(t, nil, struct{}{}, "raw", "")
	looksLike(t, nil, point{1, "a"}, "cbor", "\xa2\x61X\x01\x64name\x61a")
	looksLike(t, nil, time.Unix(0, 1).UTC(), "cbor", "\xc0\x78\x1e1970-01-01T00:00:00.000000001Z")
	looksLike(t, codec.CBOR, "a", "cbor", "\x61a")
	looksLike(t, codec.CBOR, struct{}{}, "cbor", "\xa0")
	looksLike(t, codec.JSON, point{1, "<"}, "json", `{"X":1,"name":"<"}`)
	looksLike(t, codec.JSON, []byte{0, 1}, "json", `"AAE="`)
}

func TestRawBytesAreCopiedOutAndOwnedComingIn(t *testing.T) {
	body, v := bodyOf[[]byte](t, nil), []byte("abc")
	data, err := body.Append(nil, v)
	require.NoError(t, err)
	assert.NotSame(t, &v[0], &data[0])
	got, err := body.Decode(data)
	require.NoError(t, err)
	assert.Same(t, &data[0], &got[0])
	assert.Nil(t, carried(t, nil, []byte{}))
	assert.Zero(t, bodyOf[[]byte](t, codec.CBOR).Size(v))

	_, err = bodyOf[struct{}](t, nil).Decode(data)
	assert.ErrorContains(t, err, "3 bytes where none is expected")
}

func TestRawBodiesDoNotAllocate(t *testing.T) {
	blob, text, none := bodyOf[[]byte](t, nil), bodyOf[string](t, nil), bodyOf[struct{}](t, nil)
	v, s, buf := make([]byte, 64), strings.Repeat("x", 64), make([]byte, 0, 128)
	var size int
	var got []byte
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		size = blob.Size(v) + text.Size(s) + none.Size(struct{}{})
		out, _ := blob.Append(buf, v)
		out, _ = text.Append(out, s)
		out, _ = none.Append(out, struct{}{})
		_, _ = none.Decode(nil)
		got, _ = blob.Decode(out)
	}))
	assert.Equal(t, 128, size)
	assert.Len(t, got, 128)
}

func TestTheZeroBodyIsTheDefault(t *testing.T) {
	data, err := codec.Body[int]{}.Append(nil, 7)
	require.NoError(t, err)
	assert.Equal(t, []byte{7}, data)
	_, err = codec.Body[chan int]{}.Append(nil, nil)
	assert.ErrorContains(t, err, "cannot carry")
}

// shout is a string that marshals itself, and misbehaves on demand.
type shout string

func (s shout) MarshalText() ([]byte, error) {
	switch s {
	case "panic":
		panic("out of voice")
	case "fail":
		return nil, errHoarse
	}
	return []byte(s + "!"), nil
}

func (s *shout) UnmarshalText(text []byte) error {
	*s = shout(text[:len(text)-1]) // panics on no text
	return nil
}

var errHoarse = errors.New("hoarse")

func TestAMarshalMethodsPanicOrErrorIsAnError(t *testing.T) {
	inCBORAndJSON(t, func(t *testing.T, c codec.Codec) {
		appendFails(t, c, shout("panic"), "panic: out of voice")
		_, err := bodyOf[shout](t, c).Append(nil, "fail")
		assert.ErrorIs(t, err, errHoarse)

		empty, err := c.Append(nil, "")
		require.NoError(t, err)
		_, err = bodyOf[shout](t, c).Decode(empty)
		assert.ErrorContains(t, err, "panic: ")
		arrivesEqual(t, c, shout("hello"))
	})
}

func TestAwkwardValuesArriveEqual(t *testing.T) {
	huge := new(big.Int).Lsh(big.NewInt(-3), 200)
	inCBORAndJSON(t, func(t *testing.T, c codec.Codec) {
		arrivesEqual(t, c, []time.Time{{}, time.Unix(0, 0).UTC(), time.Date(9999, 1, 2, 3, 4, 5, 6, time.UTC)})
		at := time.Date(2024, 2, 29, 1, 2, 3, 999999999, time.FixedZone("", 5*3600+45*60))
		assert.Equal(t, at.Format(time.RFC3339Nano), carried(t, c, &at).Format(time.RFC3339Nano))

		arrivesEqual(t, c, [][]int{nil, {}})
		arrivesEqual(t, c, [][]byte{nil, {}})
		arrivesEqual(t, c, []map[string]int{nil, {}})
		arrivesEqual(t, c, []*int{nil, new(0)})
		arrivesEqual(t, c, (*int)(nil))
		arrivesEqual(t, c, []*time.Time{nil, {}})
		arrivesEqual(t, c, []int64{math.MinInt64, math.MaxInt64})
		arrivesEqual(t, c, uint64(math.MaxUint64))
		arrivesEqual(t, c, huge)
		arrivesEqual(t, c, struct{ N big.Int }{*huge})
		arrivesEqual(t, c, map[string]*big.Rat{"third": big.NewRat(1, 3)})
		arrivesEqual(t, c, map[string]big.Int{"huge": *huge})
		assert.Zero(t, big.NewFloat(0.1).Cmp(carried(t, c, big.NewFloat(0.1))))
		arrivesEqual(t, c, map[shout]int{"hey": 1})
		arrivesEqual(t, c, []json.Number{"", "1e400"})
		arrivesEqual(t, c, map[netip.Addr]netip.Addr{netip.MustParseAddr("fe80::1%eth0"): {}})
	})
	arrivesEqual(t, codec.CBOR, map[string]string{"\xff": "\xc0\x80"})
	arrivesEqual(t, codec.CBOR, map[[2]int]big.Int{{1, 2}: *huge})
	for _, bits := range []uint64{1, 1 << 63, 0x7ff0 << 48, 0x7ff8<<48 | 5, 0xfff0<<48 | 1} {
		assert.Equal(t, bits, math.Float64bits(carried(t, codec.CBOR, math.Float64frombits(bits))))
	}
	assert.EqualValues(t, 0x7fc00005, math.Float32bits(carried(t, codec.CBOR, math.Float32frombits(0x7fc00005))))
}

func TestATimeIsWrittenAsPackageTimeWritesIt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 5))
	body, first := bodyOf[time.Time](t, codec.JSON), time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC).Unix()
	for range 2000 {
		at := time.Unix(first+random.Int64N(10_000*365*86_400), random.Int64N(1e9)>>random.IntN(30))
		at = at.Truncate(time.Duration(math.Pow10(random.IntN(10))))
		minutes := random.IntN(24*60) * (random.IntN(3) - 1) // a third are in UTC
		at = at.In(time.FixedZone("", 60*minutes))
		want, err := at.MarshalJSON()
		require.NoError(t, err)
		got, err := body.Append(nil, at)
		require.NoError(t, err)
		require.Equal(t, string(want), string(got))
	}
	appendFails(t, codec.JSON, time.Unix(first-1, 0).UTC(), "year outside")
	for _, hours := range []int{-24, 24} {
		appendFails(t, codec.JSON, time.Unix(0, 0).In(time.FixedZone("", hours*3600)), "timezone hour outside")
	}
}

func TestValuesThatWouldArriveAlteredAreErrors(t *testing.T) {
	inCBORAndJSON(t, func(t *testing.T, c codec.Codec) {
		appendFails(t, c, []time.Time{time.Unix(1, 0).In(time.FixedZone("LMT", 1172))}, "send it in UTC")
		appendFails(t, c, time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC), "year outside")
		appendFails(t, c, struct{ P *[]int }{new([]int)}, "at .P: a pointer to a null []int would arrive as nil")
		appendFails(t, c, new(big.Float).SetPrec(200).SetRat(big.NewRat(1, 3)), "send a big.Rat")
		appendFails(t, c, new(optionalID), "would arrive as nil")
	})
	appendFails(t, codec.JSON, map[string]int{"\xff": 1}, "not valid UTF-8")
	appendFails(t, codec.JSON, struct{ S []string }{[]string{"\xff"}}, "not valid UTF-8")
	appendFails(t, codec.JSON, math.NaN(), "NaN")
	appendFails(t, codec.JSON, shout("\xff"), "not valid UTF-8")
	appendFails(t, codec.JSON, json.Number("1,2"), "is no number")
	appendFails(t, codec.JSON, json.RawMessage("{"), "did not write one value")
	appendFails(t, codec.CBOR, cbor.RawMessage{1, 2}, "did not write one value")
}

type chainLink struct {
	Next   *chainLink
	Parent *chainLink `json:"-"`
}

func TestNestingStopsAtItsLimit(t *testing.T) {
	type loop map[string]loop
	type spiral []spiral
	inCBORAndJSON(t, func(t *testing.T, c codec.Codec) {
		var chain *chainLink
		for range 1000 {
			chain = &chainLink{Next: chain}
		}
		arrivesEqual(t, c, chain)
		appendFails(t, c, &chainLink{Next: chain}, "more than 1000 levels")

		ring, m, s := &chainLink{}, loop{}, spiral{nil}
		ring.Parent = ring
		assert.Equal(t, &chainLink{}, carried(t, c, ring), "a skipped field may close a cycle")
		ring.Next, m["self"], s[0] = ring, m, s
		appendFails(t, c, ring, "cyclic")
		appendFails(t, c, m, "cyclic")
		appendFails(t, c, s, "cyclic")
		_, err := c.Append(nil, ring)
		assert.ErrorContains(t, err, "cyclic")
	})
	_, err := bodyOf[spiral](t, codec.CBOR).Decode([]byte(strings.Repeat("\x81", 1<<20) + "\x80"))
	assert.ErrorContains(t, err, "nested too deeply")
	_, err = bodyOf[spiral](t, codec.JSON).Decode([]byte(strings.Repeat("[", 1<<20)))
	assert.ErrorContains(t, err, "max depth")
}

func TestCBORCarriesLargeCollections(t *testing.T) {
	assert.Equal(t, 2_000_000, len(carried(t, nil, make([]bool, 2_000_000))))
	set := map[int]bool{}
	for i := range 140_000 { // past the library's default of 131,072
		set[i] = true
	}
	assert.Equal(t, len(set), len(carried(t, nil, set)))
}

func TestALargeBodyGrowsItsBufferInFewSteps(t *testing.T) {
	body, names := bodyOf[[]string](t, nil), slices.Repeat([]string{"a name"}, 100_000)
	assert.Less(t, testing.AllocsPerRun(3, func() { _, _ = body.Append(nil, names) }), 25.0) // append alone takes 33
}

func TestARecordWithoutABufferGetsOneInFewSteps(t *testing.T) {
	body, record, buf := bodyOf[invoice](t, nil), newInvoice(), make([]byte, 0, 1024)
	with := testing.AllocsPerRun(100, func() { _, _ = body.Append(buf, record) })
	without := testing.AllocsPerRun(100, func() { _, _ = body.Append(nil, record) })
	assert.LessOrEqual(t, without-with, 2.0)
}

func TestEncodingAMapAllocatesNothingForEachEntry(t *testing.T) {
	type dated struct{ Days *[]int }
	type hidden struct{ ByNumber map[int]dated }
	type outer struct{ hidden }
	v := outer{hidden{map[int]dated{}}}
	for i := range 1000 {
		v.ByNumber[1000+i] = dated{}
	}
	body := bodyOf[outer](t, nil)
	assert.Less(t, testing.AllocsPerRun(10, func() { _, _ = body.Append(nil, v) }), 100.0)
	v.ByNumber[0] = dated{new([]int)}
	appendFails(t, codec.CBOR, v, "would arrive as nil")
}

func TestCBORAllocatesNothingOnAClaimedLength(t *testing.T) {
	body := bodyOf[struct {
		A []int
		M map[int]int
		B []byte
	}](t, nil)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for _, claim := range []string{"a161419a7fffffff00", "a1614dba7fffffff0000", "a161425a7fffffff00"} {
		data, _ := hex.DecodeString(claim)
		_, err := body.Decode(data)
		assert.ErrorContains(t, err, "EOF")
	}
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20))
}

func TestTypesCanGrow(t *testing.T) {
	type older struct{ ID int }
	type newer struct{ ID, Added int }
	inCBORAndJSON(t, func(t *testing.T, c codec.Codec) {
		data, err := c.Append(nil, newer{1, 2})
		require.NoError(t, err)
		got, err := bodyOf[older](t, c).Decode(data)
		require.NoError(t, err)
		assert.Equal(t, older{1}, got)

		got, err = bodyOf[older](t, c).Decode(append(data, '1'))
		assert.Error(t, err, "bytes after the value")
		assert.Zero(t, got)
	})
	got, err := bodyOf[older](t, codec.CBOR).Decode([]byte("\xa1\x62id\x01"))
	require.NoError(t, err)
	assert.Zero(t, got, "names are case-sensitive")
}
