package codec_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/codec"
)

func TestAValueOfAnyTypeArrivesEqualOrIsRefused(t *testing.T) {
	inCBORAndJSON(t, func(t *testing.T, plain codec.Codec) {
		const rounds = 1500
		c, arrived := withEvents(plain), 0
		for seed := range uint64(rounds) {
			g := generator{Rand: rand.New(rand.NewPCG(seed, 1))}
			sent := g.value(reflect.SliceOf(g.someType(3)))
			data, err := c.Append(nil, sent.Interface())
			if err != nil {
				continue
			}
			got := reflect.New(sent.Type())
			require.NoError(t, c.Decode(data, got.Interface()), "seed %d", seed)
			require.Equal(t, sent.Interface(), got.Elem().Interface(), "seed %d", seed)
			arrived++
		}
		require.Greater(t, arrived, rounds/2)
		require.Less(t, arrived, rounds)
	})
}

// A library is what the first release ran under a codec, with the same options.
type library struct {
	marshal   func(any) ([]byte, error)
	unmarshal func([]byte, any) error
}

func libraryOf(t testing.TB, c codec.Codec) library {
	if c == codec.JSON {
		return library{func(v any) ([]byte, error) {
			var out bytes.Buffer
			encoder := json.NewEncoder(&out)
			encoder.SetEscapeHTML(false)
			err := encoder.Encode(v)
			return bytes.TrimSpace(out.Bytes()), err
		}, json.Unmarshal}
	}
	encoding, err := cbor.EncOptions{
		Time: cbor.TimeRFC3339Nano, TimeTag: cbor.EncTagRequired, NaNConvert: cbor.NaNConvertNone, InfConvert: cbor.InfConvertNone,
		OmitEmpty: cbor.OmitEmptyGoValue, TextMarshaler: cbor.TextMarshalerTextString,
	}.EncMode()
	require.NoError(t, err)
	decoding, err := cbor.DecOptions{
		MaxNestedLevels: 2000, UTF8: cbor.UTF8DecodeInvalid, FieldNameMatching: cbor.FieldNameMatchingCaseSensitive,
		TextUnmarshaler: cbor.TextUnmarshalerTextString,
		DefaultMapType:  reflect.TypeFor[map[string]any](), // the release carried no any
	}.DecMode()
	require.NoError(t, err)
	return library{encoding.Marshal, decoding.Unmarshal}
}

func TestTheLibrariesReadOurBodiesAndWeReadTheirs(t *testing.T) {
	inCBORAndJSON(t, func(t *testing.T, c codec.Codec) {
		library := libraryOf(t, c)
		for seed := range uint64(1500) {
			g := generator{Rand: rand.New(rand.NewPCG(seed, 2)), plain: true}
			sent := g.value(g.someType(3))
			ours, err := c.Append(nil, sent.Interface())
			require.NoError(t, err, "seed %d", seed)
			theirs, err := library.marshal(sent.Addr().Interface())
			require.NoError(t, err, "seed %d", seed)

			here, there := reflect.New(sent.Type()), reflect.New(sent.Type())
			require.NoError(t, c.Decode(theirs, here.Interface()), "seed %d", seed)
			require.Equal(t, sent.Interface(), here.Elem().Interface(), "seed %d", seed)
			if c == codec.JSON {
				require.Equal(t, string(theirs), string(ours), "seed %d", seed)
				continue
			}
			// CBOR's maps are in no order, so the bytes may differ.
			require.NoError(t, library.unmarshal(ours, there.Interface()), "seed %d", seed)
			require.Equal(t, sent.Interface(), there.Elem().Interface(), "seed %d", seed)
		}
	})
}

type sample struct {
	Flag   bool
	Small  int8
	Count  uint64 `cbor:"1,keyasint" json:",string"`
	Ratio  float64
	Short  float32
	Text   string
	Blob   []byte
	Digest [4]byte
	Maybe  *int
	Index  map[int16][]string
	Rows   []struct{ Tags map[string]*uint32 }
	Big    *big.Int
	Addr   netip.Addr
	Next   *sample
	*Sparse
}

func FuzzCBORBody(f *testing.F) { fuzzBody(f, codec.CBOR) }
func FuzzJSONBody(f *testing.F) { fuzzBody(f, codec.JSON) }

// fuzzBody checks that a decoder never panics, that the library reads whatever it accepts
// as the same value, and that the value can be sent on.
func fuzzBody(f *testing.F, c codec.Codec) {
	body, library := bodyOf[sample](f, c), libraryOf(f, c)
	others := bodyOf[struct {
		Any   any
		Event event
		When  time.Time
	}](f, withEvents(c))
	for seed := range uint64(8) {
		g := generator{Rand: rand.New(rand.NewPCG(seed, 3)), plain: true}
		v := sample{Text: g.text(), Ratio: g.float(), Blob: []byte{1}, Big: big.NewInt(-1), Next: &sample{Sparse: &Sparse{"a"}}}
		g.fill(reflect.ValueOf(&v.Index).Elem())
		data, err := body.Append(nil, v)
		require.NoError(f, err)
		f.Add(data[:min(len(data), 2000)])
	}
	for _, data := range pythonBodies(f) {
		f.Add([]byte("\xa1\x63Any" + data))
		f.Add([]byte("\xa1\x64When" + data))
	}
	f.Add([]byte(`{"Any":[1e3,"\ud83d\ude00",{"a":null}],"Event":{"batch":[{"closed":{}}]},"When":"2024-05-06T07:08:09+01:00"}`))
	f.Add([]byte(`{"Index":{"1 ":null}}`))
	f.Add([]byte(`{"Count":" 1"}`))
	f.Add([]byte("\xa1\x61?" + strings.Repeat("\xc7", 3000) + "\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		others.DecodedSize(data)
		if _, err := others.Decode(data); err != nil {
			require.NotContains(t, err.Error(), c.Name()+": panic: ")
		}
		ours, err := body.Decode(data)
		if err != nil {
			require.NotContains(t, err.Error(), c.Name()+": panic: ")
			return
		}
		// Encodings are compared, since a NaN equals nothing.
		sorted := bodyOf[sample](t, codec.Sorted(c))
		want, err := sorted.Append(nil, ours)
		require.NoError(t, err)
		var theirs sample
		err = library.unmarshal(data, &theirs)
		if err != nil { // only we read a key that is too large or has a label, and skip any number of tags
			require.Equal(t, codec.CBOR, c, err)
			err = cbor.Wellformed(data)
			_, deep := errors.AsType[*cbor.MaxNestedLevelError](err)
			require.True(t, err == nil || deep, err)
			return
		}
		got, err := sorted.Append(nil, theirs)
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}
