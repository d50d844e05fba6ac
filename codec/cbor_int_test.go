package codec_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/codec"
)

func TestIntegersMatchTheLibraryByteForByte(t *testing.T) {
	body, err := codec.For[int64](nil)
	require.NoError(t, err)
	random := rand.New(rand.NewPCG(1, 2))
	for range 20000 {
		v := int64(random.Uint64()) >> random.IntN(64)
		want, err := codec.CBOR.Append(nil, v)
		require.NoError(t, err)
		got, err := body.Append(nil, v)
		require.NoError(t, err)
		require.Equal(t, want, got)

		if random.IntN(2) == 0 { // both must then agree on damaged bytes too
			got[0] = byte(random.IntN(0x40))
		}
		var theirs int64
		theirErr := codec.CBOR.Decode(got, &theirs)
		ours, err := body.Decode(got)
		require.Equal(t, theirErr == nil, err == nil, "%x", got)
		if err == nil {
			require.Equal(t, theirs, ours, "%x", got)
		}
	}
}
