package dispatch

import (
	"math/rand/v2"
	"testing"
	"time"
)

// BenchmarkRecentCalls measures what percentiles and recent counts add to each call.
func BenchmarkRecentCalls(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	var times [1024]time.Duration
	for i := range times {
		times[i] = time.Duration(random.ExpFloat64() * float64(10*time.Microsecond))
	}
	var r recentCalls
	for i := range b.N {
		r.ran(time.Duration(i)*time.Microsecond, times[i%len(times)], times[(i+1)%len(times)], 1)
	}
}
