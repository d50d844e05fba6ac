package dispatch

import (
	"context"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/internal/loop"
	"github.com/stagecoach/stagecoach/internal/transport"
)

// sweepEvery is how often the jobs that take long are looked at.
const sweepEvery = 100 * time.Millisecond

// dispatcher is one life of the actor that sees each of a service's jobs from
// admission to completion. It runs no user code, and waits only for actors that
// never wait for it, so anyone may wait for its mailbox.
type dispatcher struct {
	// Fixed; any goroutine may read them.
	service *Service
	c       *actor.Context[event]
	alive   context.Context // ends when this life takes no more events

	// Only the dispatcher touches the rest. A job passes through the first four in order.
	admission   admission
	backlog     backlog
	batches     batches
	completions completions
	replySizes  replySizes
	handlers    handlerSet
	scheduler   scheduler
	shutdown    shutdown

	now     time.Duration // since the service's epoch, as of the burst in hand
	sweeper *loop.Alarm
	yielded bool // in this burst
}

// startDispatcher is the init of the dispatcher's actor.
func startDispatcher(s *Service, c *actor.Context[event]) (func(context.Context) error, error) {
	if err := s.checkStuck(); err != nil {
		return nil, err
	}
	alive, die := context.WithCancel(context.Background())
	c.Defer(die)
	d := &dispatcher{service: s, c: c, alive: alive}
	d.Begin(time.Now())
	d.sweeper = d.newAlarm(d.sweep)
	d.admission.dispatcher = d
	d.backlog.dispatcher = d
	d.handlers.init(d)
	d.scheduler = s.newScheduler(d)
	if err := d.scheduler.start(); err != nil {
		return nil, err
	}
	d.batches.init(d) // a service actor's methods are known only now
	d.completions.init(d)
	d.replySizes.init(d)
	d.shutdown.init(d)
	s.permits.refill()

	return func(ctx context.Context) error {
		defer d.shutdown.stop(ctx)
		defer die()
		if err := loop.Turn(d, d.takeCarryOver)(ctx); err != nil {
			return err
		}
		return loop.Run(c, d)
	}, nil
}

func (d *dispatcher) newAlarm(f func()) *loop.Alarm { return loop.NewAlarm(d.c.Scope, d, f) }

// Begin implements loop.Actor.
func (d *dispatcher) Begin(now time.Time) { d.now = now.Sub(d.service.epoch) }

// Handle implements loop.Actor.
func (d *dispatcher) Handle(e event) {
	if e.from != nil && e.from.dispatcher != d { // from before a restart
		return
	}
	switch m := e.is.(type) {
	case *localSend:
		d.service.permits.out[m.lane]--
		if joined := d.batches.extendSeries(m); !joined {
			d.admission.admit(m.job())
		}
	case *job:
		d.admission.admit(m)
	case transport.Requests:
		d.admitRequests(m)
	case report:
		d.handlers.onReport(e.from, m)
	case pendingWork:
		d.handlers.onPending(e.from, m)
	case *laterAnswer:
		d.completions.complete(m.job, m.result)
	case *abandonment:
		d.completions.abandon(m)
	case *roomRequest:
		d.admission.decide(m)
	case statsRequest:
		m.reply.Send(d.snapshot())
	case shutdownCheck:
		d.shutdown.confirm()
	}
}

func (d *dispatcher) admitRequests(requests transport.Requests) {
	for r := requests.Pop(); r != nil; r = requests.Pop() {
		if r.Notice == 0 {
			j := jobFor(r)
			d.service.gating.countSend(j, 1)
			d.admission.admit(j)
		} else {
			d.backlog.setWritable(r.Session, r.Notice == transport.Writable)
		}
	}
}

// Expecting implements loop.Actor. Once in a burst, it waits for other handlers
// that may be about to finish too, so that their replies go out together.
func (d *dispatcher) Expecting() bool {
	if d.yielded || len(d.batches.busy) == 0 || d.completions.replies.empty() {
		return false
	}
	d.yielded = true
	return true
}

// Flush implements loop.Actor. It passes on what has completed, and starts what can.
func (d *dispatcher) Flush() error {
	d.yielded = false
	d.completions.flush()
	for q := range d.backlog.takeChanged {
		d.batches.assign(q)
		d.scheduler.adjust(q)
	}
	d.completions.flush()
	if len(d.backlog.waiting) > 0 || len(d.batches.busy) > 0 {
		d.sweeper.Set(sweepEvery)
	}
	if d.shutdown.phase != serving {
		return d.shutdown.advance()
	}
	d.admission.issuePermits()
	d.completions.replies.yieldToCallers()
	return nil
}

func (d *dispatcher) sweep() {
	d.admission.sweep()
	d.batches.watchDeadlines()
}
