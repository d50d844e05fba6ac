package conn

import (
	"context"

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

func (n *connection) submit() {
	for _, o := range n.outboxes.filled {
		jobs := o.jobs
		if o.jobs = (dispatch.Jobs{}); !o.service.TrySubmit(jobs) {
			n.handOver(o, jobs)
		}
	}
	n.outboxes.filled = n.outboxes.filled[:0]
}

func (n *connection) handOver(o *outbox, jobs dispatch.Jobs) {
	o.busy, o.earlier = true, jobs
	n.outboxes.busy++
	n.offTurn(func(context.Context) { o.deliver(&o.earlier) }, func() {
		n.outboxes.busy--
		if o.busy = false; !o.jobs.Empty() {
			n.outboxes.filled = append(n.outboxes.filled, o)
		}
	})
}

// deliver waits for the service to take jobs.
func (o *outbox) deliver(jobs *dispatch.Jobs) {
	if !jobs.Empty() {
		o.service.Submit(*jobs)
		*jobs = dispatch.Jobs{}
	}
}
