package dispatch

import (
	"context"
	"runtime"
	"time"

	"github.com/rs/zerolog"

	"github.com/stagecoach/stagecoach/actor"
)

// event is a message to a dispatcher.
type event struct {
	kind    eventKind
	jobs    Jobs
	job     *Job
	worker  *worker
	count   int
	result  *result
	err     error
	outcome chan<- Outcome
	stats   actor.Reply[Stats]
}

type eventKind uint8

const (
	submit     eventKind = iota // jobs
	up                          // worker
	finished                    // worker, count
	down                        // worker, err
	answered                    // job, result
	abandoned                   // job, and outcome if its caller waits to hear
	inspect                     // stats
	bequeathed                  // worker, which names the life that left jobs behind
)

// Undelivered implements actor.Parcel.
func (e event) Undelivered() (letters []any) {
	if e.outcome != nil {
		e.outcome <- Unknown
	}
	if e.kind == bequeathed {
		e.jobs = e.worker.of.service.takeBequest()
	}
	var out courier
	for j := e.jobs.Pop(); j != nil; j = e.jobs.Pop() {
		if j.stage == kept { // a watch, and this is the end that it waits for
			out.add(j, new(result))
			continue
		}
		if j.oneWay() {
			letters = append(letters, j.letter())
		}
		out.add(j, &result{err: j.endpoint.service.unavailable(NotRun)})
	}
	out.flush()
	return letters
}

// dispatcher is the actor that owns a service's queues and sees each job from
// admission to completion. It runs no user code, and waits only for actors that
// never wait for it, so anyone may wait for its mailbox.
type dispatcher struct {
	// Fixed; handlers read them.
	service *Service
	c       *actor.Context[event]
	epoch   time.Time
	alive   context.Context // ends when this life takes no more events
	expire  context.CancelFunc

	// Only the dispatcher touches the rest.
	now      time.Duration // since epoch, as of the event in hand
	log      zerolog.Logger
	staff    staff
	calls    [lanes]int    // waiting, sends aside
	fullest  [lanes]*queue // where to make room in a full lane
	kept     map[*Job]func() bool
	costs    []time.Duration // of each endpoint's recent calls
	leashes  map[*worker]*leash
	memo     memo
	out      courier
	stats    Stats
	alarms   struct{ sweep, release, recall, retire, forget, drain bool }
	draining bool
	graceEnd time.Duration // for kept replies, once nothing else is left
	stopping bool
	pausing  bool // it stops only to restart
}

func newDispatcher(s *Service, c *actor.Context[event]) *dispatcher {
	return &dispatcher{
		service: s, c: c, epoch: time.Now(),
		log:     c.Log().Sample(&zerolog.BurstSampler{Burst: 10, Period: time.Second}),
		kept:    make(map[*Job]func() bool),
		leashes: make(map[*worker]*leash),
		memo:    memo{limit: s.spec.RetryCache},
	}
}

func (d *dispatcher) start() (func(context.Context) error, error) {
	if err := d.service.checkStuck(); err != nil {
		return nil, err
	}
	d.alive, d.expire = context.WithCancel(context.Background())
	if err := d.openStations(); err != nil {
		return nil, err
	}
	for _, e := range d.service.table.endpoints {
		d.stats.Methods = append(d.stats.Methods, MethodStats{Method: e.sig})
		d.costs = append(d.costs, batchWork)
	}
	d.c.OnShutdown(d.turn(d.beginDrain))
	d.c.Defer(d.settleAll)
	return d.run, nil
}

func (d *dispatcher) run(ctx context.Context) error {
	defer d.refuseAll(ctx)
	d.handle(&event{kind: submit, jobs: d.service.takeBequest()})
	if err := d.flush(); err != nil {
		return err
	}
	for e, ok := d.c.Next(); ok; e, ok = d.c.Next() {
		for burst, yielded := 0, false; ok; burst++ {
			d.now = time.Since(d.epoch)
			if d.handle(&e); burst == 64 {
				break
			}
			if e, ok = d.c.TryNext(); !ok && !yielded && d.expecting() {
				yielded = true
				runtime.Gosched()
				e, ok = d.c.TryNext()
			}
		}
		if err := d.flush(); err != nil {
			return err
		}
	}
	return nil
}

// tell is for this life's handlers, which must be able to end while nobody reads
// the mailbox. settleAll makes up for what they could not say.
func (d *dispatcher) tell(e event) { _ = d.service.ref.Send(d.alive, e) }

// expecting reports that other handlers may be about to finish too. Go runs the
// goroutine woken last first, so without a yield each would be a burst of its own.
func (d *dispatcher) expecting() bool { return d.stats.Busy > 0 && !d.out.jobs.Empty() }

// turn makes f a timer's function.
func (d *dispatcher) turn(f func()) func(context.Context) error {
	return func(context.Context) error {
		d.now = time.Since(d.epoch)
		f()
		return d.flush()
	}
}

// alarm runs f after a while, unless it is already set to.
func (d *dispatcher) alarm(set *bool, after time.Duration, f func(*dispatcher)) {
	if !*set {
		*set = true
		d.c.After(after, d.turn(func() {
			*set = false
			f(d)
		}))
	}
}

func (d *dispatcher) handle(e *event) {
	if e.worker != nil && e.worker.of != d { // from before a restart
		return
	}
	switch e.kind {
	case submit:
		for j := e.jobs.Pop(); j != nil; j = e.jobs.Pop() {
			d.admit(j)
		}
	case up:
		d.workerUp(e.worker)
	case finished:
		d.workerFinished(e.worker, e.count)
	case down:
		d.workerDown(e.worker, e.err)
	case answered:
		d.complete(e.job, e.result)
	case abandoned:
		d.abandon(e.job, e.outcome)
	case inspect:
		e.stats.Send(d.snapshot())
	}
}

// flush ends a burst of events: it passes on what completed and starts what can.
func (d *dispatcher) flush() error {
	d.out.flush()
	d.serve()
	d.out.flush()
	if d.staff.waiting > 0 {
		d.alarm(&d.alarms.sweep, sweepEvery, (*dispatcher).sweep)
	}
	if d.draining {
		return d.checkDrain()
	}
	return nil
}

// courier takes completed jobs back, those of one connection together.
type courier struct {
	to   Link
	jobs Jobs
}

func (c *courier) add(j *Job, r *result) {
	if j.local != nil {
		j.local.deliver(r.value, r.err)
		return
	}
	if j.err = r.err; r.err == nil {
		j.reply = r.body
	}
	if j.origin.link != c.to {
		c.flush()
		c.to = j.origin.link
	}
	c.jobs.Push(j)
}

func (c *courier) flush() {
	if !c.jobs.Empty() {
		c.to.Complete(c.jobs)
		*c = courier{}
	}
}
