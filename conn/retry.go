package conn

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"

	"github.com/stagecoach/stagecoach/dispatch"
)

// persist makes attempts until one succeeds, or another would be unsafe or in vain.
func (c *Client) persist(ctx context.Context, r *request, prepare func() *dispatch.Error) ([]byte, *dispatch.Error) {
	for attempt, unknown := 1, false; ; attempt++ {
		if err := prepare(); err != nil {
			return nil, err.With(worst(err.Outcome, unknown))
		}
		v := c.attempt(ctx, r)
		if v.err == nil {
			return v.body, nil
		}
		unknown = unknown || v.err.Outcome == dispatch.Unknown
		pause := max(v.err.RetryAfter, backoff(attempt-1))
		pause += rand.N(pause/2 + 1)
		deadline, limited := ctx.Deadline()
		if c.cfg.FailFast && (!unknown || !r.call.Method.AtMostOnce) {
			v.retry = false
		}
		if !v.retry || attempt >= c.cfg.Attempts || limited && time.Until(deadline) <= pause {
			err := v.err.With(worst(v.err.Outcome, unknown))
			if err.Outcome != v.err.Outcome {
				err.Message = "an earlier attempt got no answer, and the last failed: " + cmp.Or(err.Message, err.Code.Error())
			}
			return nil, err
		}
		if !sleep(ctx, pause) {
			return nil, dispatch.ContextError(ctx, worst(dispatch.NotRun, unknown))
		}
		if r.replay = unknown; r.id != 0 {
			r.attempt++
		}
	}
}

// worst keeps a call from being NotRun once any attempt may have run.
func worst(outcome dispatch.Outcome, unknown bool) dispatch.Outcome {
	if unknown && outcome == dispatch.NotRun {
		return dispatch.Unknown
	}
	return outcome
}

// backoff is the pause after the nth failure in a row, counting from 0.
func backoff(n int) time.Duration { return min(10*time.Millisecond<<min(n, 10), time.Second) }

// retryBudget keeps retries of refused calls to a tenth of the successes, after a
// reserve of 100, so that they cannot multiply an overload. The zero value is full.
type retryBudget struct{ spent int }

func (b *retryBudget) earn() { b.spent = max(b.spent-1, 0) }

func (b *retryBudget) spend() bool {
	const price, reserve = 10, 100
	if b.spent+price > price*reserve {
		return false
	}
	b.spent += price
	return true
}
