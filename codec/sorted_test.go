package codec_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/codec"
)

func TestSortedGivesEqualBytesForEqualValues(t *testing.T) {
	type state struct{ Stock map[string]map[int]bool }
	build := func() state {
		s := state{map[string]map[int]bool{}}
		for i := range 50 {
			s.Stock[fmt.Sprint(i)] = map[int]bool{i: true, -i: false, 1000 * i: true}
		}
		return s
	}
	for _, c := range []codec.Codec{nil, codec.CBOR, codec.JSON} {
		body := bodyOf[state](t, codec.Sorted(c))
		first, err := body.Append(nil, build())
		require.NoError(t, err)
		second, err := body.Append(nil, build())
		require.NoError(t, err)
		require.Equal(t, first, second)

		got, err := bodyOf[state](t, c).Decode(first)
		require.NoError(t, err)
		require.Equal(t, build(), got)
	}
	looksLike(t, codec.Sorted(nil), map[string]int{"b": 1, "aa": 2, "a": 3}, "cbor", "\xa3\x61a\x03\x61b\x01\x62aa\x02")
}
