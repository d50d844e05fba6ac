package main

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/dispatch"
)

func TestTheJobOfASilentWorkerGoesToAnother(t *testing.T) {
	out, err := os.Create(filepath.Join(t.TempDir(), "out"))
	require.NoError(t, err)
	defer out.Close()
	defer func(stdout *os.File) { os.Stdout = stdout }(os.Stdout)
	os.Stdout = out
	main()

	printed, err := os.ReadFile(out.Name())
	require.NoError(t, err)
	paused := regexp.MustCompile(`"(left|right)" has gone silent.*\n`) // as they rightly have if the machine stands still
	assert.Equal(t, `"unlucky" has gone silent; job 1 goes to another worker
25 primes below 100
168 primes below 1000
1229 primes below 10000
`, paused.ReplaceAllString(string(printed), ""))
}

func TestHeartbeatsKeepAJobFromAPollThatEndsEmpty(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		coordinator, err := dispatch.Spawn(actortest.NewSystem(t), dispatch.Spec{}, newCoordinator)
		require.NoError(t, err)
		require.NoError(t, Run.Send(t.Context(), coordinator, 10))
		job, err := Take.Call(t.Context(), coordinator, "busy")
		require.NoError(t, err)
		go func() {
			for Heartbeat.Send(t.Context(), coordinator, job.ID) == nil {
				select {
				case <-time.After(heartbeat):
				case <-t.Context().Done():
				}
			}
		}()

		start := time.Now()
		none, err := Take.Call(t.Context(), coordinator, "idle")
		require.NoError(t, err)
		assert.Zero(t, none)
		assert.Equal(t, pollTime, time.Since(start))
	})
}
