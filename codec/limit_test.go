package codec_test

import (
	"encoding/binary"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/codec"
)

// A Bulky takes 64 KiB in memory, and as little as one byte in a body.
type Bulky struct {
	N   int          `json:",omitempty"`
	Pad [65_528]byte `json:"-"`
}

type shelf struct {
	Items  []Bulky
	Counts []int
	Next   *shelf
}

const swarm = 4000 // of Bulky: 250 MiB

func cborList(n int, item string) string {
	return string(binary.BigEndian.AppendUint32([]byte{0x9a}, uint32(n))) + strings.Repeat(item, n)
}

func jsonList(n int, item string) string {
	return "[" + strings.Repeat(item+" ,\n", n-1) + item + "]"
}

func refusedUnallocated[T any](c codec.Codec, data string) func(*testing.T) {
	return func(t *testing.T) {
		body := bodyOf[T](t, c)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := body.Decode([]byte(data))
		direct := c.Decode([]byte(data), new(T))
		assert.Zero(t, body.DecodedSize([]byte(data)))
		runtime.ReadMemStats(&after)
		assert.ErrorContains(t, err, "would take more than its limit")
		assert.ErrorContains(t, direct, "would take more than its limit")
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20))
	}
}

func TestABodyThatWouldSwellIsRefusedBeforeAllocating(t *testing.T) {
	type numbered struct {
		Near []Bulky `cbor:"-2,keyasint"`
		Far  []Bulky `cbor:"1000,keyasint"`
	}
	type positional struct {
		_     struct{} `cbor:",toarray"`
		N     int
		Items []Bulky
	}
	type embedding struct{ *Bulky }
	nulls, objects := cborList(swarm, "\xf6"), jsonList(swarm, "{}")
	for name, test := range map[string]func(*testing.T){
		"nulls":              refusedUnallocated[[]Bulky](codec.CBOR, nulls),
		"pointers":           refusedUnallocated[[]*Bulky](codec.CBOR, cborList(swarm, "\xa0")),
		"labelled maps":      refusedUnallocated[[]*Bulky](codec.CBOR, cborList(swarm, "\xd8\x1c\xa0")),
		"indefinite length":  refusedUnallocated[[]Bulky](codec.CBOR, "\x9f"+strings.Repeat("\xa0", swarm)+"\xff"),
		"many short lists":   refusedUnallocated[[][]Bulky](codec.CBOR, cborList(swarm, "\x81\xf6")),
		"map":                refusedUnallocated[map[int]Bulky](codec.CBOR, "\xbf"+strings.Repeat("\x00\xf6", swarm)+"\xff"),
		"recursive field":    refusedUnallocated[shelf](codec.CBOR, "\xa2\x61?\x81\xfb12345678\x64Next\xa1\x65Items"+nulls),
		"name in chunks":     refusedUnallocated[shelf](codec.CBOR, "\xa1\x7f\x62It\x63ems\xff"+nulls),
		"small integer key":  refusedUnallocated[numbered](codec.CBOR, "\xa1\x21"+nulls),
		"large integer key":  refusedUnallocated[numbered](codec.CBOR, "\xa1\x19\x03\xe8"+nulls),
		"struct as array":    refusedUnallocated[positional](codec.CBOR, "\x82\x00"+nulls),
		"embedded pointer":   refusedUnallocated[[]embedding](codec.CBOR, cborList(swarm, "\xa1\x61N\x00")),
		"JSON":               refusedUnallocated[[]Bulky](codec.JSON, jsonList(swarm, "null")),
		"JSON after a quote": refusedUnallocated[shelf](codec.JSON, `{"?":["\"]}\\",-1e3,true],"Items":`+objects+"}"),
		"JSON in other case": refusedUnallocated[shelf](codec.JSON, `{"iTEMſ":`+objects+"}"),
		"JSON with escapes":  refusedUnallocated[shelf](codec.JSON, `{"\u0049tems":`+objects+"}"),
	} {
		t.Run(name, test)
	}
}

func TestTheDecodedSizeLimitIsAsDocumented(t *testing.T) {
	body := bodyOf[[]Bulky](t, nil)
	items, err := body.Decode([]byte(cborList(1024, "\xa0")))
	require.NoError(t, err)
	assert.Equal(t, 1024, len(items))
	_, err = body.Decode([]byte(cborList(1025, "\xa0")))
	assert.ErrorContains(t, err, "a body of 1030 bytes would take more than its limit of 67125344")
}

func TestTheShortestSpellingOfEachElementCounts(t *testing.T) {
	type link struct {
		Bulky
		Next *link
	}
	const n = 1030 // of Bulky: just over the limit
	for name, test := range map[string]func(*testing.T){
		"JSON by commas":    refusedUnallocated[[]Bulky](codec.JSON, "["+strings.Repeat("0,", n)+"0]"),
		"JSON by braces":    refusedUnallocated[link](codec.JSON, strings.Repeat(`{"Next":`, n)+"{}"+strings.Repeat("}", n)),
		"CBOR past strings": refusedUnallocated[shelf](codec.CBOR, "\xa2\x42\x5a\xff\x5f\x41\x5a\xff\x65Items"+cborList(n, "\xf6")),
	} {
		t.Run(name, test)
	}
}

func TestSmallElementsAreNotChargedAsTheirLargeNeighbours(t *testing.T) {
	type newer struct {
		Items []Bulky
		Added []int
	}
	inCBORAndJSON(t, func(t *testing.T, c codec.Codec) {
		assert.Len(t, carried(t, c, shelf{Items: make([]Bulky, 2), Counts: make([]int, swarm)}).Counts, swarm)
		assert.Len(t, carried(t, c, make([]*Bulky, swarm)), swarm)
		assert.Len(t, carried(t, c, make([]struct{ *Bulky }, swarm)), swarm)

		data, err := bodyOf[newer](t, c).Append(nil, newer{Added: make([]int, swarm)})
		require.NoError(t, err)
		_, err = bodyOf[shelf](t, c).Decode(data)
		assert.NoError(t, err, "an unknown field takes no memory")
	})
}

// The type is so large that all but the shortest bodies are measured.
func FuzzMeasuredBody(f *testing.F) {
	type message struct {
		Huge  *[64 << 20]byte `json:"a name that takes long to guess"`
		Lists map[string][]int
	}
	f.Add([]byte("\xa1\x65Lists\xbf\x7f\x61a\xff\x9f\x19\x01\x00\xc6\x01\xff\xff"))
	f.Add([]byte(`{"Lists": {"a\"": [1, null]}}`))
	f.Add([]byte(strings.Repeat("\x81", 1<<15)))
	bodies := []codec.Body[message]{bodyOf[message](f, codec.CBOR), bodyOf[message](f, codec.JSON)}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, body := range bodies {
			if _, err := body.Decode(data); err != nil {
				require.NotContains(t, err.Error(), body.Name()+": panic: ")
			}
		}
	})
}
