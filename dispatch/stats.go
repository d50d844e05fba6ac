package dispatch

import (
	"context"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/actor"
)

// Stats is a service at one instant. The counts run from its start.
type Stats struct {
	Lanes    [lanes]LaneStats
	Handlers int // live
	Busy     int // of those, the ones with work in hand
	Kept     int // open streams, and replies still owed
	Restarts int // handlers that crashed or ended themselves
	Methods  []MethodStats
	Work     []Work // of each busy handler, in no order
}

// LaneStats is what waits in one lane.
type LaneStats struct {
	Queued int
	Bytes  int // of the jobs that came over a wire
}

// MethodStats counts one method's calls, sends and streams.
type MethodStats struct {
	Method  *Signature
	Calls   uint64 // given to a handler
	Failed  uint64 // ended with an error after they may have started
	Refused uint64 // ended as NotRun
	// QueueTime and RunTime are sums over Calls.
	QueueTime, RunTime time.Duration
}

// Work is what one handler has in hand.
type Work struct {
	Path   string        // of the handler
	Method *Signature    // nil if it may be one of several sends
	Age    time.Duration // to within a millisecond
}

// Spec returns the service's specification, with the defaults filled in.
func (s *Service) Spec() Spec { return s.spec }

// Keyed reports whether calls to the service need a key.
func (s *Service) Keyed() bool { return s.keyed }

// Stats asks the dispatcher, which answers even while every handler is stuck.
func (s *Service) Stats(ctx context.Context) (Stats, error) {
	return actor.Ask(ctx, s.ref, func(r actor.Reply[Stats]) event { return event{is: statsRequest{r}} })
}

func (d *dispatcher) snapshot() Stats {
	s := Stats{
		Lanes: d.backlog.stats, Handlers: d.handlers.up, Busy: len(d.batches.busy),
		Kept: len(d.completions.kept), Restarts: d.handlers.restarts,
		Methods: slices.Clone(d.completions.methods[:d.service.methods]),
	}
	for _, h := range d.batches.busy {
		s.Work = append(s.Work, Work{h.c.Path(), methodInHand(h.batch.unsettled()), d.now - h.batch.since})
	}
	return s
}

// methodInHand narrows down the unsettled jobs of a batch. A handler reports
// after each call, but not after a send.
func methodInHand(jobs []*job) *Signature {
	method := jobs[0].endpoint.sig
	for _, j := range jobs {
		if j.endpoint.sig != method {
			return nil
		}
		if !j.oneWay() {
			break
		}
	}
	return method
}
