package dispatch

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/actor"
)

// worker is one life of a handler actor.
type worker struct {
	// Fixed once the dispatcher hears that it is up.
	of      *dispatcher
	station *station
	ref     actor.Ref[shift]
	routes  Routes
	life    context.Context // ends with this life
	turn    context.Context // only its values: the mark of the actor's turn
	last    chan progress   // gets how far the batch went when this life ends

	// The handler fills these. Each passes to the dispatcher by the event, or the
	// step on the leash, that counts it.
	results []result

	// Only the handler touches this.
	progress

	// Only the dispatcher touches these.
	batch      []*Job
	shifts     int // how many batches it has been given
	settled    int // how many results it has taken
	up         bool
	retired    bool
	kept       map[*Job]struct{}
	busySince  time.Duration
	idleSince  time.Duration
	resting    bool
	prev, next *worker // in the order of going idle
}

// progress is how many jobs of which batch a handler has started.
type progress struct{ shift, ran int }

// started returns how much of its current batch w had started when it ended.
func (w *worker) started(last progress) int {
	if last.shift != w.shifts {
		return 0
	}
	return last.ran
}

// shift tells a handler to run its batch, or to end.
type shift struct {
	worker *worker
	batch  []*Job // nil to end
	leash  *leash // nil for one job
}

// Undelivered implements actor.Parcel. The dispatcher settles the batch.
func (shift) Undelivered() []any { return nil }

func (s *Service) handlerName(key string) string {
	if s.style == perKey {
		return "key " + url.PathEscape(key) + "#"
	}
	return "handler#"
}

// hire starts a handler for st. A service actor's supervisor restarts it; the
// others are replaced by the dispatcher, when there is work for them.
func (d *dispatcher) hire(st *station) (actor.Ref[shift], error) {
	s := d.service
	spec := actor.Spec{Name: s.handlerName(st.key), Mailbox: 4, Restart: actor.Temporary, StopTimeout: s.spec.StopTimeout}
	if s.style == single {
		spec.Restart = actor.Transient
	}
	return actor.Loop(d.c, spec, func(c *actor.Context[shift]) (func(context.Context) error, error) {
		w := &worker{of: d, station: st, ref: c.Self(), last: make(chan progress, 1)}
		var failure error
		c.Defer(func() { // runs last, so a key has no owner once the dispatcher hears
			w.last <- w.progress
			d.tell(event{kind: down, worker: w, err: failure})
		})
		build := func() error {
			failure = errors.New("its init panicked")
			routes, err := s.init(&Instance{c.Scope, st.key})
			if err == nil {
				w.routes, err = s.match(routes)
			}
			failure = err
			return err
		}
		if s.style == single { // Spawn waits for it
			for _, stale := c.TryNext(); stale; _, stale = c.TryNext() { // or they would pass for work, and a crash go unpaced
			}
			if err := build(); err != nil {
				return nil, err
			}
		} else {
			st.recruit = w // the dispatcher is waiting in hire
		}
		return func(ctx context.Context) error {
			if s.style != single {
				if err := build(); err != nil {
					return err
				}
			}
			return w.work(ctx, c)
		}, nil
	})
}

func (w *worker) work(ctx context.Context, c *actor.Context[shift]) error {
	w.turn = context.WithoutCancel(ctx)
	life, cancel := context.WithCancel(context.Background())
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	w.life = life

	w.of.tell(event{kind: up, worker: w})
	for m, ok := c.Next(); ok; m, ok = c.Next() {
		switch {
		case m.worker != w: // it was meant for the life before
		case m.batch == nil:
			return nil
		default:
			w.runBatch(ctx, m)
		}
	}
	return nil
}

func (w *worker) runBatch(ctx context.Context, m shift) {
	w.progress = progress{shift: w.shift + 1}
	now := time.Since(w.of.epoch)
	for ctx.Err() == nil {
		j, r, then := m.batch[w.ran], &w.results[w.ran], now
		w.ran++
		w.run(j, r)
		now = time.Since(w.of.epoch)
		if r.took = now - then; w.ran == len(m.batch) || !m.leash.step() {
			break
		}
	}
	w.of.tell(event{kind: finished, worker: w, count: w.ran})
}

func (w *worker) run(j *Job, r *result) {
	route := &w.routes[j.endpoint.index]
	switch {
	case j.expired():
		r.err = ContextError(j.ctx, NotRun)
	case route.manner == flows:
		w.detach(j, route, r)
	default:
		w.of.service.invoke(j, route, r)
	}
}

// detach runs a stream's handler as an actor of its own.
func (w *worker) detach(j *Job, route *Route, r *result) {
	s := w.of.service
	spec := actor.Spec{Name: "stream#", Mailbox: 1, Restart: actor.Temporary, StopTimeout: s.spec.StopTimeout}
	_, err := actor.Loop(w.of.c, spec, func(*actor.Context[shift]) (func(context.Context) error, error) {
		return func(context.Context) error {
			end := new(result)
			defer j.answerLater(end, nil)
			s.invoke(j, route, end)
			return nil
		}, nil
	})
	if err != nil {
		r.err = s.unavailable(NotRun)
	}
}

// invoke runs a job through the interceptors and its route. A panic goes on to
// crash the actor, and the caller learns nothing of it but the fact.
func (s *Service) invoke(j *Job, route *Route, r *result) {
	returned := false
	defer func() {
		if !returned {
			r.settle(fmt.Errorf("%w: the handler of %v crashed; its log has the cause", Internal, route.sig))
		}
	}()
	if len(s.spec.Interceptors) == 0 {
		r.settle(route.run((*jobContext)(j), j, r))
	} else {
		r.settle(s.intercept(j, route, r))
	}
	returned = true
}

func (s *Service) intercept(j *Job, route *Route, r *result) error {
	info, called, inner := j.info(), false, error(nil)
	next := func(ctx context.Context) error {
		if called {
			return fmt.Errorf("%w: an interceptor of %v called next twice", Internal, route.sig)
		}
		called, inner = true, errors.New("the handler crashed")
		inner = route.run(ctx, j, r)
		return inner
	}
	for _, wrap := range slices.Backward(s.spec.Interceptors) {
		rest := next
		next = func(ctx context.Context) error { return wrap(ctx, info, rest) }
	}
	switch err := next((*jobContext)(j)); {
	case err != nil:
		return err
	case !called:
		return fmt.Errorf("%w: an interceptor of %v returned nil without calling next", Internal, route.sig)
	}
	return inner // an interceptor cannot make up a result
}
