package dispatch

import (
	"runtime"
	"time"
)

// pool schedules stateless handlers. Each lane has its own, so that a flood in one
// holds up no other.
type pool struct {
	dispatcher *dispatcher
	queues     [lanes]workQueue
	crowded    time.Duration // until then, there are more handlers than processors can serve
}

func (p *pool) start() error                           { return nil }
func (p *pool) queueFor(j *job) (*workQueue, *Error)   { return &p.queues[j.lane], nil }
func (p *pool) onlyHandlerOf(*job, *handler) bool      { return false }
func (p *pool) idleTooLong(h *handler)                 { p.dispatcher.handlers.retire(h) }
func (p *pool) handlerDown(h *handler, _ handlerState) { h.queue.handlers-- }

func (p *pool) spare(q *workQueue) int {
	n := len(q.idle) + p.dispatcher.service.spec.Handlers - q.handlers
	if q.starting {
		n++
	}
	return n
}

// adjust adds one handler at a time, so that quick ones keep a pool small.
func (p *pool) adjust(q *workQueue) {
	d := p.dispatcher
	if q.jobs == 0 || q.starting || q.handlers >= d.service.spec.Handlers || d.now < p.crowded {
		return
	}
	for lane := range Lane(lanes) {
		if d.backlog.peek(q, lane) != nil {
			d.handlers.start(q, "handler#")
		}
	}
}

// batchDone lets a handler go if it waited far longer for a processor than it ran.
// More handlers would then only move the queue into Go's scheduler, where it is
// neither fair nor shed.
func (p *pool) batchDone(h *handler) {
	d, b := p.dispatcher, h.batch
	var took time.Duration
	for _, r := range b.results[b.settled:b.started] {
		took += r.took
	}
	waited := d.now - b.since - took
	crowded := b.settled == 0 && waited > max(5*time.Millisecond, 4*took)
	d.handlers.endBatch(h)
	if crowded && h.queue.handlers-d.handlers.retiring > 4*runtime.GOMAXPROCS(0) {
		pause := min(2*waited, sweepEvery)
		p.crowded = d.now + pause
		d.handlers.retire(h)
		d.newAlarm(func() { d.backlog.markChanged(h.queue) }).Set(pause)
	}
}
