package codec_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/codec/internal/shape"
	"github.com/stagecoach/stagecoach/internal/syntax"
)

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// estimated compares the estimate for v's body with the heap that copies of it really hold.
// The estimate may be that many times too high.
func estimated[T any](c codec.Codec, v T, times float64) func(*testing.T) {
	return func(t *testing.T) {
		const noise = 32 << 10
		body := bodyOf[T](t, c)
		data := []byte(sentAs(t, c, v))
		estimate := body.DecodedSize(data)
		require.Positive(t, estimate)
		assert.Zero(t, testing.AllocsPerRun(10, func() { body.DecodedSize(data) }))

		copies := make([]T, 1+(4<<20)/estimate)
		before := liveHeap()
		for i := range copies {
			var err error
			copies[i], err = body.Decode(data)
			require.NoError(t, err)
		}
		held := liveHeap() - before
		runtime.KeepAlive(copies)
		runtime.KeepAlive(data)
		assert.LessOrEqual(t, held, len(copies)*estimate+noise)
		assert.LessOrEqual(t, float64(len(copies)*estimate), times*float64(held))
	}
}

func repeated[T any](n int, v T) []T { return slices.Repeat([]T{v}, n) }

func TestDecodedSizeIsAnUpperBoundAndTightForALargeBody(t *testing.T) {
	type row struct {
		Name  string `json:"naïve\u2028name"`
		When  time.Time
		Score *float64
		Tags  []string
		*Sparse
	}
	type wide struct {
		Pad [25]int64 `json:"-"`
	}
	full := row{"a name of some length", time.Unix(1, 0).In(time.FixedZone("", 1800)), new(1.5), []string{"ab", "cd", "ef"}, &Sparse{"note"}}
	index := func(n int) map[string]int {
		m := map[string]int{}
		for i := range n {
			m[fmt.Sprint("key number ", i)] = i
		}
		return m
	}
	inCBORAndJSON(t, func(t *testing.T, c codec.Codec) {
		for name, test := range map[string]func(*testing.T){
			"rows":          estimated(c, repeated(3000, full), 1.5),
			"empty structs": estimated(c, make([]wide, 20_000), 1.5),
			"pointers":      estimated(c, repeated(20_000, &wide{}), 1.5),
			"bytes":         estimated(c, struct{ B []byte }{make([]byte, 1<<20)}, 1.5),
			"strings":       estimated(c, repeated(500, strings.Repeat("x", 4097)), 1.5),
			"small maps":    estimated(c, repeated(5000, index(1)), 1.5),
			"medium maps":   estimated(c, repeated(500, index(15)), 2),
			"full map":      estimated(c, index(25_000), 3),
			"half-full map": estimated(c, index(29_000), 2),
			"large values":  estimated(c, repeated(2000, map[int]wide{1: {}, 2: {}}), 1.5),
			"any":           estimated[any](c, repeated[any](5000, map[string]any{"ab": []any{1.5, "cd"}}), 1.5),
			"sums":          estimated(withEvents(c), repeated[event](20_000, opened{"a name of some length"}), 1.5),
			// Their estimates come from the length alone.
			"a few rows":  estimated(c, repeated(1, full), 100),
			"a few maps":  estimated(c, repeated(3, map[string]string{"": ""}), 100),
			"a few wides": estimated(c, make([]wide, 9), 100),
		} {
			t.Run(name, test)
		}
	})
}

func TestTheEstimateFromALengthIsNoLessThanTheOneFromAScan(t *testing.T) {
	padding := bytes.Repeat([]byte(" "), shape.SmallEstimate) // a scan stops before it
	for format, c := range map[syntax.Format]codec.Codec{syntax.CBOR: codec.CBOR, syntax.JSON: codec.JSON} {
		for seed := range uint64(1500) {
			g := generator{Rand: rand.New(rand.NewPCG(seed, 4)), plain: true}
			v := g.value(g.someType(2))
			data, err := c.Append(nil, v.Interface())
			require.NoError(t, err)
			plan, err := shape.Compile(v.Type(), format, nil)
			require.NoError(t, err)
			require.GreaterOrEqual(t, plan.Estimate(data), plan.Estimate(append(data, padding...)), "%v, seed %d", format, seed)
		}
	}
}

type sizedCodec struct{ codec.Codec }

func (sizedCodec) DecodedSize(data []byte) int { return 100 * int(data[0]) }

func TestDecodedSizeOfRawBodiesAndOtherCodecs(t *testing.T) {
	data := append([]byte{7}, make([]byte, 63)...)
	assert.Zero(t, bodyOf[[]byte](t, nil).DecodedSize(data))
	assert.Equal(t, 64, bodyOf[string](t, nil).DecodedSize(data))
	assert.Equal(t, 64, bodyOf[int](t, foreignCodec{codec.CBOR}).DecodedSize(data))
	sized := bodyOf[int](t, sizedCodec{codec.CBOR})
	assert.Equal(t, 700, sized.DecodedSize(data))
	assert.Zero(t, sized.DecodedSize(nil), "a panic is contained")
}

func TestABodyThatStopsShortIsEstimatedForWhatItClaims(t *testing.T) {
	data := []byte(cborList(1000, "\xff")) // the slice is made before the first element is refused
	assert.GreaterOrEqual(t, bodyOf[[]Bulky](t, nil).DecodedSize(data), 1000<<16)
}
