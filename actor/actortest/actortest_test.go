package actortest_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/actor/actortest"
)

// spy records what the kit tells a test.
type spy struct {
	testing.TB
	failure string
	output  bytes.Buffer
	cleanup func()
}

func (s *spy) Errorf(format string, args ...any) { s.failure = fmt.Sprintf(format, args...) }
func (s *spy) Fatalf(format string, args ...any) { s.Errorf(format, args...) }
func (s *spy) Output() io.Writer                 { return &s.output }
func (s *spy) Cleanup(f func())                  { s.cleanup = f }

func TestProbeGivesMessagesInOrderAndExplainsFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &spy{TB: t}
		probe := actortest.NewProbe[int](s, actortest.NewSystem(t))
		for i := range 3 {
			require.NoError(t, probe.Send(t.Context(), i))
		}
		require.Equal(t, []int{0, 1}, []int{probe.Expect(), probe.Expect()})
		require.Empty(t, s.failure)

		probe.ExpectNone(time.Second)
		require.Equal(t, "/probe#1: expected no message for 1s, but got 2", s.failure)
		probe.Expect()
		require.Equal(t, "/probe#1: expected a message of type int, but none came in 10s", s.failure)
	})
}

func TestFullProbeDoesNotHoldUpShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sys := actortest.NewSystem(t)
		probe := actortest.NewProbe[int](t, sys)
		for i := range 1050 {
			require.NoError(t, probe.Send(t.Context(), i))
		}
		require.NoError(t, sys.Shutdown(t.Context()))
	})
}

func TestSystemLogsToTheTestAndReportsStuckActors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &spy{TB: t}
		_, err := actor.Loop(actortest.NewSystem(s), actor.Spec{Name: "deaf"}, func(c *actor.Context[int]) (func(context.Context) error, error) {
			c.Log().Info().Msg("hello")
			return func(context.Context) error { time.Sleep(11 * time.Second); return nil }, nil
		})
		require.NoError(t, err)
		s.cleanup()
		require.Contains(t, s.failure, "still running: /deaf")
		require.Contains(t, s.output.String(), `"actor":"/deaf","message":"hello"`)
	})
}
