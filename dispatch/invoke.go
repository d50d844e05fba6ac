package dispatch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// invoke runs a job through the interceptors and its route. A panic goes on to
// crash the actor, and the caller learns nothing of it but the fact.
func (j *job) invoke(ctx context.Context, r *result) {
	returned := false
	defer func() {
		if !returned {
			r.settle(fmt.Errorf("%w: the handler of %v crashed; its log has the cause", Internal, j.endpoint.sig))
		}
	}()
	if interceptors := j.endpoint.service.spec.Interceptors; len(interceptors) > 0 {
		r.settle(j.intercept(ctx, interceptors, r))
	} else {
		r.settle(j.route().run(ctx, j, r))
	}
	returned = true
}

func (j *job) intercept(ctx context.Context, interceptors []Interceptor, r *result) error {
	info, called, inner := j.info(), false, error(nil)
	next := func(ctx context.Context) error {
		if called {
			return fmt.Errorf("%w: an interceptor of %v called next twice", Internal, j.endpoint.sig)
		}
		called, inner = true, errCrashed
		inner = j.route().run(ctx, j, r)
		return inner
	}
	for _, wrap := range slices.Backward(interceptors) {
		rest := next
		next = func(ctx context.Context) error { return wrap(ctx, info, rest) }
	}
	switch err := next(ctx); {
	case err != nil:
		return err
	case !called:
		return fmt.Errorf("%w: an interceptor of %v returned nil without calling next", Internal, j.endpoint.sig)
	}
	return inner // an interceptor cannot make up a result
}

var errOutdated = errors.New("the actor's state is out of date, so the call goes to a new one")

// requireInitAfter is described in package bridge.
func requireInitAfter(ctx context.Context, t time.Time) error {
	j := jobOf(ctx)
	if j == nil || !j.endpoint.service.stateful || j.handler.initBegan >= t.Sub(j.endpoint.service.epoch) {
		return nil
	}
	j.handler.ending, j.handler.outdated = true, true
	return errOutdated
}
