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
	Limit    int // a pool's limit in force: the one that it has found, or else Handlers; 0 for other services
	Kept     int // open streams, and replies still owed
	Restarts int // handlers that crashed or ended themselves
	Methods  []MethodStats
	Work     []Work     // of each busy handler, in no order
	Recent   Recent     // of all the methods
	Keys     []KeyStats // the 10 busiest, in a keyed service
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
	Recent             Recent
}

// Work is what one handler has in hand.
type Work struct {
	Path   string        // of the handler
	Method *Signature    // nil for a moment, if it may be one of several
	Age    time.Duration // to within a millisecond
	Key    string        // in a keyed service
	Queued int           // calls and sends that wait for that key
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
		work := Work{Path: h.c.Path(), Method: methodInHand(h.batch.unsettled()), Age: d.now - h.batch.since}
		if d.service.keyed {
			work.Key, work.Queued = h.queue.key, h.queue.jobs
		}
		s.Work = append(s.Work, work)
	}
	recent := d.completions.recent[:len(s.Methods)]
	s.Recent = summarize(d.now, recent)
	for i := range recent {
		s.Methods[i].Recent = summarize(d.now, recent[i:i+1])
	}
	if p, ok := d.scheduler.(*pool); ok {
		s.Limit = p.limit()
	}
	if d.service.keyed {
		s.Keys = busiestKeys(d)
	}
	return s
}

// methodInHand returns the method of a batch's unsettled jobs, or nil if they differ.
func methodInHand(jobs []*job) *Signature {
	method := jobs[0].endpoint.sig
	for _, j := range jobs {
		if j.endpoint.sig != method {
			return nil
		}
	}
	return method
}
