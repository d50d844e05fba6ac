package codec_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/codec"
)

var (
	fullFault = &codec.Fault{Code: 255, Outcome: 255, Message: strings.Repeat("é", 200), RetryAfter: time.Hour, Kind: "k", Detail: []byte{0}}

	boundaryFrames = []codec.Frame{
		{Kind: codec.Ping},
		{Kind: codec.Call, ID: 127, Timeout: time.Microsecond, Route: &codec.Route{}, Headers: map[string]string{"": ""}},
		{
			Kind: codec.Open, Flags: 255, Lane: 255, Attempt: math.MaxUint32, ID: math.MaxUint64, Timeout: math.MaxInt64 / 1000 * 1000,
			Route: &codec.Route{Service: strings.Repeat("s", 300), Protocol: "P", Version: math.MaxInt, Method: "m", Codec: "raw"},
			Key:   "\x00\xff", Headers: map[string]string{"a": strings.Repeat("v", 128), "b": ""}, Rest: math.MaxInt32,
		},
		{Kind: codec.Reply, ID: 128, Fault: fullFault},
		{Kind: codec.Credit, Count: math.MaxUint32, Bytes: math.MaxUint32},
		{Kind: 255},
	}

	fullHello = codec.Hello{Client: "c", Token: "t", Claim: "u", MaxBody: math.MaxInt32, Calls: 1, Bytes: 128, Fault: fullFault}
)

func TestHeaderRoundTripsAndEveryPrefixIsShort(t *testing.T) {
	var d codec.Decoder
	for _, want := range boundaryFrames {
		data := codec.AppendHeader(nil, &want)
		require.EqualValues(t, len(data)-4, binary.BigEndian.Uint32(data))
		for end := 4; end < len(data); end++ {
			_, err := d.DecodeHeader(data[4:end], new(codec.Frame))
			require.ErrorIs(t, err, codec.ErrShort)
		}
		var got codec.Frame
		size, err := d.DecodeHeader(append(data[4:], "body"...), &got)
		require.NoError(t, err)
		require.Equal(t, len(data)-4, size)
		require.Equal(t, want, got)
	}
}

func TestShortTimeoutNeverReadsAsNone(t *testing.T) {
	var got codec.Frame
	_, err := new(codec.Decoder).DecodeHeader(codec.AppendHeader(nil, &codec.Frame{Kind: codec.Call, Timeout: 1})[4:], &got)
	require.NoError(t, err)
	require.Equal(t, time.Microsecond, got.Timeout)
}

func TestUnknownFieldsAreSkipped(t *testing.T) {
	var got codec.Frame
	_, err := new(codec.Decoder).DecodeHeader([]byte("\x01\x00\x07"+"\x63\xff\x01"+"\x64\x02ab"+"\x06\x05\x01n\x01v+"+"\x00"), &got)
	require.NoError(t, err)
	require.Equal(t, codec.Frame{Kind: codec.Call, ID: 7, Headers: map[string]string{"n": "v"}}, got)
}

func TestMalformedHeaderIsNotTakenForAShortOne(t *testing.T) {
	for data, text := range map[string]string{
		"\x00\x00\x00\x00":                      "unknown kind",
		"\x40\x00\x00\x00":                      "unknown kind",
		"\x01\x00" + strings.Repeat("\xff", 11): "out of range",
		"\x01\x00\x01\x05\x80\x02\x00":          "out of range",
		"\x01\x00\x01\x04\xff\xff\xff\x7f":      "out of range",
		"\x01\x00\x01\x02\x01\x09\x00":          "malformed",
	} {
		_, err := new(codec.Decoder).DecodeHeader([]byte(data), new(codec.Frame))
		require.ErrorContains(t, err, text, "%q", data)
	}
}

func TestHelloRoundTripsAndACutOneIsNotForeign(t *testing.T) {
	data := codec.AppendHello(nil, fullHello)
	for end := range data {
		_, err := codec.ReadHello(bytes.NewReader(data[:end]))
		require.ErrorContains(t, err, io.EOF.Error())
		require.NotErrorIs(t, err, codec.ErrForeign)
	}
	r := bytes.NewReader(append(data, "next"...))
	got, err := codec.ReadHello(r)
	require.NoError(t, err)
	require.Equal(t, fullHello, got)
	require.Equal(t, len("next"), r.Len())
}

func FuzzDecodeHeader(f *testing.F) {
	for _, frame := range boundaryFrames {
		f.Add(codec.AppendHeader(nil, &frame)[4:])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var d codec.Decoder
		var first, second codec.Frame
		size, err := d.DecodeHeader(data, &first)
		if err != nil {
			return
		}
		_, err = d.DecodeHeader(data[:size-1], new(codec.Frame))
		require.ErrorIs(t, err, codec.ErrShort)
		if first.Kind == codec.Reply { // which has no address on the wire
			first.Route, first.Timeout, first.Lane, first.Key, first.Headers = nil, 0, 0, "", nil
		}
		_, err = d.DecodeHeader(codec.AppendHeader(nil, &first)[4:], &second)
		require.NoError(t, err)
		require.Equal(t, first, second)
	})
}

func FuzzReadHello(f *testing.F) {
	f.Add(codec.AppendHello(nil, codec.Hello{}))
	f.Add(codec.AppendHello(nil, fullHello))
	f.Fuzz(func(t *testing.T, data []byte) {
		first, err := codec.ReadHello(bytes.NewReader(data))
		if err != nil {
			return
		}
		second, err := codec.ReadHello(bytes.NewReader(codec.AppendHello(nil, first)))
		require.NoError(t, err)
		require.Equal(t, first, second)
	})
}
