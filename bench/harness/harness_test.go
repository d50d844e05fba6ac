package harness_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/bench/harness"
)

var sink *[64]byte

func TestMain(m *testing.M) {
	harness.Register("fake", func() []harness.Workload {
		return []harness.Workload{{Name: "calls", Columns: harness.CallColumns, Entries: []harness.Entry{
			fake("allocates", func(context.Context) error { sink = new([64]byte); return nil }),
			fake("fails", func(context.Context) error { return errors.New("wrong reply") }),
		}}}
	})
	harness.RunIfChild()
	os.Exit(m.Run())
}

func fake(name string, call harness.Call) harness.Entry {
	serve := func() (harness.Endpoint, error) { return harness.Endpoint{}, nil }
	return harness.Served(name, serve, func(r *harness.Round, _ *harness.Server) error { return r.Calls([]harness.Call{call}) })
}

func runFake(t *testing.T, o harness.Options) (result harness.Result, err error) {
	o.Suites, o.Rounds, o.Time = []string{"fake"}, 1, 50*time.Millisecond
	err = harness.Run(t.Context(), o, func(r harness.Result) { result = r })
	return result, err
}

func TestAllocationsAreChargedToTheRightSide(t *testing.T) {
	result, err := runFake(t, harness.Options{Peers: []string{"allocates"}})
	require.NoError(t, err)
	median := result.Rows[0].Median
	assert.InDelta(t, 1, median[harness.LibraryAllocs.Key], 0.1)
	assert.InDelta(t, 0, median[harness.ServerAllocs.Key], 0.1)
}

func TestAFailedEntryIsReportedAndOthersStillRun(t *testing.T) {
	result, err := runFake(t, harness.Options{})
	require.ErrorContains(t, err, "calls, fails: wrong reply")
	assert.Positive(t, result.Rows[0].Median[harness.Rate.Key])
	assert.Empty(t, result.Rows[1].Median)
	assert.Contains(t, result.Table(), "failed")
}

func TestBothProcessesAreProfiled(t *testing.T) {
	dir := t.TempDir()
	_, err := runFake(t, harness.Options{Peers: []string{"allocates"}, Profile: dir})
	require.NoError(t, err)
	for _, kind := range []string{"client.cpu", "client.allocs", "server1.cpu", "server1.allocs"} {
		info, err := os.Stat(filepath.Join(dir, "fake_calls_allocates_1_"+kind+".pprof"))
		require.NoError(t, err)
		assert.Positive(t, info.Size())
	}
}

func TestAnUnknownNameListsTheChoices(t *testing.T) {
	_, err := runFake(t, harness.Options{Peers: []string{"other"}})
	require.ErrorContains(t, err, "choose from allocates, fails")
	_, err = runFake(t, harness.Options{Only: []string{"other"}})
	require.ErrorContains(t, err, "choose from calls")
}

func TestQuantilesAreWithinThreePercent(t *testing.T) {
	for _, step := range []time.Duration{10 * time.Nanosecond, time.Microsecond, time.Millisecond} {
		var h harness.Histogram
		for i := range time.Duration(10_000) {
			h.Add(i * step)
		}
		assert.InEpsilon(t, float64(5000*step), float64(h.Quantile(0.5)), 0.03)
		assert.InEpsilon(t, float64(9900*step), float64(h.Quantile(0.99)), 0.03)
	}
}

func TestTargetsAreJudgedAgainstTheRightPeer(t *testing.T) {
	row := func(peer string, rate, p99 float64) harness.Row {
		return harness.Row{Peer: peer, Floor: peer == "floor", Median: harness.Values{harness.Rate.Key: rate, harness.P99.Key: p99}}
	}
	rows := []harness.Row{row(harness.Subject, 300, 20), row("slow", 50, 40), row("quick", 100, 10), row("floor", 900, 1)}
	for target, want := range map[harness.Target]string{
		{Metric: harness.Rate, Bound: 3, Against: harness.BestPeer}: "met: ops/s at least 3x the best peer; got 3.00x quick",
		{Metric: harness.Rate, Bound: 7, Against: "slow"}:           "missed: ops/s at least 7x slow; got 6.00x slow",
		{Metric: harness.P99, Bound: 1, Against: harness.BestPeer}:  "missed: p99 µs at most 1x the best peer; got 2.00x quick",
		{Metric: harness.P99, Bound: 25}:                            "met: p99 µs at most 25; got 20.0",
		{Metric: harness.Rate, Bound: 1, Against: "absent"}:         "not measured: ops/s at least 1x absent",
	} {
		assert.Equal(t, want, target.Judge(rows).String())
	}

	best := harness.Target{Metric: harness.Rate, Bound: 1, Against: harness.BestPeer}
	assert.Equal(t, harness.Unmeasured, best.Judge(append(rows, harness.Row{Peer: "broken", Error: "crashed"})).Status)
}
