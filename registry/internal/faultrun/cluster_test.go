package faultrun

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// Clusters have their own simulation, among the tests of registry/cluster, whose stores
// and links it shares. No package can import those, so each seed runs in a child process.

var clusterOutcome = regexp.MustCompile(`(succeeded|failed|not run|outcome unknown):(\d+)`)

// clusterSimulation builds that package's tests, and returns a function that runs one seed.
func clusterSimulation(t *testing.T, total tally) func(seed uint64) {
	const dir, test = "../../cluster", "TestHistoriesAreLinearizableThroughFaults"
	program := filepath.Join(t.TempDir(), "cluster.exe")
	output, err := exec.Command("go", "test", "-c", fmt.Sprint("-race=", hasRaceDetector()), "-o", program, dir).CombinedOutput()
	require.NoError(t, err, "%s", output)

	return func(seed uint64) {
		cmd := exec.Command(program, "-test.v", "-test.run", test, "-test.timeout", fmt.Sprint(hangAfter/2),
			"-cluster.seed", fmt.Sprint(seed), "-cluster.seeds", "1")
		cmd.Dir = dir
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
		outcomes := clusterOutcome.FindAllStringSubmatch(string(output), -1)
		require.NotEmpty(t, outcomes, "%s made no call:\n%s", test, output)
		for _, o := range outcomes {
			total["call "+o[1]] += must(strconv.Atoi(o[2]))
		}
	}
}

func hasRaceDetector() bool {
	build, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
