package observe

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime/pprof"
	"strings"

	"github.com/google/pprof/profile"

	"github.com/stagecoach/stagecoach/bench/harness"
)

var (
	profileSamples = harness.Gain("samples", "profile samples")
	countingShare  = harness.Cost("counting_percent", "counting %")
	clockShare     = harness.Cost("counting_and_clock_percent", "with clock reads %")
)

// The counters cannot be turned off, since shedding and fair queueing act on some
// of them. So their cost is the share of a CPU profile that falls on, or under,
// the library's lines that count. The scheduler needs the clock reads too.
var (
	library   = regexp.MustCompile(`^github.com/stagecoach/stagecoach/(conn|dispatch)\.`)
	counts    = regexp.MustCompile(`\b(stats|totals)\.|\bm\.(Calls|RunTime)|busySince`)
	readsTime = regexp.MustCompile(`time\.Since\(`)
)

// counters runs client and server in this process, so that one profile has both.
func counters(r *harness.Round) error {
	server, err := serve("0")
	if err != nil {
		return err
	}
	calls, _, err := callers(server)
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

	var all, counting, clocked float64
	sources := make(map[string][]string)
	for _, sample := range p.Sample {
		code, err := libraryLines(sample, sources)
		if err != nil {
			return err
		}
		n := float64(sample.Value[0])
		if all += n; counts.MatchString(code) {
			counting += n
		} else if readsTime.MatchString(code) {
			clocked += n
		}
	}
	if all > 100 && len(sources) == 0 {
		return errors.New("the profile has no line of the library")
	}
	r.Set(profileSamples, all)
	r.Set(countingShare, 100*counting/max(all, 1))
	r.Set(clockShare, 100*(counting+clocked)/max(all, 1))
	return nil
}

// libraryLines returns the library's source lines on a sample's stack.
func libraryLines(sample *profile.Sample, sources map[string][]string) (string, error) {
	var code strings.Builder
	for _, location := range sample.Location {
		for _, line := range location.Line {
			file := line.Function.Filename
			if !library.MatchString(line.Function.Name) || !strings.HasSuffix(file, ".go") || line.Line == 0 {
				continue
			}
			if sources[file] == nil {
				text, err := os.ReadFile(file)
				if err != nil {
					return "", err
				}
				sources[file] = strings.Split(string(text), "\n")
			}
			code.WriteString(sources[file][line.Line-1])
		}
	}
	return code.String(), nil
}
