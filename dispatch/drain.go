package dispatch

import (
	"context"
	"time"

	"github.com/stagecoach/stagecoach/actor"
)

// This file holds the end of a dispatcher's life.

const (
	// keptGrace is how long a drain waits for kept replies and streams once
	// nothing else is left. They may be waiting for a call that cannot come.
	keptGrace = time.Second
	drainPoll = 10 * time.Millisecond
)

func (d *dispatcher) beginDrain() {
	d.draining = true
	if !isClosed(d.service.draining) {
		close(d.service.draining)
	}
}

// checkDrain returns actor.Done once the service may end.
func (d *dispatcher) checkDrain() error {
	d.alarm(&d.alarms.drain, drainPoll, func(*dispatcher) {})
	busy := d.staff.waiting > 0 || d.stats.Busy > 0 || d.c.Self().Len() > 0
	for _, room := range d.service.room {
		busy = busy || len(room) > 0
	}
	switch {
	case busy:
		return nil
	case d.graceEnd == 0:
		d.graceEnd = d.now + keptGrace
	}
	for j := range d.kept {
		if !j.endpoint.Builtin() && d.now < d.graceEnd {
			return nil
		}
	}
	return actor.Done
}

// refuseAll runs as the loop ends. It fails what has not started, and cancels
// what has.
func (d *dispatcher) refuseAll(ctx context.Context) {
	d.expire()
	d.stopping, d.pausing = true, ctx.Err() != nil && d.service.takesEvents()
	d.refuseWaiting()
	for w := range d.staff.workers {
		for _, j := range w.batch[w.settled:] {
			j.Cancel()
		}
	}
	for j := range d.kept {
		if j.pipe != nil && !j.endpoint.Builtin() && d.service.style == pooled {
			d.complete(j, &result{err: d.service.unavailable(Unknown)})
			j.Cancel()
		}
	}
	d.out.flush()
}

func (d *dispatcher) refuseWaiting() {
	err := d.service.unavailable(NotRun)
	d.evacuate(d.staff.all, func(j *Job) bool { return !d.pausing || !j.oneWay() }, func(*Job) *Error { return err })
}

// settleAll runs when the handlers have ended or been abandoned, and completes
// every job that is left. Watches go last, so a watcher hears after the rest.
func (d *dispatcher) settleAll() {
	unknown := &result{err: d.service.unavailable(Unknown)}
	for w := range d.staff.workers {
		select {
		case last := <-w.last:
			w.last <- last // it still marks the handler as ended
			d.endBatch(w, w.started(last))
		default: // it is stuck, and still holds its batch
			d.forsake(w, unknown)
		}
	}
	d.noteStuck()
	d.refuseWaiting()
	for j := range d.kept {
		if !j.endpoint.Builtin() {
			d.complete(j, unknown)
		}
	}
	if d.pausing {
		d.bequeath()
	}
	for j := range d.kept {
		d.complete(j, new(result))
	}
	d.out.flush()
}

// forsake completes the batch of a stuck handler. Nobody can tell which of its
// sends ran, so they are logged and are not dead letters.
func (d *dispatcher) forsake(w *worker, unknown *result) {
	sends := 0
	for _, j := range w.batch[w.settled:] {
		if d.complete(j, unknown); j.oneWay() {
			sends++
		}
	}
	if sends > 0 {
		d.c.Log().Warn().Int("count", sends).Msg("a stuck handler holds one-way calls that may not have run")
	}
}
