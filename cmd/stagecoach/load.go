package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/histogram"
	"github.com/stagecoach/stagecoach/internal/units"
)

const maxCallers = 10000

// loadReport is what load prints. Its latencies are those of calls that succeeded.
type loadReport struct {
	Calls, Failed      int
	Elapsed            time.Duration
	PerSecond          float64
	P50, P90, P99, Max time.Duration
	Histogram          []bar
	Errors             map[string]int // by code
}

// bar is the calls that took less than Below, and at least half of that.
type bar struct {
	Below time.Duration
	Calls int
}

// sample is the result of a call, or else marks the end of one caller's calls.
type sample struct {
	took time.Duration
	err  error
	last bool
}

func defineLoad(s *session, flags *flag.FlagSet) work {
	var c choice
	s.clientFlags(flags)
	c.flags(flags)
	calls := flags.Int("n", 10000, "`number` of calls")
	callers := flags.Int("c", 16, "`number` of callers; each waits for its reply before it calls again")
	duration := flags.Duration("duration", time.Minute, "start no call after this long")
	return func(ctx context.Context, operands []string) error {
		if *calls < 1 || *duration <= 0 || *callers < 1 || *callers > maxCallers {
			return usagef("-n and -duration must be positive, and -c from 1 to %d", maxCallers)
		}
		s.attempts = 1 // a retry would hide a refusal
		m, err := s.resolve(ctx, operands[0], operands[1], c)
		if err != nil {
			return err
		}
		if m.Shape != dispatch.Unary {
			return usagef("%v is a %s, and load repeats only plain methods", m, m.Shape)
		}
		request, err := s.request(ctx, m, operands[2:])
		if err != nil {
			return err
		}

		starting, cancel := context.WithTimeout(ctx, *duration)
		defer cancel()
		method := m.unary()
		report, first := s.measure(starting, *calls, *callers, func() error {
			_, err := ask(context.WithoutCancel(ctx), s, method, m.target, request)
			return err
		})
		if s.json {
			err = s.printJSON(report)
		} else {
			err = s.printLines(report.lines())
		}
		if first != nil {
			return fmt.Errorf("%d of %d calls failed, the first with: %s", report.Failed, report.Calls, first.Error())
		}
		return err
	}
}

// measure starts calls until ctx ends or there have been enough, and waits for all.
func (s *session) measure(ctx context.Context, calls, callers int, call func() error) (r loadReport, first error) {
	samples, start := make(chan sample, 4096), time.Now()
	for i := range callers {
		go func() {
			for n := i; n < calls && ctx.Err() == nil; n += callers {
				sent := time.Now()
				err := call()
				samples <- sample{took: time.Since(sent), err: err}
			}
			samples <- sample{last: true}
		}()
	}

	var latency histogram.Histogram
	r.Errors = make(map[string]int)
	progress := time.NewTicker(time.Second)
	defer progress.Stop()
	for running := callers; running > 0; {
		select {
		case <-progress.C:
			status(s.stderr, fmt.Sprintf("%d of %d calls, %d failed, %.0f a second", r.Calls, calls, r.Failed, float64(r.Calls)/time.Since(start).Seconds()))
		case x := <-samples:
			if x.last {
				running--
				continue
			}
			r.Calls++
			if x.err == nil {
				latency.Add(x.took)
				r.Max = max(r.Max, x.took)
				continue
			}
			code := dispatch.Application
			errors.As(x.err, &code)
			r.Errors[code.Error()]++
			r.Failed++
			if first == nil {
				first = x.err
			}
		}
	}
	status(s.stderr, "")
	r.Elapsed = time.Since(start)
	r.PerSecond = float64(r.Calls) / max(r.Elapsed, 1).Seconds()
	quantile := func(q float64) time.Duration { return min(latency.Quantile(q), r.Max) }
	r.P50, r.P90, r.P99 = quantile(0.5), quantile(0.9), quantile(0.99)
	r.Histogram = barsOf(&latency)
	return r, first
}

// barsOf returns a bar for each doubling, from the shortest latency to the longest.
func barsOf(latency *histogram.Histogram) (bars []bar) {
	for took, calls := range latency.Buckets() {
		if bars == nil {
			bars = []bar{{Below: 1 << bits.Len64(uint64(took))}}
		}
		for last := bars[len(bars)-1]; took >= last.Below; last = bars[len(bars)-1] {
			bars = append(bars, bar{Below: 2 * last.Below})
		}
		bars[len(bars)-1].Calls += int(calls)
	}
	return bars
}

func (r loadReport) lines() []string {
	lines := []string{fmt.Sprintf("%d calls in %v: %.0f a second, %d failed", r.Calls, units.Brief(r.Elapsed), r.PerSecond, r.Failed)}
	for _, code := range slices.Sorted(maps.Keys(r.Errors)) {
		lines = append(lines, fmt.Sprintf("  %s: %d", code, r.Errors[code]))
	}
	if len(r.Histogram) == 0 {
		return lines
	}
	lines = append(lines, fmt.Sprintf("p50 %v  p90 %v  p99 %v  max %v", units.Brief(r.P50), units.Brief(r.P90), units.Brief(r.P99), units.Brief(r.Max)), "")
	tallest := slices.MaxFunc(r.Histogram, func(a, b bar) int { return a.Calls - b.Calls }).Calls
	var t table
	for _, b := range r.Histogram {
		t.add(fmt.Sprint("< ", units.Brief(b.Below)), b.Calls, strings.Repeat("█", (40*b.Calls+tallest-1)/tallest))
	}
	return append(lines, t.lines()...)
}
