package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stagecoach/stagecoach/conn/inspect"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/units"
)

// section is a table under its headings.
type section struct {
	table
	alarming bool
}

const problemHeading = "PROBLEM"

// sectionsOf leaves out the tables that have only their headings.
func sectionsOf(tables ...table) (sections []section) {
	for _, t := range tables {
		if len(t) > 1 {
			sections = append(sections, section{t, t[0][0] == problemHeading})
		}
	}
	return sections
}

// linesOf puts a blank line after each section.
func linesOf(sections []section) (lines []string) {
	for _, section := range sections {
		lines = append(lines, section.lines()...)
		lines = append(lines, "")
	}
	return lines
}

func dashboard(title string, before, now inspect.Snapshot) []section {
	heading := fmt.Sprintf("%s at %s: %s", title, now.Time.Local().Format(time.TimeOnly), verdict(now))
	if !before.Time.IsZero() && !before.Started.Equal(now.Started) {
		heading += "; it has just restarted"
		before = inspect.Snapshot{}
	}
	c := change{now.Time.Sub(before.Time).Seconds()}
	services, methods := c.services(before.Services, now.Services)
	servers, connections := c.servers(before.Servers, now.Servers)
	clusters, nodes := c.clusters(before.Clusters, now.Clusters)
	return append([]section{{table{{heading}}, false}}, sectionsOf(
		problems(now), services, methods, c.keys(before.Services, now.Services), clusters, nodes,
		servers, c.clients(before.Clients, now.Clients), connections, crashes(now))...)
}

func verdict(s inspect.Snapshot) string {
	word := "healthy"
	switch {
	case len(s.Problems) > 0:
		word = units.Plural(len(s.Problems), "problem")
	case s.Started.IsZero():
		word = "the server is too old to give a verdict"
	}
	return fmt.Sprintf("%s; %d actors, %d stuck, %d dead letters", word, s.Members, s.Stuck, s.DeadLetters)
}

func problems(s inspect.Snapshot) (t table) {
	t.add(problemHeading, "WHERE", "WHY")
	for _, p := range s.Problems {
		t.add(strings.ToUpper(p.Kind), p.Path, p.Reason)
	}
	return t
}

func crashes(s inspect.Snapshot) (t table) {
	t.add("CRASHED AT", "ACTOR", "TIMES", "TEXT")
	for _, c := range s.Crashes {
		t.add(c.Time.Local().Format(time.DateTime), strings.TrimSuffix(c.Path, "#"), c.Count, c.Text)
	}
	return t
}

// unknown stands for a figure that there is no data for.
const unknown = "-"

// orUnknown is for a figure that is zero where it does not apply.
func orUnknown[T comparable](figure T) any {
	var zero T
	if figure == zero {
		return unknown
	}
	return figure
}

func percentiles(p dispatch.Percentiles) string {
	if p.P99 == 0 {
		return unknown
	}
	return fmt.Sprintf("%v/%v", units.Brief(p.P50), units.Brief(p.P99))
}

// change turns the counts of two snapshots into rates.
type change struct{ seconds float64 }

// rate is unknown for what is new, or has started again.
func (c change) rate(before, now uint64, known bool) string {
	if !known || c.seconds <= 0 || now < before {
		return unknown
	}
	return fmt.Sprintf("%.0f", float64(now-before)/c.seconds)
}

func find[T any](list []T, match func(T) bool) (v T, ok bool) {
	if i := slices.IndexFunc(list, match); i >= 0 {
		return list[i], true
	}
	return v, false
}

func (c change) services(before, now []inspect.Service) (services, methods table) {
	services.add("SERVICE", "QUEUED", "BYTES", "BUSY", "HANDLERS", "LIMIT", "KEPT", "RESTARTS")
	methods.add("METHOD", "SERVICE", "V", "CALLS/S", "FAILED/S", "REFUSED/S", "QUEUE P50/P99", "RUN P50/P99", "CALLS")
	for _, s := range now {
		var queued, bytes int
		for _, l := range s.Lanes {
			queued, bytes = queued+l.Queued, bytes+l.Bytes
		}
		services.add(s.Name, queued, bytes, s.Busy, s.Handlers, orUnknown(s.Limit), s.Kept, s.Restarts)
		old, _ := find(before, func(o inspect.Service) bool { return o.Path == s.Path })
		for _, m := range s.Methods {
			o, known := find(old.Methods, func(o inspect.Method) bool { return o.Name == m.Name && o.Version == m.Version })
			methods.add(m.Name, s.Name, m.Version,
				c.rate(o.Calls, m.Calls, known), c.rate(o.Failed, m.Failed, known), c.rate(o.Refused, m.Refused, known),
				percentiles(m.Recent.Wait), percentiles(m.Recent.Run), m.Calls)
		}
	}
	return services, methods
}

func (c change) keys(before, now []inspect.Service) (t table) {
	t.add("SERVICE", "QUEUED", "CALLS/S", "KEY") // a long key pushes no figure off the screen
	for _, s := range now {
		old, _ := find(before, func(o inspect.Service) bool { return o.Path == s.Path })
		for _, k := range s.Keys {
			o, known := find(old.Keys, func(o dispatch.KeyStats) bool { return o.Key == k.Key })
			t.add(s.Name, k.Queued, c.rate(o.Calls, k.Calls, known), k.Key)
		}
	}
	return t
}

func (c change) clusters(before, now []inspect.Cluster) (clusters, nodes table) {
	clusters.add("CLUSTER", "OWNED", "SHARDS", "MOVING", "MOVES", "COMMITS/S", "FAILED/S", "COMMIT MEAN", "DUE REMINDERS")
	nodes.add("NODE", "CLUSTER", "ADDRESS", "STATE", "V", "SHARDS")
	for _, n := range now {
		o, known := find(before, func(o inspect.Cluster) bool { return o.Path == n.Path })
		var mean time.Duration
		if known && n.Commits > o.Commits {
			mean = units.Brief((n.CommitTime - o.CommitTime) / time.Duration(n.Commits-o.Commits))
		}
		clusters.add(n.Name, n.Owned, n.Shards, n.Moving, n.Moves,
			c.rate(o.Commits, n.Commits, known), c.rate(o.FailedCommits, n.FailedCommits, known), orUnknown(mean), n.DueReminders)
		for _, node := range n.Nodes {
			if node.Name == n.Node {
				node.Name += " (this one)"
			}
			nodes.add(node.Name, n.Name, node.Addr, node.State, node.Version, node.Shards)
		}
	}
	return clusters, nodes
}

func (c change) servers(before, now []inspect.Server) (servers, connections table) {
	servers.add("SERVER", "REQUESTS/S", "IN FLIGHT", "OPEN", "CULLED", "REFUSED", "DENIED", "BUDGET")
	connections.add("PEER", "REQUESTS/S", "IN FLIGHT", "UNWRITTEN", "IDLE", "IDENTITY")
	for _, s := range now {
		old, known := find(before, func(o inspect.Server) bool { return o.Path == s.Path })
		servers.add(s.Addr, c.rate(old.Requests, s.Requests, known), s.InFlight, s.Open, s.Culled, s.Refused, s.Denied,
			fmt.Sprintf("%.0f%%", 100*float64(s.BudgetUsed)/float64(s.Budget)))
		earlier := make(map[string]uint64)
		for _, o := range old.Connections {
			earlier[o.Path] = o.Requests
		}
		busiestFirst := func(a, b inspect.Connection) int {
			return cmp.Or(cmp.Compare(b.Requests-earlier[b.Path], a.Requests-earlier[a.Path]), cmp.Compare(b.InFlight, a.InFlight), cmp.Compare(b.Requests, a.Requests))
		}
		for _, n := range slices.SortedStableFunc(slices.Values(s.Connections), busiestFirst) {
			requests, known := earlier[n.Path]
			connections.add(n.Peer, c.rate(requests, n.Requests, known), n.InFlight, n.Unwritten, n.Idle.Truncate(time.Second), n.Identity)
		}
	}
	return servers, connections
}

func (c change) clients(before, now []inspect.Client) (t table) {
	t.add("CLIENT OF", "REQUESTS/S", "IN FLIGHT", "WAITING", "OPEN")
	for _, n := range now {
		o, known := find(before, func(o inspect.Client) bool { return o.Path == n.Path })
		t.add(n.Addr, c.rate(o.Requests, n.Requests, known), n.InFlight, n.Waiting, n.Open)
	}
	return t
}
