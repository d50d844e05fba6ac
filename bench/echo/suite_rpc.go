package echo

import "github.com/stagecoach/stagecoach/bench/harness"

func init() {
	harness.Register("rpc", rpcSuite)
	harness.Register("tls", tlsSuite)
}

func rpcSuite() []harness.Workload {
	workload := func(name, about string, s Setup, rates ...harness.Target) harness.Workload {
		allocs := []harness.Target{{Metric: harness.LibraryAllocs, Bound: 3}, {Metric: harness.ServerAllocs, Bound: 3}}
		return s.Workload(name, about, peers, append(rates, allocs...)...)
	}
	return []harness.Workload{
		workload("64x64B", "64 callers, 64 B", Setup{Callers: 64, Size: 64}, harness.Faster(3, harness.BestPeer)),
		workload("512x64B", "512 callers, 64 B", Setup{Callers: 512, Size: 64}, harness.Faster(4, harness.BestPeer)),
		workload("64x4KiB", "64 callers, 4 KiB", Setup{Callers: 64, Size: 4 << 10}, harness.Faster(2, harness.BestPeer)),
		workload("1x64B", "1 caller, 64 B", Setup{Callers: 1, Size: 64}, harness.Faster(2, GRPC), harness.Faster(1.15, netRPC)),
		recordWorkload(),
	}
}

func tlsSuite() []harness.Workload {
	s := Setup{Callers: 64, Size: 64, TLS: true}
	return []harness.Workload{s.Workload("64x64B", "64 callers, 64 B, TLS 1.3", []Peer{Stagecoach, grpcPeer}, harness.Faster(3, GRPC))}
}
