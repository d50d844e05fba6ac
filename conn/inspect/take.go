package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/chans"
)

const (
	defaultLimit = 500
	// reportTimeout bounds the wait for one service, server, client or cluster. They
	// run no user code, but one that began to stop after the survey may never answer.
	reportTimeout = time.Second
	// fullFor is the time between the two looks that must both find something full.
	fullFor      = 250 * time.Millisecond
	maxCrashText = 4000
)

// Take describes the system that member is in. It waits for no actor that runs
// user code, and leaves out a service or client that is restarting or has stopped
// taking messages. If it finds something full, it looks again a quarter of a second
// later, since a burst that passes is no problem. It fails only if ctx ends.
func Take(ctx context.Context, member actor.Parent, q Query) (Snapshot, error) {
	c := collect(ctx, member)
	if first := c.found; slices.ContainsFunc(first, Problem.full) {
		chans.Sleep(ctx, fullFor)
		c = collect(ctx, member)
		c.found.confirmFull(first)
	}
	if err := ctx.Err(); err != nil {
		return Snapshot{}, err
	}
	return c.finish(q), nil
}

// collector builds one Snapshot.
type collector struct {
	Snapshot
	members   []actor.Info
	work      map[string]dispatch.Work // by the handler's path
	crashesOf map[string]Crash         // by the path of a service, or the unnumbered path of a key
	found     diagnosis
}

// collect gathers the figures and the problems of the whole system.
func collect(ctx context.Context, member actor.Parent) *collector {
	c := &collector{Snapshot: Snapshot{Time: time.Now()}, work: make(map[string]dispatch.Work)}
	tree := actor.Survey(member)
	c.members = tree.Actors
	c.Started, c.Members, c.DeadLetters = tree.Started, len(tree.Actors), tree.DeadLetters
	for i := range c.members {
		if info := &c.members[i]; info.Attached != nil {
			c.ask(ctx, info)
		}
	}
	c.addCrashes(tree.Crashes)
	switch {
	case c.Members > 0:
		c.diagnose()
	case tree.Err != nil:
		c.found.add("Ended", "/", "the system has ended: %s", errorText(tree.Err))
	default:
		c.found.add("Ended", "/", "the system has ended: it was stopped")
	}
	return c
}

// finish cuts the lists to the query.
func (c *collector) finish(q Query) Snapshot {
	if q.Limit <= 0 {
		q.Limit = defaultLimit
	}
	c.Problems = c.found.ranked()
	c.Actors = c.prune(c.members, q)
	c.Crashes = c.Crashes[:min(len(c.Crashes), q.Limit)]
	c.Services = greatest(c.Services, q.Limit, Service.load)
	c.Servers = greatest(c.Servers, q.Limit, func(s Server) int { return s.InFlight })
	c.Clients = greatest(c.Clients, q.Limit, func(c Client) int { return c.InFlight + c.Waiting })
	for i := range c.Servers {
		c.Servers[i].Connections = busiest(c.Servers[i].Connections, q.Limit)
	}
	c.Took = time.Since(c.Time)
	return c.Snapshot
}

// ask adds what a member stands for. Servers, clients and clusters attach a
// function, since their packages import this one.
func (c *collector) ask(ctx context.Context, member *actor.Info) {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	var err error
	switch source := member.Attached.(type) {
	case *dispatch.Service:
		err = c.addService(ctx, source)
	case func(context.Context) (Server, error):
		err = addReport(ctx, &c.Servers, source)
	case func(context.Context) (Client, error):
		err = addReport(ctx, &c.Clients, source)
	case func(context.Context) (Cluster, error):
		err = addReport(ctx, &c.Clusters, source)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		c.found.add("Silent", member.Path, "it gave no report within %v, so its figures are missing", reportTimeout)
	}
}

func addReport[T any](ctx context.Context, list *[]T, report func(context.Context) (T, error)) error {
	r, err := report(ctx)
	if err == nil {
		*list = append(*list, r)
	}
	return err
}

func (c *collector) addService(ctx context.Context, service *dispatch.Service) error {
	stats, err := service.Stats(ctx)
	if err != nil {
		return err
	}
	spec := service.Spec()
	s := Service{
		Path: service.Path(), Name: cmp.Or(spec.Name, stats.Methods[0].Method.Protocol.Name),
		Handlers: stats.Handlers, Busy: stats.Busy, Limit: stats.Limit, Kept: stats.Kept, Restarts: stats.Restarts,
		Recent: stats.Recent, Keys: stats.Keys,
	}
	for lane, l := range stats.Lanes {
		s.Lanes = append(s.Lanes, Lane{fmt.Sprint(dispatch.Lane(lane)), l.Queued, spec.Queue, l.Bytes})
	}
	for _, m := range stats.Methods {
		s.Methods = append(s.Methods, Method{m.Method.String(), m.Method.Protocol.Version, m.Calls, m.Failed, m.Refused, m.QueueTime, m.RunTime, m.Recent})
	}
	for _, w := range stats.Work {
		c.work[w.Path] = w
		if w.Age >= StuckAfter {
			s.Stuck++
		}
	}
	c.Services = append(c.Services, s)
	return nil
}

// addCrashes also counts a handler's crashes for its service, since the handler may have left the tree.
func (c *collector) addCrashes(crashes []actor.Crash) {
	services := make(map[string]bool)
	for _, s := range c.Services {
		services[s.Path] = true
	}
	c.crashesOf = make(map[string]Crash)
	for _, from := range crashes {
		crash := Crash{Path: from.Path, Time: from.Time, Count: from.Count, Text: errorText(from.Err)}
		if parent := parentOf(crash.Path); services[parent] {
			crash.Service, crash.Key = parent, keyOf(crash.Path)
			latest := cmp.Or(c.crashesOf[parent], Crash{Text: crash.Text})
			latest.Count += crash.Count
			c.crashesOf[parent] = latest
		}
		if crash.Key != "" {
			c.crashesOf[crash.Path] = crash
		}
		c.Crashes = append(c.Crashes, crash)
	}
}

// errorText goes through fmt, which survives an Error method that panics.
func errorText(err error) string { return fmt.Sprintf("%.*v", maxCrashText, err) }

// diagnose looks at the whole system, so that no query can hide a problem.
func (c *collector) diagnose() {
	whole, members := c.Snapshot, c.members
	ended := make(map[string]string) // the address of a server that offers it, by a service's path
	for _, server := range c.Servers {
		for _, path := range server.Services {
			ended[path] = server.Addr
		}
	}
	for i := range members {
		delete(ended, members[i].Path)
		a := c.figures(&members[i])
		if a.Stuck() {
			c.Stuck++
		}
		if troubleOf(a) != "" {
			whole.Actors = append(whole.Actors, c.detail(&members[i]))
		}
	}
	for path, addr := range ended {
		c.found.add("Down", path, "the service has ended, and the server at %s still offers it", addr)
	}
	c.found.snapshot(whole)
}

// load is greatest for a service in trouble.
func (s Service) load() int {
	load := s.Busy + int(s.Recent.Refused+s.Recent.Failed)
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

// busiest gives half of the room to the connections that hold the most. The rest goes
// to those that are in use and have made the most requests, since quick calls are seldom in flight.
func busiest(list []Connection, limit int) []Connection {
	if len(list) > limit {
		slices.SortFunc(list, func(a, b Connection) int { return cmp.Compare(b.InFlight+b.Unwritten, a.InFlight+a.Unwritten) })
		slices.SortFunc(list[limit/2:], func(a, b Connection) int {
			return cmp.Or(cmp.Compare(a.Idle/time.Second, b.Idle/time.Second), cmp.Compare(b.Requests, a.Requests))
		})
		list = list[:limit]
	}
	slices.SortFunc(list, func(a, b Connection) int { return cmp.Compare(a.Path, b.Path) })
	return list
}
