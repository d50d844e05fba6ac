package flow

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// release lets out all that fits, and returns it in order.
func release(w *Window[string], limits Limits, now time.Time) (names []string) {
	for {
		next := w.Next(func(size int) bool { return w.Fits(size, limits, now) })
		if next == nil {
			return names
		}
		w.Remove(next)
		w.Occupy(next.size)
		names = append(names, next.Request)
	}
}

func TestSmallRequestsPassALargeOneThatWaitsForBytes(t *testing.T) {
	var w Window[string]
	limits := Limits{Calls: 3, Bytes: 1 << 20}
	w.Wait("oversized, but alone", 2<<20)
	w.Wait("large", 1<<20)
	for _, name := range []string{"a", "b", "c"} {
		w.Wait(name, SmallRequest)
	}
	assert.Equal(t, []string{"oversized, but alone", "a", "b"}, release(&w, limits, time.Time{}))
	w.Vacate(2 << 20)
	assert.Equal(t, []string{"large"}, release(&w, limits, time.Time{}))
}

func TestNothingPassesARequestThatWasPutBack(t *testing.T) {
	var w Window[string]
	limits := Limits{Calls: 10, Bytes: 1 << 20}
	w.Occupy(1 << 20)
	w.Wait("later", 1)
	w.WaitFirst("earlier", 1<<20)
	assert.Empty(t, release(&w, limits, time.Time{}))
	w.Vacate(1 << 20)
	assert.Equal(t, []string{"earlier", "later"}, release(&w, limits, time.Time{}))
}

func TestRefusalLetsLargeRequestsBackByDoubling(t *testing.T) {
	var w Window[string]
	now := time.Now()
	w.Refused(1<<20, time.Second, now)
	for range 40 {
		w.Wait("large", 1<<20)
	}
	for _, inFlight := range []int{0, 1, 2, 4, 8, 16} {
		release(&w, DefaultLimits, now)
		assert.Equal(t, inFlight, w.InFlight())
		assert.True(t, w.Fits(SmallRequest, DefaultLimits, now))
		now = now.Add(w.Widens(DefaultLimits, now))
	}
	assert.Zero(t, w.Widens(DefaultLimits, now))
	assert.Zero(t, w.Widens(DefaultLimits, now.Add(1000*time.Hour)))
}
