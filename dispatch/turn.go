package dispatch

import (
	"context"

	"github.com/stagecoach/stagecoach/internal/chans"
)

// turn is the context of one thing that a handler does: a job, a timer or its init.
// By it a service knows the calls and sends that its own handlers make.
type turn interface {
	context.Context
	owner() *handler
	// The rest is for the dispatcher only.

	// running reports whether the handler is still in this turn.
	running() bool
	// unfinished reports whether it is, or still owes the turn's answer.
	unfinished() bool
	// exclusive reports whether the context is meant for the handler's own goroutine.
	exclusive() bool
}

type turnKey struct{}

// ownTurn returns the turn that ctx derives from, if that is one of the service's own.
func (s *Service) ownTurn(ctx context.Context) turn {
	t, ok := ctx.Value(turnKey{}).(turn)
	if !ok || t.owner().dispatcher.service != s {
		return nil
	}
	return t
}

func (c *jobContext) owner() *handler  { return c.handler }
func (c *jobContext) running() bool    { return c.runningAt(0) }
func (c *jobContext) unfinished() bool { return c.running() || c.stage == kept }
func (c *jobContext) exclusive() bool  { return (*job)(c).route().mode == unary }

// runningAt reports whether the handler may still be at the job, or at that place in its series.
func (c *jobContext) runningAt(place int) bool {
	if !c.inBatch {
		return false
	}
	b := c.handler.batch
	return len(b.series) == 0 || place >= b.finished
}

// seriesTurn is the turn of a send that shares the job of an earlier one.
type seriesTurn struct {
	*jobContext
	place int
}

func (t *seriesTurn) running() bool    { return t.runningAt(t.place) }
func (t *seriesTurn) unfinished() bool { return t.running() }

func (t *seriesTurn) Value(key any) any {
	if key == (turnKey{}) {
		return t
	}
	return t.jobContext.Value(key)
}

// taskTurn is the turn of a timer, a task's result or a notice.
type taskTurn struct {
	context.Context
	handler  *handler
	returned chan struct{}
}

func (t *taskTurn) owner() *handler  { return t.handler }
func (t *taskTurn) running() bool    { return !chans.IsClosed(t.returned) }
func (t *taskTurn) unfinished() bool { return t.running() }
func (t *taskTurn) exclusive() bool  { return true }

func (t *taskTurn) Value(key any) any {
	if key == (turnKey{}) {
		return t
	}
	return t.Context.Value(key)
}

// initTurn is the turn of an init function. Its context lasts as long as the actor.
type initTurn struct {
	context.Context
	handler *handler
}

func (t initTurn) owner() *handler  { return t.handler }
func (t initTurn) running() bool    { return t.handler.state == starting }
func (t initTurn) unfinished() bool { return t.running() }
func (t initTurn) exclusive() bool  { return false }

func (t initTurn) Value(key any) any {
	if key == (turnKey{}) {
		return t
	}
	return t.Context.Value(key)
}
