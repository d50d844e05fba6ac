package histogram_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/stagecoach/stagecoach/internal/histogram"
)

func TestQuantilesAreCloseAtEveryScale(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var halves [2]histogram.Histogram
	var all []time.Duration
	for i := range 1000 {
		d := time.Duration(math.Exp2(62 * random.Float64()))
		halves[i%2].Add(d)
		all = append(all, d)
	}
	slices.Sort(all)
	h := &halves[0]
	h.Merge(&halves[1])
	for i, want := range all {
		assert.InEpsilon(t, want, h.Quantile((float64(i)+0.5)/1000), 0.032)
	}

	h.Reset()
	assert.Zero(t, h.Quantile(0.5))
	h.Add(-time.Second)
	h.Add(math.MaxInt64)
	assert.EqualValues(t, 2, h.Count())
	assert.Zero(t, h.Quantile(0.5))
	assert.InEpsilon(t, math.MaxInt64, int64(h.Quantile(1)), 0.032)
}
