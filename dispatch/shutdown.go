package dispatch

import (
	"context"
	"maps"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/internal/chans"
	"github.com/stagecoach/stagecoach/internal/loop"
)

// Once nothing else is left, a Shutdown waits a while for kept replies, streams and the
// tasks that jobs led to. It cannot wait for good, since they may need a call that cannot come.
const (
	keptGrace   = time.Second
	movingGrace = 10 * time.Second // for a task, or a stream that keeps moving
	stillAfter  = 2 * time.Second  // without an item or credit, a stream is not moving
)

// phase is how far the end of a dispatcher's life has come. It only advances.
type phase uint8

const (
	serving    phase = iota
	delivering       // a gated service takes calls, since its accepted sends travel as calls
	draining         // only the service's own handlers may add work
	drained          // all work is done
	stopping         // the loop has returned, and the handlers are ending
)

// shutdown is the end of a dispatcher's life.
type shutdown struct {
	dispatcher *dispatcher
	phase      phase
	restarting bool // it stops only to restart

	awaitsGate bool // a task waits for the sends that the gate has queued
	checking   bool // a shutdownCheck is in the mailbox
	graceBegun bool
	graceStart time.Duration
	graceEnd   time.Duration
	graceAlarm *loop.Alarm
}

func (sd *shutdown) init(d *dispatcher) {
	sd.dispatcher = d
	sd.graceAlarm = d.newAlarm(func() {}) // advance follows it
	d.c.OnShutdown(loop.Turn(d, sd.begin))
	d.c.Defer(sd.settle)
}

func (sd *shutdown) begin() {
	g := sd.dispatcher.service.gating
	if g == nil {
		sd.drain()
		return
	}
	sd.phase = max(sd.phase, delivering)
	if !chans.IsClosed(g.closing) {
		close(g.closing)
	}
}

// awaitSends begins the drain once a gated service has no send left. Those from
// servers come first, since their handlers may give the gate more.
func (sd *shutdown) awaitSends() {
	d, g := sd.dispatcher, sd.dispatcher.service.gating
	if g.sends > 0 || sd.awaitsGate {
		return
	}
	sd.awaitsGate = true
	then := loop.Turn(d, func() {
		sd.awaitsGate = false
		if g.sends == 0 {
			sd.drain()
		}
	})
	actor.Go(d.c.Scope, func(ctx context.Context) (struct{}, error) {
		g.drainSends(ctx)
		return struct{}{}, nil
	}, func(ctx context.Context, _ struct{}, _ error) error { return then(ctx) })
}

func (sd *shutdown) drain() {
	sd.phase = max(sd.phase, draining)
	if signal := sd.dispatcher.service.draining; !chans.IsClosed(signal) {
		close(signal)
	}
}

// advance follows each burst of a Shutdown, and returns actor.Done once the service may end.
func (sd *shutdown) advance() error {
	s := sd.dispatcher.service
	if sd.phase == delivering {
		sd.awaitSends()
		return nil
	}
	if sd.phase == drained {
		return actor.Done
	}
	s.permits.withdraw()
	if !sd.checking && sd.finished() {
		sd.checking = s.ref.TrySend(event{is: shutdownCheck{}}) == nil // else another burst follows
	}
	return nil
}

// confirm takes the shutdownCheck, behind any sends that connections had submitted.
func (sd *shutdown) confirm() {
	sd.checking = false
	if sd.phase == draining && sd.finished() {
		sd.phase = drained
	}
}

func (sd *shutdown) finished() bool {
	d := sd.dispatcher
	if d.backlog.jobs > 0 || len(d.batches.busy) > 0 || d.service.permits.anyIssued() {
		return false
	}
	if len(d.handlers.working) > 0 {
		return sd.graceOver()
	}
	for j := range d.completions.kept {
		if !j.endpoint.Builtin() {
			return sd.graceOver()
		}
	}
	return true
}

// graceOver looks at the tasks and streams when the grace begins, and each time that it would end.
func (sd *shutdown) graceOver() bool {
	now := sd.dispatcher.now
	switch {
	case !sd.graceBegun:
		sd.graceBegun, sd.graceStart, sd.graceEnd = true, now, now+keptGrace
		sd.extendGrace()
	case now >= sd.graceEnd:
		sd.extendGrace()
	}
	if now < sd.graceEnd {
		sd.graceAlarm.Set(sd.graceEnd - now)
	}
	return now >= sd.graceEnd
}

func (sd *shutdown) extendGrace() {
	d := sd.dispatcher
	moving, working := false, maps.Clone(d.handlers.working)
	for j := range d.completions.kept {
		end := j.stream()
		if end == nil {
			continue
		}
		delete(working, j.handler) // its tasks may only be waiting for this stream
		if end.Moved() {
			moving = true
		}
	}
	if moving || len(working) > 0 {
		sd.graceEnd = min(d.now+stillAfter, sd.graceStart+movingGrace)
	}
}

// stop runs as the loop returns. It fails what has not started, and cancels what has.
func (sd *shutdown) stop(ctx context.Context) {
	d := sd.dispatcher
	sd.phase, sd.restarting = stopping, ctx.Err() != nil && d.service.takesEvents()
	sd.refuseWaiting()
	for _, h := range d.batches.busy {
		for _, j := range h.batch.unsettled() {
			j.cancel()
		}
	}
	for j := range d.completions.kept {
		if j.stream() != nil && !j.endpoint.Builtin() && !d.service.stateful { // its function runs until its context ends
			d.completions.complete(j, &result{err: d.service.unavailable(Unknown)})
			j.cancel()
		}
	}
	d.completions.flush()
}

// explain gives a job that stop has cancelled the true reason.
func (sd *shutdown) explain(err *Error) *Error {
	switch {
	case sd.phase != stopping || err == nil || err.Code != Canceled:
		return err
	case err.Outcome == NotRun:
		return sd.dispatcher.service.unavailable(NotRun)
	}
	return sd.dispatcher.service.unavailable(Unknown)
}

// refuseWaiting leaves only the sends, and those only for a restart.
func (sd *shutdown) refuseWaiting() {
	d := sd.dispatcher
	err := d.service.unavailable(NotRun)
	for _, j := range d.backlog.removeAll(func(j *job) bool { return !sd.restarting || !j.oneWay() }) {
		d.completions.refuse(j, err)
	}
}

// settle runs when the handlers have ended or been abandoned, and completes every
// job that is left. Watches go last, so a watcher hears after the rest.
func (sd *shutdown) settle() {
	d := sd.dispatcher
	unknown := &result{err: d.service.unavailable(Unknown)}
	for h := range d.handlers.all {
		stuck := !chans.IsClosed(h.ended)
		if stuck && d.service.stateful {
			d.service.stuck = append(d.service.stuck, h)
		}
		switch {
		case h.state != busy:
		case stuck: // of its batch, only the job in hand is in doubt
			d.batches.recall(h)
			d.completions.complete(h.batch.unsettled()[0], unknown)
		default:
			d.batches.end(h)
		}
	}
	sd.refuseWaiting()
	for j := range d.completions.kept {
		if !j.endpoint.Builtin() {
			d.completions.complete(j, unknown)
		}
	}
	if sd.restarting {
		d.leaveCarryOver()
	}
	for j := range d.completions.kept {
		d.completions.complete(j, new(result))
	}
	d.completions.flush()
}
