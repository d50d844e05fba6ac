package limit_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const second = time.Second

func forSeeds(t *testing.T, name string, test func(t *testing.T, seed uint64)) {
	t.Run(name, func(t *testing.T) {
		for seed := range uint64(3) {
			test(t, seed)
		}
	})
}

func atLeast(t *testing.T, share, got, capacity float64) {
	t.Helper()
	if got < share*capacity {
		t.Errorf("%.0f%% of capacity, want %.0f%%", 100*got/capacity, 100*share)
	}
}

func TestOverloadedMethodAnswersAtItsCapacityAndAQuietCallerNeverFails(t *testing.T) {
	for name, c := range map[string]struct {
		load
		capacity float64
		settles  time.Duration
	}{
		"database":                 {load{needs: database, takes: always(20 * ms), timeout: second}, 500, 3 * second},
		"database, tight deadline": {load{needs: database, takes: always(20 * ms), timeout: 200 * ms}, 500, 3 * second},
		"database, long deadline":  {load{needs: database, takes: always(20 * ms), timeout: 30 * second}, 500, 3 * second},
		"database, deaf":           {load{needs: database, takes: always(20 * ms), timeout: second, deaf: true}, 500, 3 * second},
		"database, 2 ms":           {load{needs: database, takes: always(2 * ms), timeout: second}, 5000, 3 * second},
		"database, 100 ms":         {load{needs: database, takes: always(100 * ms), timeout: second}, 100, 3 * second},
		"database, 1 s":            {load{needs: database, takes: always(second), timeout: 10 * second}, 10, 30 * second},
		"database, uneven":         {load{needs: database, takes: exponential(20 * ms), timeout: second}, 500, 3 * second},
		"database behind a cache":  {load{needs: database, takes: sometimes(0.2, always(20*ms), always(0)), timeout: second}, 2500, 3 * second},
		"compute 1 ms":             {load{needs: processor, takes: always(ms), timeout: second, deaf: true}, 2000, 3 * second},
		"compute 20 ms":            {load{needs: processor, takes: always(20 * ms), timeout: second, deaf: true}, 100, 3 * second},
		"compute 100 ms":           {load{needs: processor, takes: always(100 * ms), timeout: second, deaf: true}, 20, 3 * second},
		"compute, uneven":          {load{needs: processor, takes: upTo(40 * ms), timeout: second, deaf: true}, 100, 3 * second},
	} {
		for _, times := range []float64{1.2, 2, 10} {
			forSeeds(t, fmt.Sprintf("%s at %vx", name, times), func(t *testing.T, seed uint64) {
				flood, quiet := c.load, c.load
				flood.rate = times * c.capacity
				quiet.rate, quiet.shares, quiet.timeout = c.capacity/20, &flood, max(min(c.timeout, second), c.settles/3)
				from, to := c.settles, 3*c.settles
				if times < 2 { // a small excess takes longer to show
					from, to = 2*from, to+from
				}
				(&simulation{loads: []*load{&flood, &quiet}, slots: tenSlots}).run(seed, to)
				atLeast(t, 0.88, perSecond(flood.answered, from, to)+perSecond(quiet.answered, from, to), c.capacity)
				assert.Zero(t, perSecond(quiet.failed, from, to))
			})
		}
	}
}

func TestWithoutALimitTheSameLoadCollapses(t *testing.T) {
	flood := &load{needs: database, takes: always(20 * ms), timeout: second, rate: 1000}
	(&simulation{loads: []*load{flood}, slots: tenSlots, fixed: 10_000}).run(0, 8*second)
	assert.Less(t, perSecond(flood.answered, 3*second, 8*second), 100.0)
}

func TestLimitFollowsACapacityThatHalvesAndThenDoubles(t *testing.T) {
	halved := func(now time.Duration) bool { return now >= 5*second && now < 10*second }
	fewerSlots := func(now time.Duration) int {
		if halved(now) {
			return 5
		}
		return 10
	}
	slowerQueries := changes(5*second, always(20*ms), changes(10*second, always(40*ms), always(20*ms)))
	for _, rate := range []float64{1000, 5000} {
		check := func(t *testing.T, seed uint64, takes distribution, slots func(time.Duration) int) {
			flood := &load{needs: database, takes: takes, timeout: second, rate: rate}
			(&simulation{loads: []*load{flood}, slots: slots}).run(seed, 15*second)
			atLeast(t, 0.9, perSecond(flood.answered, 7*second, 10*second), 250)
			atLeast(t, 0.9, perSecond(flood.answered, 12*second, 15*second), 500)
		}
		forSeeds(t, "fewer slots", func(t *testing.T, seed uint64) { check(t, seed, always(20*ms), fewerSlots) })
		forSeeds(t, "slower queries", func(t *testing.T, seed uint64) { check(t, seed, slowerQueries, tenSlots) })
	}
}

func TestLimitRecoversAfterAnOutage(t *testing.T) {
	for _, outage := range []time.Duration{500 * ms, 3 * second, 20 * second} {
		forSeeds(t, outage.String(), func(t *testing.T, seed uint64) {
			back := 3*second + outage
			slots := func(now time.Duration) int {
				if now > 3*second && now < back {
					return 0
				}
				return 10
			}
			flood := &load{needs: database, takes: always(20 * ms), timeout: second, rate: 1000}
			(&simulation{loads: []*load{flood}, slots: slots}).run(seed, back+10*second)
			atLeast(t, 0.85, perSecond(flood.answered, back+6*second, back+10*second), 500)
		})
	}
}

func TestCallersInAClosedLoopDoNotSwampADatabase(t *testing.T) {
	forSeeds(t, "", func(t *testing.T, seed uint64) {
		crowd := &load{needs: database, takes: always(20 * ms), timeout: second, callers: 2000}
		(&simulation{loads: []*load{crowd}, slots: tenSlots}).run(seed, 8*second)
		atLeast(t, 0.88, perSecond(crowd.answered, 3*second, 8*second), 500)
	})
}

func TestIndependentCallsNeverWait(t *testing.T) {
	lognormal := func(r *rand.Rand, _ time.Duration) time.Duration {
		return time.Duration(math.Exp(1.5*r.NormFloat64()) * float64(20*ms))
	}
	for name, l := range map[string]load{
		"1,000 callers of a 10 ms wait": {takes: always(10 * ms), callers: 1000},
		"long polls":                    {takes: always(5 * second), callers: 5000},
		"long polls of any length":      {takes: upTo(10 * second), callers: 5000},
		"long polls that grow longer":   {takes: changes(3*second, always(100*ms), always(4*second)), callers: 5000},
		"long polls that expire":        {takes: sometimes(0.1, upTo(second), always(time.Hour)), callers: 5000, timeout: 6 * second},
		"arriving long polls":           {takes: upTo(10 * second), rate: 1000},
		"arriving slow calls":           {takes: exponential(second), rate: 2000},
		"a few slow calls":              {takes: exponential(200 * ms), rate: 30},
		"a heavy tail":                  {takes: lognormal, rate: 2000},
		"polls among quick calls":       {takes: sometimes(0.1, always(5*second), always(ms)), rate: 2000},
		"calls that become slower":      {takes: changes(3*second, always(10*ms), always(200*ms)), rate: 2000},
		"uneven calls that slow down":   {takes: changes(3*second, exponential(10*ms), exponential(200*ms)), rate: 2000},
	} {
		forSeeds(t, name, func(t *testing.T, seed uint64) {
			l := l
			if l.timeout == 0 {
				l.timeout = 30 * second
			}
			until := 15 * second
			if l.callers == 1000 {
				until = second
			}
			(&simulation{loads: []*load{&l}}).run(seed, until)
			assert.Zero(t, l.waited)
		})
	}
}

func TestMethodsThatShareADatabaseShareALimitAndOthersGoFree(t *testing.T) {
	for _, writesFrom := range []time.Duration{0, 2 * second} {
		forSeeds(t, writesFrom.String(), func(t *testing.T, seed uint64) {
			reads := &load{needs: database, takes: always(10 * ms), timeout: second, rate: 2000}
			writes := &load{needs: database, takes: always(40 * ms), timeout: second, rate: 500, from: writesFrom}
			waits := &load{takes: always(10 * ms), timeout: second, callers: 200}
			polls := &load{takes: upTo(time.Minute), timeout: time.Hour, callers: 5000, from: 4 * second}
			(&simulation{loads: []*load{reads, writes, waits, polls}, slots: tenSlots}).run(seed, 15*second)
			rate := func(l *load) float64 { return perSecond(l.answered, 5*second, 15*second) }
			atLeast(t, 0.88, rate(reads)*0.010+rate(writes)*0.040, 10)
			assert.InEpsilon(t, rate(reads), rate(writes), 0.5, "neither is starved")
			assert.Zero(t, waits.waited)
			assert.Zero(t, polls.waited)
		})
	}
}

func TestManyMethodsShareOneDatabase(t *testing.T) {
	forSeeds(t, "", func(t *testing.T, seed uint64) {
		var loads []*load
		for range 20 {
			loads = append(loads, &load{needs: database, takes: always(20 * ms), timeout: second, rate: 50})
		}
		(&simulation{loads: loads, slots: tenSlots}).run(seed, 9*second)
		total := 0.0
		for _, l := range loads {
			total += perSecond(l.answered, 3*second, 9*second)
		}
		atLeast(t, 0.88, total, 500)
	})
}

func TestDatabaseAndProcessorsOverloadedTogetherDoAsWellAsAFixedLimit(t *testing.T) {
	forSeeds(t, "", func(t *testing.T, seed uint64) {
		goodput := func(fixed int) float64 {
			queries := &load{needs: database, takes: always(20 * ms), timeout: second, rate: 1000}
			hashes := &load{needs: processor, takes: always(20 * ms), timeout: second, rate: 200, deaf: true}
			(&simulation{loads: []*load{queries, hashes}, slots: tenSlots, fixed: fixed}).run(seed, 9*second)
			return perSecond(queries.answered, 3*second, 9*second) + perSecond(hashes.answered, 3*second, 9*second)
		}
		atLeast(t, 0.88, goodput(0), max(goodput(5), goodput(20), goodput(80)))
	})
}

func TestLongPollsOfTheSameMethodDoNotUseUpItsLimit(t *testing.T) {
	for _, from := range []time.Duration{0, 4 * second} {
		forSeeds(t, from.String(), func(t *testing.T, seed uint64) {
			flood := &load{needs: database, takes: always(20 * ms), timeout: second, rate: 1000, from: second}
			polls := &load{takes: always(time.Minute), timeout: time.Hour, callers: 500, from: from, shares: flood}
			(&simulation{loads: []*load{flood, polls}, slots: tenSlots}).run(seed, 15*second)
			atLeast(t, 0.85, perSecond(flood.answered, 10*second, 15*second), 500)
			assert.Equal(t, 500, polls.running)
		})
	}
}

func TestCallsThatWaitForTheirOwnMethodGetPastALimit(t *testing.T) {
	forSeeds(t, "", func(t *testing.T, seed uint64) {
		flood := &load{needs: database, takes: always(20 * ms), timeout: second, rate: 1000}
		nested := &load{needs: ownPool, takes: always(ms), timeout: 30 * second, callers: 500, from: 3 * second, shares: flood}
		(&simulation{loads: []*load{flood, nested}, slots: tenSlots}).run(seed, 6*second)
		assert.GreaterOrEqual(t, len(nested.answered), 500)
		assert.Empty(t, nested.failed)
	})
}

func TestLimitOpensWhenTheLoadHasGone(t *testing.T) {
	forSeeds(t, "", func(t *testing.T, seed uint64) {
		calls := &load{needs: database, takes: changes(3*second, always(40*ms), always(5*ms)), timeout: second, rate: 500}
		s := &simulation{loads: []*load{calls}, slots: tenSlots}
		s.run(seed, 3*second)
		assert.InDelta(t, 13, s.limit.Current(), 6)
		s.runUntil(8 * second)
		assert.Zero(t, s.limit.Current())
	})
}
