package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
)

const (
	defaultLimit = 500
	// patience bounds the wait for one service, server or client. They run no user
	// code, but one that began to stop after the survey may never answer.
	patience = time.Second
)

// Take describes the system that member is in. It waits for no actor that runs
// user code, and leaves out a service or client that is between lives or has
// stopped taking messages. It fails only if ctx ends.
func Take(ctx context.Context, member actor.Parent, q Query) (Snapshot, error) {
	if q.Limit <= 0 {
		q.Limit = defaultLimit
	}
	s := Snapshot{Time: time.Now()}
	tree := actor.Survey(member)
	work := make(map[string]dispatch.Work)
	for i := range tree.Actors {
		if info := &tree.Actors[i]; info.Attached != nil {
			s.ask(ctx, info.Attached, work)
		}
	}
	if err := ctx.Err(); err != nil {
		return Snapshot{}, err
	}
	s.Members, s.DeadLetters = len(tree.Actors), tree.DeadLetters
	s.Actors, s.Stuck = prune(tree.Actors, work, q)
	s.Services = greatest(s.Services, q.Limit, Service.load)
	s.Servers = greatest(s.Servers, q.Limit, func(s Server) int { return s.InFlight })
	s.Clients = greatest(s.Clients, q.Limit, func(c Client) int { return c.InFlight + c.Waiting })
	for i := range s.Servers {
		list := &s.Servers[i].Connections
		slices.SortFunc(*list, func(a, b Connection) int { return cmp.Compare(a.Path, b.Path) })
		*list = greatest(*list, q.Limit, func(c Connection) int { return c.InFlight + c.Unwritten })
	}
	s.Took = time.Since(s.Time)
	return s, nil
}

// ask adds what a member stands for. Servers and clients attach a function, since
// their package imports this one.
func (s *Snapshot) ask(ctx context.Context, attached any, work map[string]dispatch.Work) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	switch source := attached.(type) {
	case *dispatch.Service:
		if stats, err := source.Stats(ctx); err == nil {
			s.Services = append(s.Services, serviceOf(source, stats))
			for _, w := range stats.Work {
				work[w.Path] = w
			}
		}
	case func(context.Context) (Server, error):
		if server, err := source(ctx); err == nil {
			s.Servers = append(s.Servers, server)
		}
	case func(context.Context) (Client, error):
		if client, err := source(ctx); err == nil {
			s.Clients = append(s.Clients, client)
		}
	case func(context.Context) (Cluster, error):
		if cluster, err := source(ctx); err == nil {
			s.Clusters = append(s.Clusters, cluster)
		}
	}
}

func serviceOf(service *dispatch.Service, stats dispatch.Stats) Service {
	spec := service.Spec()
	s := Service{
		Path: service.Path(), Name: cmp.Or(spec.Name, stats.Methods[0].Method.Protocol.Name),
		Handlers: stats.Handlers, Busy: stats.Busy, Kept: stats.Kept, Restarts: stats.Restarts,
	}
	for lane, l := range stats.Lanes {
		s.Lanes = append(s.Lanes, Lane{fmt.Sprint(dispatch.Lane(lane)), l.Queued, spec.Queue, l.Bytes})
	}
	for _, m := range stats.Methods {
		s.Methods = append(s.Methods, Method{m.Method.String(), m.Method.Protocol.Version, m.Calls, m.Failed, m.Refused, m.QueueTime, m.RunTime})
	}
	for _, w := range stats.Work {
		if w.Age >= StuckAfter {
			s.Stuck++
		}
	}
	return s
}

func (s Service) load() int {
	load := s.Busy
	for _, l := range s.Lanes {
		load += l.Queued
	}
	return load
}

// greatest returns the list if it is within the limit, and else its heaviest.
func greatest[T any](list []T, limit int, weight func(T) int) []T {
	if len(list) <= limit {
		return list
	}
	slices.SortStableFunc(list, func(a, b T) int { return cmp.Compare(weight(b), weight(a)) })
	return list[:limit]
}
