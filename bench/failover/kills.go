package failover

import (
	"context"

	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

var kills = harness.Gain("kills", "kills")

func killWorkload() harness.Workload {
	return harness.Workload{
		Name:    "kills",
		About:   "64 callers make idempotent calls; again and again a third provider joins and gets calls, and the oldest gets SIGKILL",
		Columns: append([]harness.Metric{kills}, harness.FaultColumns...),
		Targets: []harness.Target{{Metric: harness.FailedCalls}, {Metric: harness.LongestCall, Bound: 100}},
		Entries: []harness.Entry{entry(harness.Subject, func(r *harness.Round, url string) error {
			return underLoad(r, url, conn.ClientConfig{}, func(f *fleet) error {
				for i := range r.Count(100) {
					if err := f.grow(); err != nil {
						return err
					}
					f.servers[i].Kill()
					r.Set(kills, float64(i+1))
				}
				return nil
			})
		})},
	}
}

// fleet is the providers of one round, oldest first.
type fleet struct {
	round   *harness.Round
	url     string
	proxy   dispatch.Target
	servers []*harness.Server
}

// grow starts a provider, and returns when the proxy has sent it a call.
func (f *fleet) grow() error {
	server, err := f.round.StartServer(f.url)
	if err != nil {
		return err
	}
	f.servers = append(f.servers, server)
	return harness.Call(func(ctx context.Context) error {
		for {
			id, err := pid.Call(ctx, f.proxy, 0)
			if err != nil || id == server.Pid() {
				return err
			}
		}
	}).Once()
}

// underLoad runs trouble while callers use two providers.
func underLoad(r *harness.Round, url string, client conn.ClientConfig, trouble func(*fleet) error) error {
	proxy, err := lookup(url, client)
	if err != nil {
		return err
	}
	f := &fleet{round: r, url: url, proxy: proxy}
	for range 2 {
		if err := f.grow(); err != nil {
			return err
		}
	}
	return r.CallsDuring(echoes(proxy), func() error { return trouble(f) })
}
