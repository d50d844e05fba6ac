package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Options says what to run. Empty filters allow everything.
type Options struct {
	Suites  []string // registered names, or "all"
	Only    []string // workloads
	Peers   []string
	Rounds  int
	Time    time.Duration // measured time of one round
	Profile string        // directory for profiles; none if empty
	Shrink  int           // divides large fixed counts, for smoke tests
}

// Result is what one workload came to.
type Result struct {
	Suite    string    `json:"suite"`
	Workload string    `json:"workload"`
	About    string    `json:"about"`
	Columns  []Metric  `json:"columns"`
	Rows     []Row     `json:"rows"`
	Verdicts []Verdict `json:"targets"`
}

// Row is one library's figures. If a round failed, it has an error and no median.
type Row struct {
	Peer   string   `json:"peer"`
	Floor  bool     `json:"floor,omitempty"`
	Median Values   `json:"median,omitempty"`
	Rounds []Values `json:"rounds,omitempty"`
	Error  string   `json:"error,omitempty"`
}

// Run measures the chosen workloads and hands over each result as it is ready.
// An entry that fails does not stop the others; its error is returned at the end.
func Run(ctx context.Context, o Options, each func(Result)) error {
	if o.Rounds < 1 || o.Time <= 0 {
		return errors.New("rounds and time must be above zero")
	}
	suites, err := selectSuites(o)
	if err != nil {
		return err
	}
	if o.Profile != "" {
		if err := os.MkdirAll(o.Profile, 0o750); err != nil {
			return err
		}
	}
	var failures []error
	for _, s := range suites {
		for _, w := range s.Workloads {
			result := runWorkload(ctx, o, s.Name, w)
			if ctx.Err() != nil {
				return ctx.Err()
			}
			each(result)
			for _, row := range result.Rows {
				if row.Error != "" {
					failures = append(failures, fmt.Errorf("%s, %s: %s", w.Name, row.Peer, row.Error))
				}
			}
		}
	}
	return errors.Join(failures...)
}

func runWorkload(ctx context.Context, o Options, suite string, w Workload) Result {
	rows := make([]Row, len(w.Entries))
	for i, e := range w.Entries {
		rows[i] = Row{Peer: e.Peer, Floor: e.Floor}
	}
	// Peers take turns, and a different one goes first each round, so that drift favours none.
	for round := range o.Rounds {
		for turn := range rows {
			row := &rows[(round+turn)%len(rows)]
			if row.Error != "" {
				continue
			}
			j := job{Suite: suite, Workload: w.Name, Peer: row.Peer, Time: o.Time, Shrink: o.Shrink}
			if o.Profile != "" {
				name := fmt.Sprintf("%s_%s_%s_%d", suite, w.Name, row.Peer, round+1)
				j.Profile = filepath.Join(o.Profile, strings.ReplaceAll(name, "/", "-"))
			}
			values, err := runRound(ctx, j)
			if err != nil {
				row.Error = err.Error()
				continue
			}
			row.Rounds = append(row.Rounds, values)
		}
	}
	for i, row := range rows {
		if row.Error == "" {
			rows[i].Median = medians(row.Rounds)
		}
	}
	result := Result{Suite: suite, Workload: w.Name, About: w.About, Columns: w.Columns, Rows: rows}
	for _, t := range w.Targets {
		result.Verdicts = append(result.Verdicts, t.Judge(rows))
	}
	return result
}

func runRound(ctx context.Context, j job) (Values, error) {
	limit := 2*time.Minute + 20*j.Time
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	scratch, err := os.MkdirTemp("", "bench")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	p, err := startProcess(ctx, scratch)
	if err != nil {
		return nil, err
	}
	defer p.kill()
	a, err := p.ask(j)
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return nil, fmt.Errorf("round still running after %v", limit)
	}
	return a.Values, err
}

func medians(rounds []Values) Values {
	samples := map[string][]float64{}
	for _, values := range rounds {
		for key, v := range values {
			samples[key] = append(samples[key], v)
		}
	}
	result := Values{}
	for key, s := range samples {
		slices.Sort(s)
		result[key] = (s[(len(s)-1)/2] + s[len(s)/2]) / 2
	}
	return result
}
