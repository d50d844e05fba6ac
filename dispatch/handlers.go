package dispatch

import (
	"context"
	"errors"
	"slices"

	"github.com/stagecoach/stagecoach/actor"
)

// handlerState is where a handler stands, as far as its dispatcher has heard.
type handlerState uint8

const (
	starting handlerState = iota
	idle
	busy
	retiring // it has been asked to stop
	down
)

// handlerSet is a dispatcher's handlers, from their start to the end of their clean-up.
type handlerSet struct {
	dispatcher *dispatcher
	all        map[*handler]struct{}
	up         int                   // how many of those are past their init
	working    map[*handler]struct{} // those with jobsPending
	retiring   int
	restarts   int
	idle       idleHandlers
}

func (hs *handlerSet) init(d *dispatcher) {
	hs.dispatcher = d
	hs.all = make(map[*handler]struct{})
	hs.working = make(map[*handler]struct{})
	hs.idle.init(d)
}

// start starts a handler for q, whose init holds up nobody. It is not restarted: its
// scheduler starts another when there is work. start fails only if the service is stopping.
func (hs *handlerSet) start(q *workQueue, name string) {
	var h *handler
	spec := hs.spec(name, actor.Temporary)
	_, err := actor.Loop(hs.dispatcher.c, spec, func(c *actor.Context[order]) (func(context.Context) error, error) {
		h = newHandler(hs.dispatcher, q, c)
		return h.run, nil
	})
	if err == nil {
		hs.all[h] = struct{}{}
		q.handlers++
		q.starting = true
	}
}

func (hs *handlerSet) spec(name string, restart actor.Restart) actor.Spec {
	return actor.Spec{Name: name, Mailbox: 2, Restart: restart, StopTimeout: hs.dispatcher.service.spec.StopTimeout}
}

func (hs *handlerSet) onReport(h *handler, r report) {
	switch r {
	case handlerUp:
		hs.all[h] = struct{}{}
		hs.up++
		h.queue.starting = false
		hs.setIdle(h)
	case batchDone:
		h.overdue = false
		hs.dispatcher.batches.end(h)
		hs.setIdle(h)
	case retireDeclined:
		hs.retiring--
		h.overdue = true
		hs.setIdle(h)
	case handlerDown:
		hs.remove(h)
	}
}

func (hs *handlerSet) onPending(h *handler, work pendingWork) {
	h.pinned = work != nothingPending
	if work == jobsPending {
		hs.working[h] = struct{}{}
	} else {
		delete(hs.working, h)
	}
	if h.overdue && h.mayRetire() {
		hs.retire(h)
	} else {
		hs.idle.restart(h)
	}
}

func (hs *handlerSet) setIdle(h *handler) {
	h.state = idle
	h.queue.idle = append(h.queue.idle, h)
	hs.idle.restart(h)
}

// setBusy returns the handler of q that fell idle last, so that the others can retire.
func (hs *handlerSet) setBusy(q *workQueue) *handler {
	h := q.idle[len(q.idle)-1]
	q.takeIdle(h)
	h.state = busy
	return h
}

// retire asks an idle handler to stop.
func (hs *handlerSet) retire(h *handler) {
	h.queue.takeIdle(h)
	hs.idle.forget(h)
	h.state = retiring
	hs.retiring++
	hs.order(h, retire)
}

// mayRetire reports whether the handler has no work, owes no answer and waits for no timer or task.
func (h *handler) mayRetire() bool { return h.state == idle && h.kept == nil && !h.pinned }

func (q *workQueue) takeIdle(h *handler) {
	switch last := len(q.idle) - 1; h {
	case q.idle[last]: // to be given work
		q.idle[last], q.idle = nil, q.idle[:last]
	case q.idle[0]: // to retire
		q.idle[0], q.idle = nil, q.idle[1:]
	default:
		q.idle = slices.DeleteFunc(q.idle, func(other *handler) bool { return other == h })
	}
}

// order never waits: a handler's timers may have filled its mailbox, while it
// waits for the dispatcher. If the handler has ended, handlerDown follows.
func (hs *handlerSet) order(h *handler, what orderKind) {
	err := h.c.Self().TrySend(order{h, what})
	if errors.Is(err, actor.ErrFull) && what != hibernate {
		hs.orderLater(order{h, what})
	}
}

func (hs *handlerSet) orderLater(o order) {
	actor.Go(hs.dispatcher.c.Scope,
		func(ctx context.Context) (struct{}, error) { return struct{}{}, o.to.c.Self().Send(ctx, o) },
		func(context.Context, struct{}, error) error { return nil })
}

// remove follows the end of a handler's life.
func (hs *handlerSet) remove(h *handler) {
	d, was := hs.dispatcher, h.state
	h.state = down
	delete(hs.working, h)
	delete(hs.all, h)
	if len(hs.all) == 0 { // a map never shrinks
		hs.all = make(map[*handler]struct{})
	}
	hs.idle.forget(h)
	switch was {
	case starting:
		h.queue.starting = false
	case idle:
		h.queue.takeIdle(h)
	case busy:
		d.batches.end(h)
	case retiring:
		hs.retiring--
	}
	if was != starting {
		hs.up--
	}
	gated := h.gate != nil
	if planned := was == retiring || h.outdated || gated && h.ending; !planned {
		hs.restarts++
	}
	if !gated { // a gate answers them, after what it holds
		for j := range h.kept {
			err := Errorf(Unavailable, Unknown, "the actor of %s ended before it had answered %v", d.service.Path(), j.endpoint.sig)
			d.completions.complete(j, &result{err: err})
		}
	}
	d.backlog.markChanged(h.queue)
	d.scheduler.handlerDown(h, was)
}
