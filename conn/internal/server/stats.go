package server

import (
	"context"
	"fmt"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn/inspect"
	"github.com/stagecoach/stagecoach/conn/internal/flow"
	"github.com/stagecoach/stagecoach/conn/internal/socket"
	"github.com/stagecoach/stagecoach/dispatch"
)

// Stats is conn.Stats.
type Stats struct {
	Totals
	Budget, BudgetUsed int
	Connections        []ConnStats
	earlier            Totals // as of a recent snapshot
}

// ConnStats is conn.ConnStats.
type ConnStats struct {
	Totals
	Path                string
	Peer                dispatch.Peer
	InFlight, Unwritten int
	Idle                time.Duration
}

// Totals is conn.Totals.
type Totals struct {
	Requests, Refused, Denied, Culled, BytesIn, BytesOut uint64
}

func (t *Totals) add(o Totals) {
	t.Requests += o.Requests
	t.Refused += o.Refused
	t.Denied += o.Denied
	t.Culled += o.Culled
	t.BytesIn += o.BytesIn
	t.BytesOut += o.BytesOut
}

func (t *Totals) refuse(err *dispatch.Error) {
	if err.Code == dispatch.Denied || err.Code == dispatch.Unauthenticated {
		t.Denied++
	} else {
		t.Refused++
	}
}

func (s *Stats) merge(part Stats) {
	s.add(part.Totals)
	s.Connections = append(s.Connections, part.Connections...)
}

// inspection asks a connection, or the gateway, for its part of the figures.
type inspection struct{ reply actor.Reply[Stats] }

func (n *connection) stats() Stats {
	n.account.trim() // so that the budget shows only what is in use
	s := ConnStats{Totals: n.totals, Path: n.C.Path(), InFlight: n.requests.inFlight(), Unwritten: n.socket.Unwritten()}
	if n.account.id != nil {
		s.Peer = n.handshake.peer
	}
	if n.socket.Raw != nil { // a visitor has none
		s.Peer.Addr = n.socket.Raw.RemoteAddr()
	}
	if !n.busy() {
		s.Idle = n.Now.Sub(n.active)
	}
	return Stats{Totals: n.totals, Connections: []ConnStats{s}}
}

// Stats asks every connection for its figures.
func (s *Server) Stats(ctx context.Context) (Stats, error) {
	members, err := socket.Census(ctx, s.culler, func(members []socket.Owner) []socket.Owner { return members })
	if err != nil {
		return Stats{}, err
	}
	answers := make(map[socket.Owner]Stats, len(members))
	for _, member := range members {
		c, err := actor.Ask(ctx, member, func(r actor.Reply[Stats]) socket.Event { return socket.Event{Message: inspection{r}} })
		if err == nil {
			answers[member] = c
		}
	}
	// Those that have left meanwhile are in the totals of a second census.
	stats, err := socket.Census(ctx, s.culler, func(members []socket.Owner) Stats {
		stats := Stats{Totals: s.departed, Budget: s.cfg.Budget}
		for _, member := range members {
			stats.merge(answers[member])
		}
		stats.earlier = s.readings.add(reading{time.Now(), stats.Totals}).Totals
		return stats
	})
	if err != nil {
		return Stats{}, err
	}
	stats.BudgetUsed, err = ask(ctx, s.budget, (*flow.Budget).Used)
	return stats, err
}

// report is the server's part of a snapshot.
func (s *Server) report(ctx context.Context) (inspect.Server, error) {
	stats, err := s.Stats(ctx)
	r := inspect.Server{
		Path: s.Path(), Addr: s.addr.String(), Open: len(stats.Connections), Budget: stats.Budget, BudgetUsed: stats.BudgetUsed,
		Requests: stats.Requests, Refused: stats.Refused, Denied: stats.Denied, Culled: stats.Culled,
		BytesIn: stats.BytesIn, BytesOut: stats.BytesOut,
		RecentRequests: since(stats.earlier.Requests, stats.Requests), RecentRefused: since(stats.earlier.Refused, stats.Refused),
		RecentDenied: since(stats.earlier.Denied, stats.Denied),
	}
	services, _ := askCatalog(ctx, s, func(c *catalog) []*dispatch.Service { return c.services }) // if it fails, so has Stats
	for _, service := range services {
		r.Services = append(r.Services, service.Path())
	}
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
