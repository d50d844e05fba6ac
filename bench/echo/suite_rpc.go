package echo

import "github.com/stagecoach/stagecoach/bench/harness"

func init() { harness.Register("rpc", rpcSuite) }

func rpcSuite() []harness.Workload {
	targets := func(times float64, against string) []harness.Target {
		return []harness.Target{
			{Metric: harness.Rate, Bound: times, Against: against},
			{Metric: harness.LibraryAllocs, Bound: 3},
			{Metric: harness.ServerAllocs, Bound: 3},
		}
	}
	return []harness.Workload{
		{
			Name: "64x64B", About: "64 callers, 64 B", Columns: harness.CallColumns,
			Entries: Setup{Callers: 64, Size: 64}.Entries(closedLoop),
			Targets: targets(3, harness.BestPeer),
		},
		{
			Name: "512x64B", About: "512 callers, 64 B", Columns: harness.CallColumns,
			Entries: Setup{Callers: 512, Size: 64}.Entries(closedLoop),
			Targets: targets(4, harness.BestPeer),
		},
		{
			Name: "64x4KiB", About: "64 callers, 4 KiB", Columns: harness.CallColumns,
			Entries: Setup{Callers: 64, Size: 4 << 10}.Entries(closedLoop),
			Targets: targets(2, harness.BestPeer),
		},
		{
			Name: "1x64B", About: "1 caller, 64 B", Columns: harness.CallColumns,
			Entries: Setup{Callers: 1, Size: 64}.Entries(closedLoop),
			Targets: targets(2, GRPC),
		},
		recordWorkload(),
	}
}

func closedLoop(r *harness.Round, s Setup, p Peer) error {
	server, err := r.StartServer("")
	if err != nil {
		return err
	}
	calls, err := s.Connect(p, server.Endpoint)
	if err != nil {
		return err
	}
	return r.Calls(calls)
}
