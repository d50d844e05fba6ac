package syntax

import (
	"encoding/binary"
	"math"
	"math/big"
	"time"
)

type cborWriter struct{}

func appendHead(buf []byte, kind Kind, n uint64) []byte {
	major := byte(kind) << 5
	switch {
	case n < argument8:
		return append(buf, major|byte(n))
	case n <= math.MaxUint8:
		return append(buf, major|argument8, byte(n))
	case n <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(buf, major|argument16), uint16(n))
	case n <= math.MaxUint32:
		return binary.BigEndian.AppendUint32(append(buf, major|argument32), uint32(n))
	}
	return binary.BigEndian.AppendUint64(append(buf, major|argument64), n)
}

func (cborWriter) Null(buf []byte) []byte { return append(buf, cborNull) }

func (cborWriter) IsNull(value []byte) bool {
	return len(value) == 1 && (value[0] == cborNull || value[0] == cborUndefined)
}

func (cborWriter) Bool(buf []byte, b bool) []byte {
	if b {
		return append(buf, cborTrue)
	}
	return append(buf, cborFalse)
}

func (cborWriter) Int(buf []byte, n int64) []byte {
	if n < 0 {
		return appendHead(buf, Negative, uint64(^n))
	}
	return appendHead(buf, Uint, uint64(n))
}

func (cborWriter) Uint(buf []byte, n uint64) []byte { return appendHead(buf, Uint, n) }

func (cborWriter) Float(buf []byte, f float64, bits int) ([]byte, error) {
	if bits == 32 {
		return binary.BigEndian.AppendUint32(append(buf, cborFloat32), math.Float32bits(float32(f))), nil
	}
	return binary.BigEndian.AppendUint64(append(buf, cborFloat64), math.Float64bits(f)), nil
}

func (cborWriter) Text(buf []byte, text string) ([]byte, error) {
	return append(appendHead(buf, Text, uint64(len(text))), text...), nil
}

func (cborWriter) Bytes(buf, data []byte) []byte {
	return append(appendHead(buf, Bytes, uint64(len(data))), data...)
}

func (cborWriter) Time(buf []byte, t time.Time) ([]byte, error) {
	var scratch [len(time.RFC3339Nano)]byte
	text, err := appendRFC3339(scratch[:0], t)
	buf = appendHead(buf, Tag, tagTimeText)
	buf = appendHead(buf, Text, uint64(len(text)))
	return append(buf, text...), err
}

func (w cborWriter) BigInt(buf []byte, n *big.Int) []byte {
	kind, tag := Uint, uint64(tagBignum)
	if n.Sign() < 0 {
		kind, tag, n = Negative, tagNegativeBignum, new(big.Int).Not(n)
	}
	if n.IsUint64() {
		return appendHead(buf, kind, n.Uint64())
	}
	return w.Bytes(appendHead(buf, Tag, tag), n.Bytes())
}

func (cborWriter) Raw(buf, value []byte) ([]byte, error) {
	s := CBOR.Scan(value)
	s.Skip(s.Next())
	return append(buf, value...), s.Finish()
}

func (cborWriter) Begin(buf []byte, kind Kind, n int) []byte { return appendHead(buf, kind, uint64(n)) }
