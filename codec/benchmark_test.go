package codec_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/codec"
)

// An invoice is a record as services pass them. It differs on purpose from the one in
// bench/, so that a gain on one can be checked on the other.
type (
	invoice struct {
		Number   string         `json:"number"`
		Account  [16]byte       `json:"account"`
		Issued   time.Time      `json:"issued"`
		Paid     *time.Time     `json:"paid,omitempty"`
		Reminded bool           `json:"reminded"`
		Note     string         `json:"note,omitempty"`
		Lines    []invoiceLine  `json:"lines"`
		TaxCents map[string]int `json:"tax_cents"`
		Contacts []string       `json:"contacts"`
	}
	invoiceLine struct {
		Article  uint32  `json:"article"`
		Text     string  `json:"text"`
		Quantity float32 `json:"quantity"`
		Cents    int64   `json:"cents"`
	}
)

func newInvoice() invoice {
	return invoice{
		Number:  "2031-004417",
		Account: [16]byte{0: 0x5e, 15: 0xa1},
		Issued:  time.Date(2031, 10, 30, 17, 2, 41, 118204377, time.FixedZone("", 2*60*60)),
		Paid:    new(time.Date(2031, 11, 12, 8, 0, 0, 0, time.UTC)),
		Lines: []invoiceLine{
			{70412, "Oak boards, planed, 20 mm by 140 mm", 12.5, 43750},
			{118, "Wood screws", 200, 1890},
			{9, "Delivery", 1, 3500},
			{3, "Discount for a returning customer", 1, -2457},
		},
		TaxCents: map[string]int{"standard": 8205, "reduced": 245, "exempt": 0},
		Contacts: []string{"accounts@example.com", "workshop@example.com"},
	}
}

func BenchmarkBody(b *testing.B) {
	type file struct {
		Name string
		Data []byte
	}
	b.Run("record", benchmarkBody(newInvoice()))
	b.Run("int", benchmarkBody(123456))
	b.Run("uint64", benchmarkBody(uint64(123456)))
	b.Run("pair", benchmarkBody(struct{ A, B int }{1, 2}))
	b.Run("string", benchmarkBody(strings.Repeat("x", 12)))
	b.Run("raw64B", benchmarkBody(make([]byte, 64)))
	b.Run("raw4KiB", benchmarkBody(make([]byte, 4<<10)))
	b.Run("raw1MiB", benchmarkBody(make([]byte, 1<<20)))
	b.Run("file4KiB", benchmarkBody(file{"a name", make([]byte, 4<<10)}))
	b.Run("file1MiB", benchmarkBody(file{"a name", make([]byte, 1<<20)}))
	b.Run("records1MiB", benchmarkBody(slices.Repeat([]invoice{newInvoice()}, 2300)))
}

// benchmarkBody times each step that a call takes with v under the default codec.
func benchmarkBody[T any](v T) func(*testing.B) {
	return func(b *testing.B) {
		body := bodyOf[T](b, nil)
		data, err := body.Append(nil, v)
		require.NoError(b, err)
		_, err = body.Decode(data)
		require.NoError(b, err)
		buf := make([]byte, 0, 2*len(data))
		step := func(name string, run func()) {
			b.Run(name, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					run()
				}
			})
		}
		step("Append", func() { _, _ = body.Append(buf, v) })
		step("DecodedSize", func() { body.DecodedSize(data) })
		step("Decode", func() { _, _ = body.Decode(data) })
	}
}

func BenchmarkHeader(b *testing.B) {
	route := &codec.Route{Protocol: "billing", Version: 1, Method: "issue", Codec: "cbor"}
	b.Run("call", benchmarkHeader(&codec.Frame{Kind: codec.Call, ID: 1 << 20, Route: route, Timeout: 5 * time.Second}))
	b.Run("reply", benchmarkHeader(&codec.Frame{Kind: codec.Reply, ID: 1 << 20}))
}

func benchmarkHeader(f *codec.Frame) func(*testing.B) {
	return func(b *testing.B) {
		const lengthSize = 4
		data := codec.AppendHeader(nil, f)
		b.Run("Append", func(b *testing.B) {
			for b.Loop() {
				codec.AppendHeader(data[:0], f)
			}
		})
		b.Run("Decode", func(b *testing.B) {
			var decoder codec.Decoder
			for b.Loop() {
				var read codec.Frame
				_, _ = decoder.DecodeHeader(data[lengthSize:], &read)
			}
		})
	}
}
