// Package hashing has the hash that places keys. Consumers must agree on it, and a
// cluster stores it, so it cannot change.
package hashing

import "hash/fnv"

// String is 64-bit FNV-1a, mixed.
func String(s string) uint64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(s)) // a hash never fails
	return Mix(h.Sum64())
}

// Mix is SplitMix64's finalizer. Without it, similar keys would share their high bits.
func Mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
