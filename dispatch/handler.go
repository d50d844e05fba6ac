package dispatch

import (
	"container/list"
	"context"
	"errors"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/internal/gate"
)

// handler is one life of an actor that runs a service's jobs.
type handler struct {
	// Fixed.
	dispatcher *dispatcher
	queue      *workQueue
	c          *actor.Context[order]
	life       context.Context
	ended      chan struct{} // closed after its clean-up

	// The handler sets these before it reports that it is up.
	routes    Routes
	gate      gate.Key        // nil unless the service is gated
	actorTurn context.Context // only its values: the mark of the actor's turn
	initBegan time.Duration

	// Only the handler touches these, until it reports that it is down.
	initFailure *Error
	tookJob     bool
	ending      bool // it stops after the turn in hand
	outdated    bool // and only to be given fresh state
	reported    pendingWork

	// Only the dispatcher touches these.
	state     handlerState
	pinned    bool // it has a timer or a task pending
	overdue   bool // and would have retired but for that
	asleep    bool
	batch     *batch // the handler reads it, and owns part of it, from runBatch to batchDone
	kept      map[*job]struct{}
	idleSince time.Duration
	idleEntry *list.Element
}

// order is a message to a handler.
type order struct {
	to   *handler // a service actor's mailbox may hold an order for the life before
	kind orderKind
}

type orderKind uint8

const (
	runBatch orderKind = iota
	hibernate
	retire
)

// Undelivered makes an order no dead letter. The dispatcher settles the batch.
func (order) Undelivered() []any { return nil }

// newHandler runs in the init of the handler's actor.
func newHandler(d *dispatcher, q *workQueue, c *actor.Context[order]) *handler {
	h := &handler{dispatcher: d, queue: q, c: c, life: c.Context(), ended: make(chan struct{})}
	c.Defer(func() { // it runs last, so a key has no owner once the dispatcher hears
		h.dropState()
		close(h.ended)
		h.tell(handlerDown)
	})
	c.WrapTasks(h.runTask)
	return h
}

// dropState lets go of the state that the routes refer to. A job that lasts long keeps
// its neighbours in memory, and so their handlers. A pool's streams outlive their handler.
func (h *handler) dropState() {
	if !h.dispatcher.service.stateful {
		return
	}
	for i := range h.routes {
		h.routes[i].run = nil
	}
}

// tell gives up when the dispatcher stops, since a handler must be able to end while
// nobody reads that mailbox. shutdown.settle makes up for what it could not say.
func (h *handler) tell(what any) {
	_ = h.dispatcher.service.ref.Send(h.dispatcher.alive, event{what, h})
}

var errInitPanicked = errors.New("its init panicked")

// build runs the service's init function.
func (h *handler) build() error {
	s := h.dispatcher.service
	h.initBegan = time.Since(s.epoch)
	err := errInitPanicked
	defer func() {
		if err != nil {
			h.initFailure = flatten(err, Internal, NotRun)
		}
	}()
	routes, err := s.init(&Instance{h.c.Scope, h})
	switch {
	case err != nil:
	case routes == nil && h.gate != nil: // it refuses every job
		h.routes = make(Routes, s.methods)
	default:
		h.routes, err = s.match(routes)
	}
	return err
}

// run is the handler's loop. It is called again after each hibernation.
func (h *handler) run(ctx context.Context) error {
	if h.routes == nil {
		if err := h.build(); err != nil {
			return err
		}
	}
	if h.actorTurn == nil {
		h.actorTurn = context.WithoutCancel(ctx)
		h.reportPending(h.pending())
		h.tell(handlerUp)
	}
	for o, ok := h.c.Next(); ok; o, ok = h.c.Next() {
		switch {
		case o.to != h:
		case o.kind == hibernate:
			h.c.Hibernate(true)
		case o.kind == retire:
			h.reportPending(h.pending())
			if h.reported == nothingPending {
				return nil
			}
			h.tell(retireDeclined)
		default:
			h.c.Hibernate(false)
			h.runBatch(h.batch)
			if h.ending {
				return nil // handlerDown ends the batch
			}
			h.tell(batchDone)
		}
	}
	return nil
}

func (h *handler) pending() pendingWork {
	switch all, forJobs := h.c.Pending(); {
	case forJobs > 0:
		return jobsPending
	case all > 0:
		return ownPending
	}
	return nothingPending
}

func (h *handler) reportPending(work pendingWork) {
	if work != h.reported {
		h.reported = work
		h.tell(work)
	}
}

// runTask runs a timer, a task's result or a notice.
func (h *handler) runTask(ctx context.Context, run func(context.Context) error) error {
	t := &taskTurn{ctx, h, make(chan struct{})}
	defer close(t.returned)
	switch err := run(t); {
	case err != nil:
		return err
	case h.ending:
		return actor.Done
	}
	// What a repeating timer starts goes unreported, or its end would restart the idle time.
	h.reportPending(min(h.reported, h.pending()))
	return nil
}

func (h *handler) runBatch(b *batch) {
	epoch := h.dispatcher.service.epoch
	now := time.Since(epoch)
	for h.mayContinue() {
		j, r, began := b.jobs[b.started], &b.results[b.started], now
		b.started++
		h.tookJob, r.waited = true, now-j.admitted
		h.runJob(j, r, now)
		if len(b.series) > 0 {
			h.runSeries(b, j, r)
		}
		if h.outdated { // the job is for the next life
			b.started--
			*r = result{}
			return
		}
		now = time.Since(epoch)
		r.took = now - began
		if b.started == len(b.jobs) || h.ending {
			break
		}
		if claimed := b.claim(); !claimed {
			break
		}
	}
	h.reportPending(h.pending())
}

func (h *handler) mayContinue() bool {
	return !h.ending && h.life.Err() == nil && h.dispatcher.alive.Err() == nil
}

func (h *handler) runJob(j *job, r *result, now time.Duration) {
	if j.abandoned(now) {
		r.err = contextError(j.life.Context(), NotRun)
	} else if h.gate == nil { // a gate first decides where the job runs
		r.err = j.reserve(r)
	}
	switch {
	case r.err != nil:
	case j.route().mode == streaming:
		h.detach(j, r)
	case h.gate != nil:
		h.serveGated(j, r)
	default:
		j.invoke((*jobContext)(j), r)
	}
}

// detach runs a stream's function as an actor of its own.
func (h *handler) detach(j *job, r *result) {
	s := h.dispatcher.service
	spec := actor.Spec{Name: "stream#", Mailbox: 1, Restart: actor.Temporary, StopTimeout: s.spec.StopTimeout}
	_, err := actor.Loop(h.dispatcher.c, spec, func(*actor.Context[order]) (func(context.Context) error, error) {
		return func(context.Context) error {
			end := new(result)
			defer j.answerLater(end, nil)
			j.invoke((*jobContext)(j), end)
			return nil
		}, nil
	})
	if err != nil {
		r.err = s.unavailable(NotRun)
	}
}
