package dispatch

import (
	"time"

	"github.com/stagecoach/stagecoach/internal/histogram"
)

// RecentSpan is how far back the counts of a Recent reach.
const RecentSpan = 10 * time.Second

// Recent is how calls, sends and streams have lately fared. Those that their
// callers canceled count as neither failed nor refused.
type Recent struct {
	Calls   uint64 // given to a handler
	Refused uint64 // ended as NotRun
	Failed  uint64 // ended with an error after they may have started
	// Faults are the failures that are neither Declared errors nor their callers' fault.
	// A stream that lasts until its caller's deadline is no fault either.
	Faults uint64
	// Refusal and Failure are the texts of the latest of each.
	Refusal, Failure string `json:",omitempty"`
	// Wait is the time in the queue, and Run the time in the handler, of the calls that
	// ended in the last one to two seconds. They are zero if there was none.
	Wait, Run Percentiles
}

// Percentiles are right to within 4%.
type Percentiles struct{ P50, P99 time.Duration }

// recentCalls keeps a method's Recent, in a slot for each second.
type recentCalls struct {
	until            time.Duration // when the current slots end, on the dispatcher's clock
	count            *recentCounts // the current ones
	time             *recentTimes
	counts           [RecentSpan / time.Second]recentCounts
	times            [2]recentTimes
	refusal, failure *Error
}

type recentCounts struct{ calls, refused, failed, faults uint64 }

type recentTimes struct{ wait, run histogram.Histogram }

// advance moves on to the slots of now, and empties those that have grown too old.
func (r *recentCalls) advance(now time.Duration) {
	r.until = max(r.until, now.Truncate(time.Second)-RecentSpan)
	for ; r.until <= now; r.until += time.Second {
		second := int(r.until / time.Second)
		r.count, r.time = &r.counts[second%len(r.counts)], &r.times[second%len(r.times)]
		*r.count = recentCounts{}
		r.time.wait.Reset()
		r.time.run.Reset()
	}
}

// ran counts n calls whose handler has returned.
func (r *recentCalls) ran(now, waited, took time.Duration, n uint64) {
	if now >= r.until {
		r.advance(now)
	}
	r.count.calls += n
	r.time.wait.AddMany(waited, n)
	r.time.run.AddMany(took, n)
}

// ended counts a call's error.
func (r *recentCalls) ended(now time.Duration, err *Error, stream bool) {
	r.advance(now)
	switch {
	case err.Code == Canceled:
	case err.Outcome == NotRun:
		r.count.refused++
		r.refusal = err
	default:
		r.count.failed++
		r.failure = err
		expired := stream && err.Code == DeadlineExceeded
		if err.Kind == "" && !err.Code.CallersFault() && !expired {
			r.count.faults++
		}
	}
}

// summarize returns the Recent of some methods together.
func summarize(now time.Duration, methods []recentCalls) (sum Recent) {
	const maxText = 500
	var wait, run histogram.Histogram
	for i := range methods {
		r := &methods[i]
		r.advance(now)
		before := sum
		for _, c := range r.counts {
			sum.Calls += c.calls
			sum.Refused += c.refused
			sum.Failed += c.failed
			sum.Faults += c.faults
		}
		if sum.Refused > before.Refused {
			sum.Refusal = clip(r.refusal.Message, maxText)
		}
		if sum.Failed > before.Failed {
			sum.Failure = clip(r.failure.Message, maxText)
		}
		for i := range r.times {
			wait.Merge(&r.times[i].wait)
			run.Merge(&r.times[i].run)
		}
	}
	sum.Wait = Percentiles{wait.Quantile(0.5), wait.Quantile(0.99)}
	sum.Run = Percentiles{run.Quantile(0.5), run.Quantile(0.99)}
	return sum
}
