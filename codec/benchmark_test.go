package codec_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A parcel is a record as services pass them: nested, and with seven times in it.
type (
	parcel struct {
		ID                    uint64
		Created, Updated, Due time.Time
		To                    *address
		Weight                float64
		Labels                map[string]string
		Scans                 []scan
	}
	address struct{ Name, Street, City string }
	scan    struct {
		Depot  string
		Status int32
		At     time.Time
	}
)

func newParcel() parcel {
	created := time.Date(2026, 3, 14, 9, 26, 53, 589793000, time.UTC)
	p := parcel{
		ID: 1 << 24, Created: created, Updated: created.Add(4 * time.Hour), Due: created.Add(48 * time.Hour),
		To: &address{"Zoë Example", "12 Mill Lane", "Utrecht"}, Weight: 1.35,
		Labels: map[string]string{"channel": "web", "gift": "no"},
	}
	for i, depot := range []string{"HAM-2", "BRE-1", "AMS-4", "UTR-1"} {
		p.Scans = append(p.Scans, scan{depot, int32(i + 1), created.Add(time.Duration(i) * time.Hour)})
	}
	return p
}

func BenchmarkBody(b *testing.B) {
	type file struct {
		Name string
		Data []byte
	}
	b.Run("record", benchmarkBody(newParcel()))
	b.Run("int", benchmarkBody(123456))
	b.Run("uint64", benchmarkBody(uint64(123456)))
	b.Run("pair", benchmarkBody(struct{ A, B int }{1, 2}))
	b.Run("string", benchmarkBody(strings.Repeat("x", 12)))
	b.Run("raw64B", benchmarkBody(make([]byte, 64)))
	b.Run("raw4KiB", benchmarkBody(make([]byte, 4<<10)))
	b.Run("raw1MiB", benchmarkBody(make([]byte, 1<<20)))
	b.Run("file4KiB", benchmarkBody(file{"a name", make([]byte, 4<<10)}))
	b.Run("file1MiB", benchmarkBody(file{"a name", make([]byte, 1<<20)}))
	b.Run("records1MiB", benchmarkBody(slices.Repeat([]parcel{newParcel()}, 2300)))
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
