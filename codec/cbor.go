package codec

import (
	"bytes"
	"encoding"
	"math"
	"reflect"

	"github.com/fxamacker/cbor/v2"
)

// CBOR encodes bodies as RFC 8949, set up so that a value arrives equal.
// Fields are named by their cbor tag, else their json tag, else their Go name.
var CBOR Codec = &format{
	name:   "cbor",
	encode: cborAppender(cbor.SortNone),
	decode: cborDecoding.Unmarshal,
	scan:   scanCBOR,
	count:  countCBOR,
	tags:   []string{"cbor", "json"},
	marshalers: []marshaler{
		marshalerOf[cbor.Marshaler, cbor.Unmarshaler](),
		marshalerOf[encoding.BinaryMarshaler, encoding.BinaryUnmarshaler](),
		textMarshaler,
	},
	mapKey:       func(reflect.Type) bool { return true },
	nullZeroTime: true,
}

var cborDecoding = mustMode(cbor.DecOptions{
	// A guard does not count the levels below a value's recursive part.
	MaxNestedLevels: 2 * maxNesting,
	// The library finds every claimed element in the input before it allocates.
	MaxArrayElements:  math.MaxInt32,
	MaxMapPairs:       math.MaxInt32,
	UTF8:              cbor.UTF8DecodeInvalid,
	FieldNameMatching: cbor.FieldNameMatchingCaseSensitive,
	TextUnmarshaler:   cbor.TextUnmarshalerTextString,
}.DecMode())

// Sorted returns c with the entries of each map written in the order of their
// encoded keys, so that equal values give equal bytes. A nil c is [CBOR]. [JSON] is
// sorted already, and any other codec is returned as it is.
func Sorted(c Codec) Codec {
	if c != nil && c != CBOR {
		return c
	}
	sorted := *CBOR.(*format)
	sorted.encode = cborAppender(cbor.SortBytewiseLexical)
	return &sorted
}

// cborAppender goes through the library's scratch buffer, so that buf grows only once.
func cborAppender(order cbor.SortMode) func(buf []byte, v any) ([]byte, error) {
	mode := mustMode(cbor.EncOptions{
		Sort:          order,
		Time:          cbor.TimeRFC3339Nano,
		TimeTag:       cbor.EncTagRequired,
		NaNConvert:    cbor.NaNConvertNone,
		InfConvert:    cbor.InfConvertNone,
		OmitEmpty:     cbor.OmitEmptyGoValue,
		TextMarshaler: cbor.TextMarshalerTextString,
	}.EncMode())
	return func(buf []byte, v any) ([]byte, error) {
		out := bytes.NewBuffer(buf)
		err := mode.NewEncoder(out).Encode(v)
		return out.Bytes(), err
	}
}

func mustMode[M any](mode M, err error) M {
	if err != nil {
		panic(err)
	}
	return mode
}
