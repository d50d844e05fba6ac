package harness

import (
	"math/bits"
	"time"
)

const (
	unitShift = 6 // the finest bucket is 64 ns wide
	stepBits  = 5 // 32 buckets for each doubling, so one is at most 3% wide
	steps     = 1 << stepBits
	buckets   = 25 * steps // up to 34 s
)

// Histogram counts durations without allocating. Give each goroutine its own,
// then merge them. It is kept small because live heap delays garbage collection.
type Histogram struct{ counts [buckets]uint32 }

// Add counts one duration.
func (h *Histogram) Add(d time.Duration) {
	units := uint64(max(d, 0)) >> unitShift
	shift := max(bits.Len64(units)-stepBits-1, 0)
	h.counts[min(shift*steps+int(units>>shift), buckets-1)]++
}

// Merge adds other's counts to h.
func (h *Histogram) Merge(other *Histogram) {
	for i, n := range other.counts {
		h.counts[i] += n
	}
}

// Count returns how many durations were added.
func (h *Histogram) Count() int {
	total := 0
	for _, n := range h.counts {
		total += int(n)
	}
	return total
}

// Quantile returns the duration below which the fraction q falls, or 0 if h is empty.
func (h *Histogram) Quantile(q float64) time.Duration {
	rank := q * float64(h.Count())
	for i, n := range h.counts {
		if n > 0 && rank <= float64(n) {
			shift := max(i/steps-1, 0)
			width := float64(uint64(1) << (shift + unitShift))
			return time.Duration((float64(i-shift*steps) + rank/float64(n)) * width)
		}
		rank -= float64(n)
	}
	return 0
}
