package dispatch

import (
	"context"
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

// Stats asks the dispatcher, which answers even while every handler is stuck.
func (s *Service) Stats(ctx context.Context) (Stats, error) {
	return actor.Ask(ctx, s.ref, func(r actor.Reply[Stats]) event { return event{kind: inspect, stats: r} })
}

func (d *dispatcher) snapshot() Stats {
	s := d.stats
	s.Handlers, s.Kept = len(d.staff.workers), len(d.kept)
	s.Methods = nil
	for i, m := range d.stats.Methods {
		if !d.service.table.endpoints[i].Builtin() {
			s.Methods = append(s.Methods, m)
		}
	}
	return s
}
