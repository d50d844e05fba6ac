package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/units"
)

// Problem is a reason not to call a system healthy.
type Problem struct {
	// Kind is one word: Ended, Stopping, Down, Silent, Stuck, Full, Refusing, Failing,
	// Crashed or Late.
	Kind   string
	Path   string
	Reason string
}

const (
	maxProblems = 100
	// A method is in trouble when this share of its recent calls are refused or are faults.
	troubledShare = 0.1
	// Other failures are part of a method's work, unless nearly all of many calls meet them.
	hopelessShare, hopelessCalls = 0.9, 10
	spentBudget                  = 0.95
	lateReminder                 = 10 * time.Second
)

func (p Problem) full() bool { return p.Kind == "Full" }

// diagnosis is the problems found so far, with one for each kind of trouble in a service.
type diagnosis []Problem

// confirmFull drops what is full now and was not in an earlier diagnosis.
func (d *diagnosis) confirmFull(earlier diagnosis) {
	wasFull := make(map[string]bool)
	for _, p := range earlier {
		if p.full() {
			wasFull[unnumbered(p.Path)] = true
		}
	}
	*d = slices.DeleteFunc(*d, func(p Problem) bool { return p.full() && !wasFull[unnumbered(p.Path)] })
}

func (d *diagnosis) snapshot(s Snapshot) {
	d.actors(s)
	for _, service := range s.Services {
		d.service(service)
	}
	for _, server := range s.Servers {
		d.server(server)
	}
	d.clients(s.Clients)
	for _, cluster := range s.Clusters {
		d.cluster(cluster)
	}
	d.crashes(s.Crashes, s.Time)
}

func (d *diagnosis) add(kind, path, format string, args ...any) {
	*d = append(*d, Problem{kind, path, fmt.Sprintf(format, args...)})
}

// ranked returns the problems in an order that does not change from one snapshot to
// the next, the gravest kinds first.
func (d diagnosis) ranked() []Problem {
	kinds := []string{"Ended", "Stopping", "Down", "Silent", "Stuck", "Failing", "Refusing", "Full", "Crashed", "Late"}
	slices.SortStableFunc(d, func(a, b Problem) int {
		return cmp.Or(slices.Index(kinds, a.Kind)-slices.Index(kinds, b.Kind), cmp.Compare(a.Path, b.Path))
	})
	if len(d) > maxProblems {
		d[maxProblems-1].Reason += fmt.Sprintf(" (%d more problems are not listed)", len(d)-maxProblems)
		return d[:maxProblems]
	}
	return d
}

// actors gives one line to the handlers of a service, and one to numbered siblings
// of one name, that are in the same trouble.
func (d *diagnosis) actors(s Snapshot) {
	isService := make(map[string]bool)
	for _, service := range s.Services {
		isService[service.Path] = true
	}
	builtIn := builtInActors(s, isService)
	type group struct{ kind, path string }
	var order []group
	members := make(map[group][]Actor)
	for _, a := range s.Actors {
		g := group{troubleOf(a), unnumbered(a.Path)}
		if g.kind == "" || g.kind == "Full" && builtIn(a.Path) {
			continue
		}
		if isService[parentOf(a.Path)] {
			g.path = parentOf(a.Path)
		}
		if members[g] == nil {
			order = append(order, g)
		}
		members[g] = append(members[g], a)
	}
	for _, g := range order {
		list := members[g]
		worst := slices.MaxFunc(list, func(a, b Actor) int { return cmp.Compare(a.Busy, b.Busy) })
		switch {
		case len(list) == 1 && isService[g.path]:
			d.add(g.kind, g.path, "%s", explain(g.kind, worst))
		case len(list) == 1:
			d.add(g.kind, cmp.Or(worst.Path, "/"), "%s", explain(g.kind, worst))
		case isService[g.path]:
			d.add(g.kind, g.path, "%d handlers; the worst: %s", len(list), explain(g.kind, worst))
		default:
			d.add(g.kind, g.path, "%d actors; the worst: %s", len(list), explain(g.kind, worst))
		}
	}
}

// builtInActors returns a test for the actors of a service, server, client or cluster.
// Their mailboxes fill under any heavy load, so it is their reports that tell of trouble.
func builtInActors(s Snapshot, isService map[string]bool) func(path string) bool {
	roots := make(map[string]bool)
	for _, server := range s.Servers {
		roots[server.Path] = true
	}
	for _, client := range s.Clients {
		roots[client.Path] = true
	}
	for _, cluster := range s.Clusters {
		roots[cluster.Path] = true
	}
	return func(path string) bool {
		if isService[path] || isService[parentOf(path)] { // a handler's children are the user's
			return true
		}
		for path != "" && !roots[path] {
			path = parentOf(path)
		}
		return path != ""
	}
}

// troubleOf returns the kind of an actor's own problem, or "".
func troubleOf(a Actor) string {
	switch {
	case a.Depth == 0 && a.State == actor.Stopping:
		return "Stopping"
	case a.State == actor.Restarting:
		return "Down"
	case a.Stuck():
		return "Stuck"
	case a.Full():
		return "Full"
	}
	return ""
}

func explain(kind string, a Actor) string {
	switch kind {
	case "Stopping":
		return "the system is stopping"
	case "Down":
		return "waiting to restart" + when(a.LastCrash != "", " after "+a.LastCrash)
	case "Full":
		return fmt.Sprintf("its mailbox of %d is full", a.Capacity)
	}
	return fmt.Sprintf("%v on %s", units.Brief(a.Busy), cmp.Or(a.Method, "one message")) +
		when(a.Key != "", fmt.Sprintf(" for the key %q", a.Key)) +
		when(a.Queued > 0, fmt.Sprintf(", with %d waiting", a.Queued)) +
		when(a.Full(), fmt.Sprintf(", and its mailbox of %d is full", a.Capacity))
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

func (d *diagnosis) service(s Service) {
	var full, refusing, failing []string
	for _, lane := range s.Lanes {
		if lane.Full() {
			full = append(full, fmt.Sprintf("%s in the %s lane", units.Plural(lane.Queued, "call"), lane.Name))
		}
	}
	for _, m := range s.Methods {
		r := m.Recent
		if offered := r.Calls + r.Refused; share(r.Refused, offered) >= troubledShare {
			refusing = append(refusing, fmt.Sprintf("%s refused %s: %s", m.Name, portion(r.Refused, offered), r.Refusal))
		}
		hopeless := r.Failed >= hopelessCalls && share(r.Failed, r.Calls) >= hopelessShare
		if hopeless || share(r.Faults, r.Calls) >= troubledShare {
			failing = append(failing, fmt.Sprintf("%s failed %s: %s", m.Name, portion(r.Failed, r.Calls), r.Failure))
		}
	}
	d.addAll("Full", s.Path, full)
	d.addAll("Refusing", s.Path, refusing)
	d.addAll("Failing", s.Path, failing)
	if wait := s.Recent.Wait.P50; wait >= StuckAfter {
		d.add("Late", s.Path, "most calls wait %v or more in the queue", units.Brief(wait))
	}
}

func (d *diagnosis) addAll(kind, path string, reasons []string) {
	const most = 3
	if len(reasons) > most {
		reasons = append(reasons[:most], fmt.Sprintf("and %d more", len(reasons)-most))
	}
	if len(reasons) > 0 {
		d.add(kind, path, "%s", strings.Join(reasons, "; "))
	}
}

// share is at most 1, though a stream can fail long after it counted as a call.
func share(part, whole uint64) float64 { return float64(part) / float64(max(part, whole, 1)) }

func portion(part, whole uint64) string {
	return fmt.Sprintf("%.0f%% of %s in %v", 100*share(part, whole), units.Plural(int(max(part, whole)), "call"), dispatch.RecentSpan)
}

func (d *diagnosis) server(s Server) {
	if s.Budget > 0 && float64(s.BudgetUsed) >= spentBudget*float64(s.Budget) {
		d.add("Full", s.Path, "its budget of %.4g MiB is spent", float64(s.Budget)/(1<<20))
	}
	offered := s.RecentRequests + s.RecentRefused
	if refused := share(s.RecentRefused, offered); refused >= troubledShare {
		d.add("Refusing", s.Path, "it refused %.0f%% of the last %s, for want of budget or of such a method", 100*refused, units.Plural(int(offered), "request"))
	}
	offered += s.RecentDenied
	if denied := share(s.RecentDenied, offered); s.RecentDenied >= hopelessCalls && denied >= hopelessShare {
		d.add("Refusing", s.Path, "it denied %.0f%% of the last %s, for want of a credential or of permission", 100*denied, units.Plural(int(offered), "request"))
	}
}

// clients gives one line to each server that cannot be reached.
func (d *diagnosis) clients(clients []Client) {
	seen := make(map[string]bool)
	for _, c := range clients {
		if c.Trouble != "" && !seen[c.Addr] {
			seen[c.Addr] = true
			d.add("Down", c.Path, "%.500s", c.Trouble)
		}
	}
}

func (d *diagnosis) cluster(c Cluster) {
	if c.Trouble != "" {
		d.add("Down", c.Path, "this node cannot serve: %s", c.Trouble)
	}
	if c.Unowned > 0 {
		d.add("Down", c.Path, "no node owns %d of %d shards", c.Unowned, c.Shards)
	}
	if c.ReminderDelay > lateReminder {
		d.add("Late", c.Path, "%s due, the oldest for %v", units.Plural(c.DueReminders, "reminder"), units.Brief(c.ReminderDelay))
	}
}

// crashes gives a line to the latest recent crash of each service, and of each other actor.
func (d *diagnosis) crashes(crashes []Crash, now time.Time) {
	seen := make(map[string]bool)
	for _, c := range crashes {
		path := cmp.Or(c.Service, c.Path)
		if now.Sub(c.Time) > dispatch.RecentSpan || seen[path] {
			continue
		}
		seen[path] = true
		d.add("Crashed", path, "%s%.500s (%s)", when(c.Key != "", fmt.Sprintf("the key %q: ", c.Key)), c.Text, units.Plural(c.Count, "time"))
	}
}
