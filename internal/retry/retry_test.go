package retry_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/retry"
)

func TestPausesStayInTheirRangesAndVary(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct {
		failures                      int
		retryAfter, shortest, longest time.Duration
	}{
		{0, 0, 10 * ms, 20 * ms},
		{0, -time.Hour, 10 * ms, 20 * ms},
		{3, ms, 80 * ms, 160 * ms},
		{math.MaxInt, 0, 500 * ms, 1000 * ms},
		{0, 2000 * ms, 2000 * ms, 3000 * ms},
		{0, math.MaxInt64, 24 * time.Hour, 36 * time.Hour},
	} {
		seen := make(map[time.Duration]bool)
		for range 100 {
			pause := retry.Pause(c.failures, c.retryAfter)
			assert.GreaterOrEqual(t, pause, c.shortest)
			assert.LessOrEqual(t, pause, c.longest)
			seen[pause] = true
		}
		assert.Greater(t, len(seen), 50)
	}
}

func TestACallIsNeverNotRunAfterAnUnknownAttempt(t *testing.T) {
	refused := &dispatch.Error{Code: dispatch.Overloaded, Outcome: dispatch.NotRun}
	failed := &dispatch.Error{Code: dispatch.Application, Outcome: dispatch.Failed}
	var doubt retry.Doubt
	doubt.Record(dispatch.NotRun)
	assert.Same(t, refused, doubt.Apply(refused))

	doubt.Record(dispatch.Unknown)
	doubt.Record(dispatch.NotRun)
	assert.EqualError(t, doubt.Apply(refused), "an earlier attempt got no answer, and the last failed: overloaded (outcome unknown)")
	assert.Equal(t, dispatch.NotRun, refused.Outcome, "the attempt's own error is left alone")
	assert.Same(t, failed, doubt.Apply(failed))
}

func TestABudgetAllowsAReserveAndThenATenthOfSuccesses(t *testing.T) {
	b := retry.NewBudget()
	retriesAfter := func(successes int) (n int) {
		for range successes {
			b.Earn()
		}
		for b.Spend() {
			n++
		}
		return n
	}
	assert.Equal(t, 100, retriesAfter(0))
	assert.Equal(t, 0, retriesAfter(9))
	assert.Equal(t, 1, retriesAfter(1))
	assert.Equal(t, 30, retriesAfter(300))
	assert.Equal(t, 100, retriesAfter(5000))
}
