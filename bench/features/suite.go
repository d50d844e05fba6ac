// Package features holds the features suite: each of Stagecoach's features through each
// way of calling it, on inputs of odd sizes, and at ten times the usual counts.
package features

import (
	"errors"
	"fmt"

	"github.com/stagecoach/stagecoach/bench/harness"
)

func init() { harness.Register("features", suite) }

// A load is a size of body, and how many callers send it.
type load struct {
	name          string
	size, callers int
}

var (
	small = load{"300B", 300, 12}
	loads = []load{small, {"37kB", 37_000, 12}, {"3MB", 3_000_000, 3}}
)

// bytes is the size for this round, which is less in a smoke test.
func (l load) bytes(r *harness.Round) int { return max(r.Count(l.size), small.size) }

var (
	cpu    = harness.Cost("cpu_us", "CPU µs")
	allocs = harness.Cost("allocs", "allocs")
	perKB  = harness.Cost("cpu_us_per_kb", "CPU µs/kB")

	columns = []harness.Metric{harness.Rate, cpu, perKB, allocs}
)

var errWrong = errors.New("what arrived differs from what was sent")

func suite() []harness.Workload {
	var all []harness.Workload
	for _, table := range []struct {
		name, about string
		entries     func(load) []harness.Entry
	}{
		{"calls", "echo calls of bytes", callEntries},
		{"flows", "one-way sends, and the items of a stream", flowEntries},
		{"codecs", "a nested order, encoded and decoded, and echoed over TCP", codecEntries},
	} {
		for _, l := range loads {
			all = append(all, harness.Workload{
				Name: table.name + "-" + l.name, About: table.about, Columns: columns, Entries: table.entries(l),
			})
		}
	}
	return append(all, commandWorkload(), callersWorkload(), scaleWorkload())
}

// entry makes a row whose costs are the sum of those of the client and the server.
func (l load) entry(name string, w way, run func(r *harness.Round, size int) error) harness.Entry {
	return harness.Entry{Peer: name, Serve: w.serve, Run: func(r *harness.Round) error {
		if err := run(r, l.bytes(r)); err != nil {
			return err
		}
		r.Set(cpu, r.Get(harness.ClientCPU)+r.Get(harness.ServerCPU))
		r.Set(allocs, r.Get(harness.ClientAllocs)+r.Get(harness.ServerAllocs))
		r.Set(perKB, r.Get(cpu)*1000/float64(l.bytes(r)))
		return nil
	}}
}

func expect[T comparable](got, want T, err error) error {
	if err == nil && got != want {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return err
}
