package jsonbody

import (
	"encoding/binary"
	"math"
	"math/big"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/internal/syntax"
)

// output is CBOR or JSON as it is being written.
type output struct {
	format syntax.Format
	buf    []byte
}

// scalar writes a value of one of the types that parseScalar returns.
func (o *output) scalar(v any) (err error) {
	w := o.format.Writer()
	switch v := v.(type) {
	case nil:
		o.buf = w.Null(o.buf)
	case bool:
		o.buf = w.Bool(o.buf, v)
	case int64:
		o.buf = w.Int(o.buf, v)
	case *big.Int:
		o.buf = w.BigInt(o.buf, v)
	case float32:
		o.buf, err = w.Float(o.buf, float64(v), 32)
	case float64:
		o.buf, err = w.Float(o.buf, v, 64)
	case string:
		o.buf, err = w.Text(o.buf, v)
	case []byte:
		o.buf = w.Bytes(o.buf, v)
	case time.Time:
		o.buf, err = w.Time(o.buf, v)
	}
	return err
}

// open begins a list or a map whose length is not known yet, and returns where. CBOR
// gets a head with four bytes for the length, so that close has nothing to move.
func (o *output) open(kind syntax.Kind) (start int) {
	start = len(o.buf)
	o.buf = o.format.Writer().Begin(o.buf, kind, math.MaxInt32)
	return start
}

func (o *output) close(kind syntax.Kind, start, count int) {
	if o.format == syntax.CBOR {
		binary.BigEndian.PutUint32(o.buf[start+1:], uint32(count))
	}
	o.buf = o.format.End(o.buf, kind)
}

// separate comes before the element or entry with that index.
func (o *output) separate(index int) {
	if index > 0 {
		o.buf = o.format.Comma(o.buf)
	}
}

// endKey follows a key that begins at start.
func (o *output) endKey(start int) {
	if o.format == syntax.JSON && o.buf[start] != '"' { // an integer
		o.buf = append(slices.Insert(o.buf, start, '"'), '"')
	}
	o.buf = o.format.Colon(o.buf)
}
