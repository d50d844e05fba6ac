package conn

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn/inspect"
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

func (t *Totals) add(o Totals) {
	t.Requests += o.Requests
	t.Refused += o.Refused
	t.Denied += o.Denied
	t.Culled += o.Culled
	t.BytesIn += o.BytesIn
	t.BytesOut += o.BytesOut
}

// report is the server's part of a snapshot.
func (s *Server) report(ctx context.Context) (inspect.Server, error) {
	stats, err := s.Stats(ctx)
	r := inspect.Server{
		Path: s.Path(), Addr: s.addr.String(), Open: len(stats.Connections), Budget: stats.Budget, BudgetUsed: stats.BudgetUsed,
		Requests: stats.Requests, Refused: stats.Refused, Denied: stats.Denied, Culled: stats.Culled,
		BytesIn: stats.BytesIn, BytesOut: stats.BytesOut,
	}
	for _, e := range s.table.Endpoints() {
		r.Services = append(r.Services, e.Service().Path())
	}
	r.Services = slices.Compact(r.Services)
	for _, c := range stats.Connections {
		r.InFlight += c.InFlight
		r.Unwritten += c.Unwritten
		r.Connections = append(r.Connections, inspect.Connection{
			Path: c.Path, Peer: fmt.Sprint(c.Peer.Addr), Identity: c.Peer.Identity,
			Requests: c.Requests, InFlight: c.InFlight, Unwritten: c.Unwritten, Idle: c.Idle,
		})
	}
	return r, err
}

// audit asks an agent for its client's part of a snapshot.
type audit struct{ reply actor.Reply[inspect.Client] }

func (c *Client) report(ctx context.Context) (inspect.Client, error) {
	return actor.Ask(ctx, c.ref, func(r actor.Reply[inspect.Client]) event { return event{audit{r}} })
}

func (a *agent) report() inspect.Client {
	r := inspect.Client{Path: a.c.Path(), Addr: a.client.address, Requests: a.lastID, Open: len(a.trunks)}
	for _, t := range a.trunks {
		r.InFlight += t.streams
		r.Unwritten += t.unwritten
	}
	for _, w := range a.windows {
		r.InFlight += w.calls
		r.Waiting += w.waiting()
	}
	return r
}
