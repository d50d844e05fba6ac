package echo

import "github.com/stagecoach/stagecoach/bench/harness"

func init() { harness.Register("tls", tlsSuite) }

func tlsSuite() []harness.Workload {
	return []harness.Workload{{
		Name: "64x64B", About: "64 callers, 64 B, TLS 1.3", Columns: harness.CallColumns,
		Entries: Setup{Callers: 64, Size: 64, TLS: true}.Entries(closedLoop, harness.Subject, GRPC),
		Targets: []harness.Target{{Metric: harness.Rate, Bound: 3, Against: GRPC}},
	}}
}
