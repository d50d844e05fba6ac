//go:build unix

package failover

import (
	"slices"
	"syscall"
	"time"

	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/conn"
)

var (
	pingTimeout = harness.Cost("ping_timeout_ms", "ping time-out ms")
	stallShare  = harness.Cost("longest_call_over_timeout", "longest call ÷ time-out")
)

func freezeWorkloads() []harness.Workload {
	return []harness.Workload{{
		Name:    "freeze",
		About:   "64 callers make idempotent calls, and one of two providers gets SIGSTOP",
		Columns: slices.Concat(harness.FaultColumns, []harness.Metric{pingTimeout, stallShare}),
		Targets: []harness.Target{{Metric: harness.FailedCalls}, {Metric: stallShare, Bound: 1}},
		Entries: []harness.Entry{entry(harness.Subject, freeze)},
	}}
}

func freeze(r *harness.Round, url string) error {
	timeout := max(time.Duration(r.Count(5000))*time.Millisecond, 500*time.Millisecond) // the default, but for a smoke test
	err := underLoad(r, url, conn.ClientConfig{PeerTimeout: timeout}, func(f *fleet) error {
		time.Sleep(r.Time / 5)
		if err := syscall.Kill(f.servers[0].Pid(), syscall.SIGSTOP); err != nil {
			return err
		}
		time.Sleep(timeout + timeout/5)
		f.servers[0].Kill()
		return nil
	})
	r.Set(pingTimeout, harness.Millis(timeout))
	r.Set(stallShare, r.Get(harness.LongestCall)/harness.Millis(timeout))
	return err
}
