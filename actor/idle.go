package actor

import (
	"context"
	"time"
)

// WhenIdle runs f on the actor's turn when it has had no message for d, once in
// each quiet spell. Timers and task results do not count as messages. A later
// call replaces an earlier one, and a d of zero turns it off.
func (s *Scope) WhenIdle(d time.Duration, f func(context.Context) error) {
	if s.idle != nil && s.idle.cancel != nil {
		s.idle.cancel()
	}
	s.idle = nil
	if d > 0 {
		s.idle, s.busy = &idleTimer{limit: d, fire: f}, true
	}
}

// idleTimer moves its timer only when that fires, not on every message.
type idleTimer struct {
	limit  time.Duration
	fire   func(context.Context) error
	since  time.Time
	cancel func() // nil while no timer runs
}

// noteActivity notes that the actor is between messages.
func (t *idleTimer) noteActivity(s *Scope) {
	if !s.busy {
		return
	}
	s.busy, t.since = false, time.Now()
	if t.cancel == nil {
		t.arm(s, t.limit)
	}
}

func (t *idleTimer) arm(s *Scope, d time.Duration) {
	t.cancel = s.schedule(d, &task{background: true}, func(ctx context.Context) error {
		if left := t.limit - time.Since(t.since); left > 0 {
			t.arm(s, left)
			return nil
		}
		t.cancel = nil
		return t.fire(ctx)
	})
}
