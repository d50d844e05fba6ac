package server

import (
	"context"

	"github.com/stagecoach/stagecoach/conn/internal/socket"
	"github.com/stagecoach/stagecoach/dispatch"
)

// outbox holds jobs on their way to one service. A connection never waits for a
// dispatcher, which may be waiting for it.
type outbox struct {
	service *dispatch.Service
	jobs    dispatch.Jobs
	busy    bool          // earlier jobs are being handed over, off the turn
	earlier dispatch.Jobs // those jobs; the task's until it has ended
}

// outboxes is a connection's outbox for each service that it has called.
type outboxes struct {
	all    map[*dispatch.Service]*outbox
	last   *outbox   // spares a look-up
	filled []*outbox // those with jobs that can go now
	busy   int       // how many are handing over
}

func (b *outboxes) push(s *dispatch.Service, j *dispatch.Job) {
	if b.last == nil || b.last.service != s {
		if b.all == nil {
			b.all = make(map[*dispatch.Service]*outbox)
		}
		if b.all[s] == nil {
			b.all[s] = &outbox{service: s}
		}
		b.last = b.all[s]
	}
	if b.last.jobs.Empty() && !b.last.busy {
		b.filled = append(b.filled, b.last)
	}
	b.last.jobs.Push(j)
}

// submit gives each service its jobs.
func (b *outboxes) submit(loop *socket.Loop) {
	for _, o := range b.filled {
		jobs := o.jobs
		o.jobs = dispatch.Jobs{}
		if taken := o.service.TrySubmit(jobs); !taken {
			b.handOver(loop, o, jobs)
		}
	}
	b.filled = b.filled[:0]
}

// empty reports that the services have every job. Until then, the client must not go
// on to another connection, whose requests could overtake these.
func (b *outboxes) empty() bool { return b.busy == 0 && len(b.filled) == 0 }

func (b *outboxes) handOver(loop *socket.Loop, o *outbox, jobs dispatch.Jobs) {
	o.busy, o.earlier = true, jobs
	b.busy++
	loop.Go(func(context.Context) { o.deliver(&o.earlier) }, func() {
		o.busy = false
		b.busy--
		if !o.jobs.Empty() {
			b.filled = append(b.filled, o)
		}
	})
}

// deliverAll is for a connection that has ended, with all its tasks.
func (b *outboxes) deliverAll() {
	for _, o := range b.all {
		o.deliver(&o.earlier) // an actor that has been told to stop starts no task
		o.deliver(&o.jobs)
	}
}

// deliver waits for the service to take jobs.
func (o *outbox) deliver(jobs *dispatch.Jobs) {
	if !jobs.Empty() {
		o.service.Submit(*jobs)
		*jobs = dispatch.Jobs{}
	}
}
