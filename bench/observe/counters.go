package observe

import (
	"bytes"
	"fmt"
	"regexp"
	"runtime/pprof"

	"github.com/google/pprof/profile"

	"github.com/stagecoach/stagecoach/bench/echo"
	"github.com/stagecoach/stagecoach/bench/harness"
)

var (
	profileSamples = harness.Gain("samples", "profile samples")
	countingShare  = harness.Cost("counting_percent", "counting %")
)

// The counters cannot be turned off, so their cost is the share of a CPU profile that falls
// in the code that keeps percentiles and recent counts. The rest are single additions.
var counting = regexp.MustCompile(`stagecoach/(internal/histogram\.|dispatch\.\(\*recentCalls\))`)

// counters runs client and server in this process, so that one profile has both.
func counters(r *harness.Round) error {
	server, err := echo.Stagecoach.Serve(load, nil)
	if err != nil {
		return err
	}
	calls, err := load.Connect(echo.Stagecoach, server)
	if err != nil {
		return err
	}
	var raw bytes.Buffer
	if err := pprof.StartCPUProfile(&raw); err != nil {
		return fmt.Errorf("this workload takes its own profile; leave out -profile: %w", err)
	}
	r.Time *= 4 // a profile has only 100 samples a second
	err = r.Calls(calls)
	pprof.StopCPUProfile()
	if err != nil {
		return err
	}
	p, err := profile.Parse(&raw)
	if err != nil {
		return err
	}

	var all, counted float64
	for _, sample := range p.Sample {
		all += float64(sample.Value[0])
		if counts(sample) {
			counted += float64(sample.Value[0])
		}
	}
	r.Set(profileSamples, all)
	r.Set(countingShare, 100*counted/max(all, 1))
	return nil
}

// counts reports whether a sample has a counting function on its stack.
func counts(sample *profile.Sample) bool {
	for _, location := range sample.Location {
		for _, line := range location.Line {
			if counting.MatchString(line.Function.Name) {
				return true
			}
		}
	}
	return false
}
