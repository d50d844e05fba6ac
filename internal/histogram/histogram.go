// Package histogram counts durations cheaply enough to count every call.
package histogram

import (
	"iter"
	"math"
	"math/bits"
	"slices"
	"time"
)

// Each doubling has 16 buckets, so the middle of one is within 3.2% of all that it holds.
const stepBits = 4

// Histogram counts durations. It has memory only for the buckets from its
// shortest to its longest. The zero value is empty.
type Histogram struct {
	first  int // the bucket of counts[0]
	counts []uint64
}

func bucketOf(d time.Duration) int {
	n := uint64(max(d, 0))
	shift := max(bits.Len64(n)-stepBits-1, 0)
	return shift<<stepBits + int(n>>shift)
}

// bounds returns the shortest duration of a bucket, and how many it holds.
func bounds(bucket int) (low, width time.Duration) {
	shift := max(bucket>>stepBits-1, 0)
	return time.Duration(bucket-shift<<stepBits) << shift, 1 << shift
}

// Add counts one duration.
func (h *Histogram) Add(d time.Duration) { h.add(bucketOf(d), 1) }

// AddMany counts a duration n times.
func (h *Histogram) AddMany(d time.Duration, n uint64) { h.add(bucketOf(d), n) }

func (h *Histogram) add(bucket int, n uint64) {
	if uint(bucket-h.first) >= uint(len(h.counts)) {
		h.widen(bucket)
	}
	h.counts[bucket-h.first] += n
}

func (h *Histogram) widen(bucket int) {
	if len(h.counts) == 0 {
		h.first = bucket
	}
	if bucket < h.first {
		h.counts = slices.Insert(h.counts, 0, make([]uint64, h.first-bucket)...)
		h.first = bucket
		return
	}
	h.counts = append(h.counts, make([]uint64, bucket-h.first-len(h.counts)+1)...)
}

// Merge adds the counts of other.
func (h *Histogram) Merge(other *Histogram) {
	for i, n := range other.counts {
		h.add(other.first+i, n)
	}
}

// Reset empties h, and keeps its memory.
func (h *Histogram) Reset() { h.counts = h.counts[:0] }

// Buckets yields the middle and the count of each bucket that is in use, shortest first.
func (h *Histogram) Buckets() iter.Seq2[time.Duration, uint64] {
	return func(yield func(time.Duration, uint64) bool) {
		for i, n := range h.counts {
			low, width := bounds(h.first + i)
			if n > 0 && !yield(low+width/2, n) {
				return
			}
		}
	}
}

// Count returns how many durations h holds.
func (h *Histogram) Count() (total uint64) {
	for _, n := range h.counts {
		total += n
	}
	return total
}

// Quantile returns the duration that a share q of them do not exceed, or 0 if h is empty.
func (h *Histogram) Quantile(q float64) time.Duration {
	rank := uint64(math.Ceil(q * float64(h.Count())))
	var seen uint64
	for middle, n := range h.Buckets() {
		seen += n
		if seen >= rank {
			return middle
		}
	}
	return 0
}
