package codec_test

import (
	"math/big"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/stagecoach/stagecoach/codec"
)

func typeRefused[T any](t *testing.T, c codec.Codec, want string) {
	t.Helper()
	_, err := codec.For[T](c)
	assert.ErrorContains(t, err, want)
}

type writeOnly struct{}

func (writeOnly) MarshalText() ([]byte, error) { return nil, nil }

func TestTypesThatCannotArriveEqualAreRefused(t *testing.T) {
	type item struct{ Name, secret string }
	type order struct{ Items []item }
	type base struct{ ID int }
	type Self struct{ *Self }
	_ = item{secret: "unused otherwise"}
	inCBORAndJSON(t, func(t *testing.T, c codec.Codec) {
		typeRefused[order](t, c, "codec_test.order.Items[].secret: an unexported field would be lost; export it or tag it `"+c.Name()+`:"-"`)
		typeRefused[struct{ C chan int }](t, c, ".C: a chan")
		typeRefused[map[string]func()](t, c, "[]: a func")
		typeRefused[[]complex128](t, c, "use two floats")
		typeRefused[any](t, c, "an interface")
		typeRefused[struct{ Err error }](t, c, ".Err: an interface")
		typeRefused[**int](t, c, "use a single pointer")
		typeRefused[map[*int]int](t, c, "cannot be a map key")
		typeRefused[writeOnly](t, c, "add UnmarshalText")
		typeRefused[struct{ *base }](t, c, ".base: an unexported field")
		typeRefused[Self](t, c, "embeds itself")
		typeRefused[struct {
			A int `json:"B"`
			B int
		}](t, c, `.B: the name "B" is taken`)
		typeRefused[struct {
			base
			ID int
		}](t, c, ".base.ID; rename one")
		typeRefused[struct {
			time.Time
			Note string
		}](t, c, "would stand for the whole struct")
	})
	typeRefused[map[float64]int](t, codec.JSON, "cannot be a map key")
	typeRefused[map[shout]int](t, codec.JSON, "cannot be a map key")
	typeRefused[map[string]big.Int](t, codec.JSON, "use *big.Int")
	typeRefused[order](t, nil, "cbor cannot carry")
}

func TestSkippedAndEmbeddedFieldsAreAccepted(t *testing.T) {
	type base struct{ At time.Time }
	type Extra struct{ Note string }
	type tree struct {
		base
		*Extra
		Children []tree
		Done     chan int `json:"-"`
		cache    []int    `cbor:"-" json:"-"`
	}
	inCBORAndJSON(t, func(t *testing.T, c codec.Codec) {
		want := tree{base: base{time.Unix(1, 2).UTC()}, Children: []tree{{Extra: &Extra{"a"}}}}
		sent := want
		sent.Done, sent.cache = make(chan int), []int{1}
		assert.Equal(t, want, carried(t, c, sent))
	})
}
