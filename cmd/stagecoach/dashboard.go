package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn/inspect"
)

// section is a table under its headings.
type section struct {
	table
	alarming bool
}

// change turns the counts of two snapshots into rates.
type change struct{ seconds float64 }

// rate is unknown for what is new, or has started again.
func (c change) rate(before, now uint64, known bool) string {
	if !known || c.seconds <= 0 || now < before {
		return "-"
	}
	return fmt.Sprintf("%.0f", float64(now-before)/c.seconds)
}

func find[T any](list []T, match func(T) bool) (v T, ok bool) {
	if i := slices.IndexFunc(list, match); i >= 0 {
		return list[i], true
	}
	return v, false
}

func dashboard(title string, before, now inspect.Snapshot) []section {
	c := change{now.Time.Sub(before.Time).Seconds()}
	services, methods := c.services(before.Services, now.Services)
	servers, connections := c.servers(before.Servers, now.Servers)
	sections := []section{{table{{title + ": " + totals(now)}}, false}}
	for i, t := range []table{troubles(now), services, methods, servers, c.clients(before.Clients, now.Clients), connections} {
		if len(t) > 1 {
			sections = append(sections, section{t, i == 0})
		}
	}
	return sections
}

func troubles(s inspect.Snapshot) table {
	t := table{{"TROUBLE", ""}}
	for _, service := range s.Services {
		for _, l := range service.Lanes {
			if l.Full() {
				t.add(service.Path, fmt.Sprintf("FULL, %d in the %s lane", l.Queued, l.Name))
			}
		}
	}
	for _, a := range s.Actors {
		if a.Stuck() || a.Full() || a.State == actor.Restarting {
			t.add(a.Path, condition(a))
		}
	}
	return t
}

func (c change) services(before, now []inspect.Service) (services, methods table) {
	services.add("SERVICE", "QUEUED", "BYTES", "BUSY", "HANDLERS", "KEPT", "RESTARTS")
	methods.add("METHOD", "SERVICE", "V", "CALLS/S", "FAILED/S", "REFUSED/S", "QUEUE", "RUN", "CALLS")
	for _, s := range now {
		var queued, bytes int
		for _, l := range s.Lanes {
			queued, bytes = queued+l.Queued, bytes+l.Bytes
		}
		services.add(s.Name, queued, bytes, s.Busy, s.Handlers, s.Kept, s.Restarts)
		old, _ := find(before, func(o inspect.Service) bool { return o.Path == s.Path })
		for _, m := range s.Methods {
			o, known := find(old.Methods, func(o inspect.Method) bool { return o.Name == m.Name && o.Version == m.Version })
			var wait, run any = "-", "-"
			if known && m.Calls > o.Calls {
				calls := time.Duration(m.Calls - o.Calls)
				wait, run = brief((m.QueueTime-o.QueueTime)/calls), brief((m.RunTime-o.RunTime)/calls)
			}
			methods.add(m.Name, s.Name, m.Version,
				c.rate(o.Calls, m.Calls, known), c.rate(o.Failed, m.Failed, known), c.rate(o.Refused, m.Refused, known), wait, run, m.Calls)
		}
	}
	return services, methods
}

func (c change) servers(before, now []inspect.Server) (servers, connections table) {
	servers.add("SERVER", "REQUESTS/S", "IN FLIGHT", "OPEN", "CULLED", "REFUSED", "DENIED", "BUDGET")
	connections.add("PEER", "REQUESTS/S", "IN FLIGHT", "UNWRITTEN", "IDLE", "IDENTITY")
	for _, s := range now {
		old, known := find(before, func(o inspect.Server) bool { return o.Path == s.Path })
		servers.add(s.Addr, c.rate(old.Requests, s.Requests, known), s.InFlight, s.Open, s.Culled, s.Refused, s.Denied,
			fmt.Sprintf("%.0f%%", 100*float64(s.BudgetUsed)/float64(s.Budget)))
		slices.SortStableFunc(s.Connections, func(a, b inspect.Connection) int { return cmp.Compare(b.InFlight, a.InFlight) })
		for _, n := range s.Connections {
			o, known := find(old.Connections, func(o inspect.Connection) bool { return o.Path == n.Path })
			connections.add(n.Peer, c.rate(o.Requests, n.Requests, known), n.InFlight, n.Unwritten, n.Idle.Truncate(time.Second), n.Identity)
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
