// Package harness runs benchmark suites and reports on them.
//
// A [Suite] lists workloads, and a [Workload] has an [Entry] for each library.
// Every round of every entry runs in a fresh process, which starts its servers
// in processes of their own and measures them through a [Round].
//
// To add a suite, call [Register] from an init function. Child processes are
// this same program, and find their entry by name.
package harness

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Subject names the library that targets are about.
const Subject = "stagecoach"

// Suite is a set of workloads that the -suite flag selects.
type Suite struct {
	Name      string
	Workloads []Workload
}

// Workload is one table of the report.
type Workload struct {
	Name    string // for -only and for file names
	About   string
	Columns []Metric
	Targets []Target
	Entries []Entry
}

// Entry is one library's way of doing a workload.
type Entry struct {
	Peer  string
	Floor bool // shown for scale, never counted as the best peer

	// Serve starts a server and returns while it runs. It is called in the
	// process that Round.StartServer starts, with the same argument.
	Serve func(arg string) (Endpoint, error)

	// Run measures one round. Its process ends afterwards, so it need close nothing.
	Run func(*Round) error
}

// Served returns an entry with one server, which is running when run is called.
func Served(peer string, serve func() (Endpoint, error), run func(*Round, *Server) error) Entry {
	return Entry{
		Peer:  peer,
		Serve: func(string) (Endpoint, error) { return serve() },
		Run: func(r *Round) error {
			server, err := r.StartServer("")
			if err != nil {
				return err
			}
			return run(r, server)
		},
	}
}

var registered = map[string]func() []Workload{}

// Register adds a suite. Its workloads are built after every init function has run.
func Register(name string, workloads func() []Workload) {
	if registered[name] != nil {
		panic("suite registered twice: " + name)
	}
	registered[name] = workloads
}

// SuiteNames lists the registered suites in alphabetical order.
func SuiteNames() []string {
	return slices.Sorted(maps.Keys(registered))
}

// selectSuites returns what the options ask for, and refuses a filter that matches nothing.
func selectSuites(o Options) ([]Suite, error) {
	names := o.Suites
	if slices.Contains(names, "all") {
		names = SuiteNames()
	}
	var suites []Suite
	var workloads, peers []string
	for _, name := range names {
		if registered[name] == nil {
			return nil, fmt.Errorf("no suite %q: choose from %s or all", name, strings.Join(SuiteNames(), ", "))
		}
		suite := Suite{Name: name}
		for _, w := range registered[name]() {
			workloads = append(workloads, w.Name)
			if !allows(o.Only, w.Name) {
				continue
			}
			for _, e := range w.Entries {
				peers = append(peers, e.Peer)
			}
			w.Entries = slices.DeleteFunc(w.Entries, func(e Entry) bool { return !allows(o.Peers, e.Peer) })
			suite.Workloads = append(suite.Workloads, w)
		}
		suites = append(suites, suite)
	}
	if err := known("workload", o.Only, workloads); err != nil {
		return nil, err
	}
	return suites, known("peer", o.Peers, peers)
}

func allows(filter []string, name string) bool {
	return len(filter) == 0 || slices.Contains(filter, name)
}

func known(kind string, wanted, offered []string) error {
	slices.Sort(offered)
	offered = slices.Compact(offered)
	for _, name := range wanted {
		if !slices.Contains(offered, name) {
			return fmt.Errorf("no %s %q in this selection: choose from %s", kind, name, strings.Join(offered, ", "))
		}
	}
	return nil
}
