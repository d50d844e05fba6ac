// Package retry holds the rules that clients and proxies share for repeating an
// attempt: how long to pause, how many repeats to allow, and what to report.
package retry

import (
	"math/rand/v2"
	"time"

	"github.com/stagecoach/stagecoach/dispatch"
)

// Backoff returns the pause after the nth failure in a row, counting from 0. It is
// random within a range that doubles from 10 to 20 ms, up to half a second to a second.
func Backoff(n int) time.Duration {
	longest := min(20*time.Millisecond<<min(n, 6), time.Second)
	return longest/2 + rand.N(longest/2)
}

// Pause is Backoff, but no shorter than the retryAfter that a server asked for. It
// adds up to half of that, so that refused callers do not all return at once.
func Pause(n int, retryAfter time.Duration) time.Duration {
	retryAfter = min(max(retryAfter, 0), 24*time.Hour) // a peer's value must not overflow the sum
	return max(Backoff(n), retryAfter+rand.N(retryAfter/2+1))
}

// Doubt remembers whether any attempt of one call may have run. The zero value
// says that none has.
type Doubt bool

// Record notes how an attempt ended.
func (d *Doubt) Record(attempt dispatch.Outcome) {
	if attempt == dispatch.Unknown {
		*d = true
	}
}

// Apply returns the error of the whole call, given that of its last attempt. Once
// an attempt has been Unknown, the call is never NotRun.
func (d Doubt) Apply(last *dispatch.Error) *dispatch.Error {
	if !d || last.Outcome != dispatch.NotRun {
		return last
	}
	err := *last
	err.Outcome = dispatch.Unknown
	err.Message = "an earlier attempt got no answer, and the last failed: " + last.Message
	if last.Message == "" {
		err.Message += last.Code.Error()
	}
	return &err
}
