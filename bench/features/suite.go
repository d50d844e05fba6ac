// Package features holds the features suite: each of Stagecoach's features through each
// way of calling it, on inputs of odd sizes, and at ten times the usual counts.
package features

import "github.com/stagecoach/stagecoach/bench/harness"

func init() { harness.Register("features", suite) }

// A load is a size of body, and how many callers send it.
type load struct {
	name          string
	size, callers int
}

var (
	small  = load{"300B", 300, 12}
	medium = load{"37kB", 37_000, 12}
	large  = load{"3MB", 3_000_000, 3}
	loads  = []load{small, medium, large}
)

// bytes is the size for this round, which is less in a smoke test.
func (l load) bytes(r *harness.Round) int { return max(r.Count(l.size), small.size) }

var (
	cpu    = harness.Cost("cpu_us", "CPU µs")
	allocs = harness.Cost("allocs", "allocs")
	perKB  = harness.Cost("cpu_us_per_kb", "CPU µs/kB")

	columns = []harness.Metric{harness.Rate, cpu, perKB, allocs}
)

func suite() []harness.Workload {
	var all []harness.Workload
	for _, table := range []struct {
		name, about string
		entries     func(load) []harness.Entry
	}{
		{"calls", "echo calls of bytes", callEntries},
		{"flows", "one-way sends, and the items of a stream in each direction", flowEntries},
		{"codecs", "a nested order, encoded and decoded, and echoed over TCP and HTTP", codecEntries},
	} {
		for _, l := range loads {
			all = append(all, harness.Workload{
				Name: table.name + "-" + l.name, About: table.about, Columns: columns, Entries: table.entries(l),
			})
		}
	}
	return append(all, commandWorkload(), callersWorkload(), scaleWorkload())
}

// row measures a service that is reached in one way. Its costs are the sum of those of
// the client and the server.
func row[C any](l load, name string, start starter, w way[C], run func(r *harness.Round, size int, c C) error) harness.Entry {
	return harness.Entry{
		Peer:  name,
		Serve: func(size string) (harness.Endpoint, error) { return w.serve(start, size) },
		Run: func(r *harness.Round) error {
			size := l.bytes(r)
			c, err := w.reach(r, start, size)
			if err != nil {
				return err
			}
			err = run(r, size, c)
			r.Set(cpu, r.Get(harness.ClientCPU)+r.Get(harness.ServerCPU))
			r.Set(allocs, r.Get(harness.ClientAllocs)+r.Get(harness.ServerAllocs))
			r.Set(perKB, r.Get(cpu)*1000/float64(size))
			return err
		},
	}
}
