package dispatch

import (
	"context"
	"errors"
	"fmt"
)

// Follow is for an Interceptor that needs the result of a call, even one that
// HandleLater gives after next has returned. It returns next(ctx), and calls end
// once: with the answer's error or a stream's final one, or else with why none
// came. For a later answer, end runs on a goroutine of its own.
func Follow(ctx context.Context, next func(context.Context) error, end func(error)) (err error) {
	j := jobOf(ctx)
	later := j != nil && j.route().mode == deferred && !j.oneWay()
	if later && j.followed == nil {
		j.followed = new(followed)
		j.followed.ctx, j.followed.settle = context.WithCancelCause(j.life.Context())
	}
	defer func() {
		if err != nil || !later {
			end(err)
			return
		}
		f, h := j.followed, j.handler
		context.AfterFunc(f.ctx, func() { end(f.result(h)) })
	}()
	err = errCrashed // stands if next panics
	return next(ctx)
}

var errCrashed = fmt.Errorf("%w: the handler crashed", Internal)

// followed is the wait for a later answer. Its context ends with the job, or
// before that with the first answer as its cause.
type followed struct {
	ctx    context.Context
	settle context.CancelCauseFunc
}

type answer struct{ err *Error }

func (answer) Error() string { return "answered" }

func (f *followed) result(h *handler) error {
	a, given := errors.AsType[answer](context.Cause(f.ctx))
	switch {
	case given && a.err == nil:
		return nil
	case given:
		return a.err
	case h.dispatcher.service.stateful && h.life.Err() != nil:
		return Errorf(Unavailable, Unknown, "the actor of %s ended before it had answered", h.dispatcher.service.Path())
	}
	return contextError(f.ctx, Unknown)
}
