package echo

import (
	"errors"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stagecoach/stagecoach/bench/harness"
)

func init() { harness.Register("wide", wideSuite) }

var (
	shareOfIdeal  = harness.Gain("percent_of_ideal", "% of ideal rate")
	largeRate     = harness.Gain("large_per_second", "16 MiB calls/s")
	serverMemory  = harness.Cost("server_bytes_per_connection", "server B/conn")
	warmMemory    = harness.Cost("server_bytes_per_used_connection", "server B/conn, just used")
	clientMemory  = harness.Cost("client_bytes_per_connection", "client B/conn")
	serverIdleCPU = harness.Cost("server_cpu_percent", "server % of a core")
	clientIdleCPU = harness.Cost("client_cpu_percent", "client % of a core")
)

func wideSuite() []harness.Workload {
	// The pipeline has one handler, and fixed buffers.
	others := slices.DeleteFunc(slices.Clone(peers), func(p Peer) bool { return p.Name == pipelinePeer.Name })
	return []harness.Workload{
		Setup{Callers: 8, Size: 1 << 20}.Workload("8x1MiB", "8 callers, 1 MiB", peers, harness.Faster(1.2, harness.BestPeer)),
		Setup{Clients: 256, Callers: 1, Size: 64}.Workload("256clients", "256 clients, 1 caller each, 64 B", peers,
			harness.Faster(2, GRPC), harness.Faster(1, netRPC)),
		{
			Name: "slow", About: "1,000 callers, 64 B, the handler waits 10 ms",
			Columns: append([]harness.Metric{shareOfIdeal}, harness.CallColumns...),
			Entries: Setup{Callers: 1000, Size: 64, Wait: 10 * time.Millisecond}.entries(slowHandler, others...),
			Targets: []harness.Target{{Metric: shareOfIdeal, Bound: 90}},
		},
		{
			// ttrpc refuses messages above 4 MiB, and the others do not share a connection.
			Name: "mixed", About: "8 callers of 64 B beside 2 of 16 MiB, on one client",
			Columns: []harness.Metric{harness.Rate, harness.P50, harness.P99, harness.P999, largeRate},
			Entries: Setup{Callers: 8, Size: 64, Mixed: true}.entries(besideLargeCalls, Stagecoach, grpcPeer, netRPCPeer),
			Targets: []harness.Target{{Metric: harness.P99, Bound: 1, Against: GRPC}},
		},
		{
			Name: "idle", About: "10,000 connections, idle after one call; live heap and stacks",
			Columns: []harness.Metric{serverMemory, warmMemory, clientMemory, serverIdleCPU, clientIdleCPU},
			Entries: Setup{Clients: 10_000, Callers: 1, Size: 64}.entries(idleConnections, others...),
			Targets: []harness.Target{
				{Metric: serverMemory, Bound: 0.5, Against: GRPC},
				{Metric: clientMemory, Bound: 1, Against: GRPC},
				{Metric: serverIdleCPU, Bound: 1},
			},
		},
	}
}

func slowHandler(r *harness.Round, s Setup, p Peer, server *harness.Server) error {
	if err := closedLoop(r, s, p, server); err != nil {
		return err
	}
	ideal := float64(s.Callers) / s.Wait.Seconds()
	r.Set(shareOfIdeal, 100*r.Get(harness.Rate)/ideal)
	return nil
}

func besideLargeCalls(r *harness.Round, s Setup, p Peer, server *harness.Server) error {
	client, err := p.Dial(s, server.Endpoint)
	if err != nil {
		return err
	}
	small, smallErr := client.Checked(s.Callers, s.Size)
	large, largeErr := client.Checked(2, 16<<20)
	if err := errors.Join(smallErr, largeErr); err != nil {
		return err
	}

	var stop atomic.Bool
	var finished atomic.Int64
	start := time.Now()
	err = harness.Parallel(len(large)+1, func(i int) error {
		if i == len(large) {
			defer stop.Store(true)
			return r.Calls(small)
		}
		for !stop.Load() {
			if err := large[i].Once(); err != nil {
				return err
			}
			finished.Add(1)
		}
		return nil
	})
	r.Set(largeRate, float64(finished.Load())/time.Since(start).Seconds())
	return err
}

// idleConnections watches for four times the round's time. Work on a longer
// period, such as pings, shows only with a longer -time.
func idleConnections(r *harness.Round, s Setup, p Peer, server *harness.Server) error {
	s.Clients = r.Count(s.Clients)
	serverBefore, err := server.Memory()
	if err != nil {
		return err
	}
	clientBefore := harness.LiveMemory()
	calls, err := s.Connect(p, server.Endpoint)
	if err != nil {
		return err
	}
	for _, call := range calls {
		if err := call.Once(); err != nil {
			return err
		}
	}

	serverWarm, err := server.Memory()
	if err != nil {
		return err
	}
	r.Set(warmMemory, float64(serverWarm.Total()-serverBefore.Total())/float64(s.Clients))

	time.Sleep(16 * r.Time) // by default 8 s: too soon for any library to close a connection as idle
	serverAfter, err := server.Memory()
	if err != nil {
		return err
	}
	r.Set(serverMemory, float64(serverAfter.Total()-serverBefore.Total())/float64(s.Clients))
	r.Set(clientMemory, float64(harness.LiveMemory().Total()-clientBefore.Total())/float64(s.Clients))

	time.Sleep(r.Time) // lets the collector finish
	spent, err := r.Measure(func() error { time.Sleep(4 * r.Time); return nil })
	if err != nil {
		return err
	}
	r.Set(serverIdleCPU, 100*spent.Servers.CPU.Seconds()/spent.Elapsed.Seconds())
	r.Set(clientIdleCPU, 100*spent.Client.CPU.Seconds()/spent.Elapsed.Seconds())
	runtime.KeepAlive(calls)
	return nil
}
