package shape

import "fmt"

// This file holds the limit on a decoded body, and upper bounds on what Go's runtime
// allocates. The protobuf codec shares them.

// Limit is the most memory that a body of that many bytes may decode to. It needs one,
// since a single byte can stand for a whole zero struct.
func Limit(bodySize int) int64 { return 64<<20 + 16*int64(bodySize) }

// OverLimit returns the error for a body that would decode to more than its Limit.
func OverLimit(bodySize int) error {
	return fmt.Errorf("a body of %d bytes would take more than its limit of %d in memory; send the value in parts, or leave out its empty elements", bodySize, Limit(bodySize))
}

// SmallEstimate is the largest estimate that is not worth a scan to make it tighter.
const SmallEstimate = 32 << 10

// Allocation bounds the memory of one object, which is rounded up to a size class or to pages.
func Allocation(size int64) int64 {
	const largestClass, page, header = 32<<10 - 8, 8 << 10, 8
	switch {
	case size <= 32:
		return roundUp(size, 8)
	case size <= 256:
		return roundUp(size, 16)
	case size <= largestClass:
		return size + size/4 + header
	}
	return roundUp(size, page)
}

func roundUp(n, step int64) int64 { return (n + step - 1) / step * step }

// GrownSlice bounds the memory of a slice that append has grown to n elements.
// It doubles a short slice, and adds a quarter and 192 elements to a long one.
func GrownSlice(n, elemSize int64) int64 {
	return Allocation(min(2*n, n+n/4+192) * elemSize)
}

// MapSize bounds the memory of a map with n entries.
func MapSize(n, keySize, elemSize int64) int64 {
	const header, groupSlots, table = 48, 8, 64
	if n == 0 {
		return header
	}
	key, keyApart := slotFor(keySize)
	elem, elemApart := slotFor(elemSize)
	slot := key + elem + 1 // with its control byte
	fixed := header + n*(keyApart+elemApart)
	if n <= groupSlots {
		return fixed + Allocation(groupSlots*slot)
	}
	// A table doubles when it is seven eighths full.
	slots := n*16/7 + groupSlots
	return fixed + table + slots*slot*5/4
}

// slotFor returns the room that a key or an element takes in a map's table, and
// outside it: a large one is kept behind a pointer.
func slotFor(size int64) (inside, apart int64) {
	if size > 128 {
		return 8, Allocation(size)
	}
	return roundUp(max(size, 1), 8), 0
}
