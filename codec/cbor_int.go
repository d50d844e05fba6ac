package codec

import (
	"encoding/binary"
	"math"
)

// Counters, sizes and ids are common bodies, and small enough that reflection
// would cost more than the rest of a send. These give the same bytes as CBOR.

const cborNegative = majorNegative << 5

func appendInt(buf []byte, v int64) []byte {
	major, n := byte(0), uint64(v)
	if v < 0 {
		major, n = cborNegative, ^n
	}
	switch {
	case n < 24:
		return append(buf, major|byte(n))
	case n <= math.MaxUint8:
		return append(buf, major|24, byte(n))
	case n <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(buf, major|25), uint16(n))
	case n <= math.MaxUint32:
		return binary.BigEndian.AppendUint32(append(buf, major|26), uint32(n))
	}
	return binary.BigEndian.AppendUint64(append(buf, major|27), n)
}

// decodeInt leaves all but a plain integer that fits T to the library.
func decodeInt[T int | int64](data []byte, into *T) bool {
	if len(data) == 0 || data[0] > cborNegative|27 {
		return false
	}
	n, size := uint64(data[0]&^cborNegative), 0
	if n >= 24 {
		n, size = 0, 1<<(n-24)
	}
	for _, b := range data[1:min(len(data), 9)] {
		n = n<<8 | uint64(b)
	}
	if len(data) != 1+size || size > 8 || T(n) < 0 || uint64(T(n)) != n {
		return false
	}
	if *into = T(n); data[0] >= cborNegative {
		*into = ^*into
	}
	return true
}
