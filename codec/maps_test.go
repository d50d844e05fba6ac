package codec_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/codec"
)

// A map[string]string is read and written without reflection. This type is not.
type namedStrings map[string]string

func TestAMapOfStringsIsReadAndRefusedAsOtherMapsAre(t *testing.T) {
	for c, bodies := range map[codec.Codec][]string{
		codec.CBOR: {
			"\xa0", "\xf6", "\xa2\x61a\x61b\x60\x60", "\xbf\x7f\x61a\x61b\xff\x61c\xff",
			"\xa2\x61a\x61b\x61a\x61c", "\xa1\x01\x61b", "\xa1\x61a\x01", "\xa1\x61a\xf6", "\xa1\x61a\x41b",
		},
		codec.JSON: {`{}`, `{"a":"\n", "\u00e9":""}`, `{"a":"b","\u0061":"c"}`, `{"a":1}`, `{"a":null}`, `{"\ud83d":"b"}`},
	} {
		plain, named := bodyOf[map[string]string](t, c), bodyOf[namedStrings](t, c)
		for _, body := range bodies {
			for end := range len(body) + 1 {
				data := []byte(body[:end])
				want, wantErr := named.Decode(data)
				got, err := plain.Decode(data)
				assert.Equal(t, want, namedStrings(got), "%q", data)
				wantText := strings.Replace(fmt.Sprint(wantErr), "codec_test.namedStrings", "map[string]string", 1)
				assert.Equal(t, wantText, fmt.Sprint(err), "%q", data)
			}
		}
	}
}

func TestAMapOfStringsIsWrittenAsOtherMapsAre(t *testing.T) {
	one, many := map[string]string{"\xff": strings.Repeat("long", 100)}, map[string]string{}
	for i := range 1000 {
		many[fmt.Sprint("key ", i)] = fmt.Sprint(i)
	}
	assert.Equal(t, sentAs(t, nil, namedStrings(one)), sentAs(t, nil, one))
	require.Equal(t, many, carried(t, nil, many))
	for _, c := range []codec.Codec{codec.Sorted(nil), codec.JSON} {
		assert.Equal(t, sentAs(t, c, namedStrings(many)), sentAs(t, c, many))
	}
}
