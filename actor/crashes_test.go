package actor_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/actor/actortest"
)

func TestASnapshotRemembersCrashesAfterTheirActorsHaveGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sys, start := actortest.NewSystem(t), time.Now()
		crash := func(name string) {
			time.Sleep(time.Second)
			ref, err := actor.Spawn(sys, actor.Spec{Name: name, Restart: actor.Temporary}, func(*actor.Context[int]) (actor.Receive[int], error) {
				return func(context.Context, int) error { panic(name) }, nil
			})
			require.NoError(t, err)
			require.NoError(t, ref.Send(t.Context(), 0))
			<-ref.Done()
		}
		for _, name := range []string{"worker#", "db7", "worker#"} {
			crash(name)
		}
		s := sys.Snapshot()
		require.Len(t, s.Crashes, 2)
		assert.Equal(t, actor.Crash{Path: "/worker#", Time: start.Add(3 * time.Second), Err: s.Crashes[0].Err, Count: 2}, s.Crashes[0])
		assert.Equal(t, "/db7", s.Crashes[1].Path)
		assert.ErrorContains(t, s.Crashes[1].Err, "db7")

		for i := range 150 {
			crash(fmt.Sprint("n", i))
		}
		require.NoError(t, sys.Stop(t.Context()))
		s = sys.Snapshot()
		require.Len(t, s.Crashes, 100)
		assert.Equal(t, "/n149", s.Crashes[0].Path)
		assert.Equal(t, start, s.Started)
	})
}
