package main

import (
	"math"
	"time"
)

// steps is how many buckets share a doubling, which puts a quantile within 5%.
const steps = 16

// histogram counts durations, from a microsecond up, in a fixed space.
type histogram struct {
	buckets [48 * steps]int
	total   int
	max     time.Duration
}

// bar is the calls that took less than Below, and at least half of that.
type bar struct {
	Below time.Duration
	Calls int
}

func (h *histogram) add(d time.Duration) {
	bucket := int(steps * math.Log2(max(float64(d)/float64(time.Microsecond), 1)))
	h.buckets[min(bucket, len(h.buckets)-1)]++
	h.total++
	h.max = max(h.max, d)
}

func ceiling(bucket int) time.Duration {
	return time.Duration(math.Exp2(float64(bucket+1)/steps) * float64(time.Microsecond))
}

func (h *histogram) quantile(q float64) time.Duration {
	seen := 0
	for bucket, n := range h.buckets {
		if seen += n; float64(seen) >= q*float64(h.total) {
			return min(ceiling(bucket), h.max)
		}
	}
	return h.max
}

func (h *histogram) bars() (bars []bar) {
	for first, seen := 0, 0; seen < h.total; first += steps {
		b := bar{Below: ceiling(first + steps - 1)}
		for _, n := range h.buckets[first : first+steps] {
			b.Calls += n
		}
		if seen += b.Calls; seen > 0 {
			bars = append(bars, b)
		}
	}
	return bars
}
