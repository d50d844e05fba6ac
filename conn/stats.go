package conn

import (
	"context"
	"time"

	"github.com/stagecoach/stagecoach/dispatch"
)

// Stats is a server at about one instant.
type Stats struct {
	Totals             // of all its connections, past and present
	Budget, BudgetUsed int
	Connections        []ConnStats
}

// ConnStats is one connection of a server.
type ConnStats struct {
	Totals
	Path      string
	Peer      dispatch.Peer
	InFlight  int // calls, sends and streams
	Unwritten int // bytes of replies, to within 8 KiB
	Idle      time.Duration
}

// Totals are counts that only grow.
type Totals struct {
	Requests uint64 // admitted
	Refused  uint64 // for want of budget, or of such a method
	Denied   uint64 // requests by Authorize, and connections by Authenticate
	Culled   uint64 // connections closed as idle
	// BytesIn and BytesOut count bodies.
	BytesIn, BytesOut uint64
}

// Stats asks every connection for its figures.
func (s *Server) Stats(ctx context.Context) (Stats, error) {
	all, err := s.server.Stats(ctx)
	stats := Stats{Totals: Totals(all.Totals), Budget: all.Budget, BudgetUsed: all.BudgetUsed}
	for _, c := range all.Connections {
		stats.Connections = append(stats.Connections, ConnStats{Totals(c.Totals), c.Path, c.Peer, c.InFlight, c.Unwritten, c.Idle})
	}
	return stats, err
}
