package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/stagecoach/stagecoach/bench/harness"
)

type workload struct{ suite, name string }

var charted = []workload{
	{"rpc", "64x64B"}, {"rpc", "512x64B"},
	{"rpc", "64x4KiB"}, {"rpc", "1x64B"},
	{"wide", "8x1MiB"}, {"wide", "256clients"},
	{"rpc", "64xRecord"},
}

type chart struct {
	conditions
	panels []panel
}

// conditions are those of a run. The caption states them for the whole chart.
type conditions struct {
	Go, Platform, GOGC, Time string
	GOMAXPROCS, Rounds       int
}

func (c conditions) String() string {
	return fmt.Sprintf("%s %s, GOMAXPROCS=%d, GOGC=%s, median of %d × %s", c.Go, c.Platform, c.GOMAXPROCS, c.GOGC, c.Rounds, c.Time)
}

// panel is one workload. It has the subject's bar and at least one more, fastest first.
type panel struct {
	title string
	bars  []bar
}

type bar struct {
	library string
	rate    float64
}

func (b bar) isSubject() bool { return b.library == harness.Subject }
func (b bar) isPeer() bool    { return !b.isSubject() }

// read takes a series of reports. Of two results for one workload, the later counts.
func read(in io.Reader) (chart, error) {
	var c chart
	results := map[workload]harness.Result{}
	for reports := json.NewDecoder(in); ; {
		var report struct {
			conditions
			Results []harness.Result
		}
		if err := reports.Decode(&report); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return c, fmt.Errorf("the input is not the output of go run . -json: %w", err)
		}
		if len(results) > 0 && report.conditions != c.conditions {
			return c, fmt.Errorf("the runs differ: one has %q, another %q; repeat them alike", c.conditions, report.conditions)
		}
		c.conditions = report.conditions
		for _, r := range report.Results {
			results[workload{r.Suite, r.Workload}] = r
		}
	}
	for _, w := range charted {
		p, err := newPanel(results[w])
		if err != nil {
			return c, fmt.Errorf("%s %s: %w; add the output of go run . -suite %[1]s -only %[2]s -json", w.suite, w.name, err)
		}
		c.panels = append(c.panels, p)
	}
	return c, nil
}

func newPanel(r harness.Result) (panel, error) {
	p := panel{title: r.About}
	if len(r.Rows) == 0 {
		return p, errors.New("the input lacks this workload")
	}
	for _, row := range r.Rows {
		if row.Floor {
			continue
		}
		rate := row.Median[harness.Rate.Key]
		if rate <= 0 { // to leave it out could turn a loss into a win
			return p, fmt.Errorf("%q has no rate: %q", row.Peer, row.Error)
		}
		p.bars = append(p.bars, bar{row.Peer, rate})
	}
	if !slices.ContainsFunc(p.bars, bar.isSubject) || !slices.ContainsFunc(p.bars, bar.isPeer) {
		return p, fmt.Errorf("the chart needs %s and at least one peer", harness.Subject)
	}
	slices.SortStableFunc(p.bars, func(a, b bar) int { return cmp.Compare(b.rate, a.rate) })
	return p, nil
}
