//go:build !unix

package failover

import "github.com/stagecoach/stagecoach/bench/harness"

// freezeWorkloads has none where there is no SIGSTOP.
func freezeWorkloads() []harness.Workload { return nil }
