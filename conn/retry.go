package conn

import (
	"context"
	"time"

	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/retry"
)

// persist makes attempts until one succeeds, or another would be unsafe or in vain.
func (c *Client) persist(ctx context.Context, r *request, prepare func() *dispatch.Error) ([]byte, *dispatch.Error) {
	for failures := 0; ; {
		if err := prepare(); err != nil {
			return nil, r.replay.Apply(err)
		}
		v := c.attempt(ctx, r)
		if v.err == nil {
			return v.body, nil
		}
		r.replay.Record(v.err.Outcome)
		if r.id != 0 {
			r.attempt++
		}
		if v.renew {
			continue
		}

		pause := retry.Pause(failures, v.err.RetryAfter)
		failures++
		deadline, limited := ctx.Deadline()
		pinned := bool(r.replay) && r.call.Method.AtMostOnce // no other server can take it
		if !v.retry || c.cfg.FailFast && !pinned || failures >= c.cfg.Attempts || limited && time.Until(deadline) <= pause {
			return nil, r.replay.Apply(v.err.With(v.err.Outcome))
		}
		if !sleep(ctx, pause) {
			return nil, r.replay.Apply(dispatch.ContextError(ctx, dispatch.NotRun))
		}
	}
}

// passing reports whether the cause of err may go away by itself.
func passing(err *dispatch.Error) bool {
	return err.Code == dispatch.Unavailable || err.Code == dispatch.Overloaded
}
