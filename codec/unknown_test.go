package codec_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/codec"
)

func TestStrictRefusesAFieldThatTheTypeLacks(t *testing.T) {
	type named struct{ A int }
	type numbered struct {
		A int `cbor:"1,keyasint"`
	}
	type tuple struct {
		_ struct{} `cbor:",toarray"`
		A int
	}
	checkStrict[named](t, codec.JSON, `{"A":1}`, `{"A":1,"B":2}`, `no field "B"`)
	checkStrict[named](t, codec.CBOR, "\xa1\x61A\x01", "\xa2\x61A\x01\x61B\x02", `no field "B"`)
	checkStrict[numbered](t, codec.CBOR, "\xa1\x01\x01", "\xa2\x01\x01\x02\x02", "no field 2")
	checkStrict[tuple](t, codec.CBOR, "\x81\x01", "\x82\x01\x02", "more fields than the type's 1")
}

func checkStrict[T any](t *testing.T, c codec.Codec, fits, grown, says string) {
	t.Helper()
	strict, err := codec.For[T](codec.Strict(c))
	require.NoError(t, err)
	_, err = strict.Decode([]byte(fits))
	assert.NoError(t, err)
	_, err = strict.Decode([]byte(grown))
	assert.ErrorContains(t, err, says)
	assert.NoError(t, c.Decode([]byte(grown), new(T)))
}
