package dispatch

import (
	"container/list"
	"time"

	"github.com/stagecoach/stagecoach/internal/loop"
)

// hibernateAfter is how long a handler keeps its goroutine without work.
const hibernateAfter = 2 * time.Second

// idleHandlers times the handlers that have no work. First they hibernate, and after
// Spec.Idle they retire. A handler that gets work keeps its place until it is looked
// at, so that a busy one costs no allocation.
type idleHandlers struct {
	dispatcher    *dispatcher
	awake, asleep idleList
}

// idleList holds handlers in the order in which they fell idle.
type idleList struct {
	handlers list.List
	limit    time.Duration // of idleness, in this list
	alarm    *loop.Alarm
}

func (ih *idleHandlers) init(d *dispatcher) {
	ih.dispatcher = d
	ih.awake.limit = min(hibernateAfter, d.service.spec.Idle)
	ih.awake.alarm = d.newAlarm(func() { ih.expire(&ih.awake, ih.hibernate) })
	ih.asleep.limit = d.service.spec.Idle
	ih.asleep.alarm = d.newAlarm(func() { ih.expire(&ih.asleep, ih.retire) })
}

// restart counts h's idle time from now, if it is idle.
func (ih *idleHandlers) restart(h *handler) {
	if h.state != idle {
		return
	}
	ih.dispatcher.backlog.markChanged(h.queue)
	h.idleSince = ih.dispatcher.now
	if h.idleEntry != nil && !h.asleep {
		ih.awake.handlers.MoveToBack(h.idleEntry)
		return
	}
	ih.forget(h)
	h.idleEntry = ih.awake.handlers.PushBack(h)
	ih.awake.alarm.Set(ih.awake.limit)
}

func (ih *idleHandlers) forget(h *handler) {
	switch {
	case h.idleEntry == nil:
	case h.asleep:
		ih.asleep.handlers.Remove(h.idleEntry)
	default:
		ih.awake.handlers.Remove(h.idleEntry)
	}
	h.idleEntry, h.asleep = nil, false
}

// expire takes the handlers that have been in l for long enough, and gives then those that are still idle.
func (ih *idleHandlers) expire(l *idleList, then func(*handler)) {
	for e := l.handlers.Front(); e != nil; e = l.handlers.Front() {
		h := e.Value.(*handler)
		if left := l.limit - (ih.dispatcher.now - h.idleSince); left > 0 {
			l.alarm.Set(max(left, l.limit/256)) // many that are due at almost the same time go together
			return
		}
		ih.forget(h)
		if h.state == idle {
			then(h)
		}
	}
}

func (ih *idleHandlers) hibernate(h *handler) {
	h.batch = nil
	if h.queue.handlers == 1 {
		h.queue.shrink()
	}
	ih.dispatcher.handlers.order(h, hibernate)
	h.idleEntry, h.asleep = ih.asleep.handlers.PushBack(h), true
	ih.asleep.alarm.Set(ih.asleep.limit - (ih.dispatcher.now - h.idleSince))
}

func (ih *idleHandlers) retire(h *handler) {
	if h.mayRetire() {
		ih.dispatcher.scheduler.idleTooLong(h)
	}
}

// longest returns the longest idle handler that may retire and has no job waiting, or nil.
func (ih *idleHandlers) longest() *handler {
	for _, l := range []*idleList{&ih.asleep, &ih.awake} {
		for e := l.handlers.Front(); e != nil; {
			h := e.Value.(*handler)
			e = e.Next()
			switch {
			case h.mayRetire() && h.queue.jobs == 0:
				return h
			case h.state != idle || h.asleep && !h.mayRetire(): // restart brings it back
				ih.forget(h)
			}
		}
	}
	return nil
}
