package loop_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/internal/loop"
)

type burst struct {
	at   time.Time
	size int
}

// counter reports each burst.
type counter struct {
	current burst
	bursts  chan burst
}

func (c *counter) Begin(now time.Time) { c.current.at = now }
func (c *counter) Handle(int)          { c.current.size++ }
func (c *counter) Expecting() bool     { return false }

func (c *counter) Flush() error {
	c.bursts <- c.current
	c.current = burst{}
	return nil
}

func start(t *testing.T, init func(*actor.Context[int], *counter)) (actor.Ref[int], <-chan burst) {
	state := &counter{bursts: make(chan burst, 10)}
	ref, err := actor.Loop(actortest.NewSystem(t), actor.Spec{Mailbox: 1000}, func(c *actor.Context[int]) (func(context.Context) error, error) {
		init(c, state)
		return func(context.Context) error { return loop.Run(c, state) }, nil
	})
	require.NoError(t, err)
	return ref, state.bursts
}

func TestABurstIsBoundedAndHasTheTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ref, bursts := start(t, func(c *actor.Context[int], _ *counter) {
			for range 300 {
				assert.NoError(t, c.Self().TrySend(0))
			}
		})
		assert.Equal(t, []int{256, 44}, []int{(<-bursts).size, (<-bursts).size})
		for _, pause := range []time.Duration{time.Millisecond, time.Hour} {
			time.Sleep(pause)
			require.NoError(t, ref.TrySend(0))
			assert.Zero(t, time.Since((<-bursts).at))
		}
	})
}

func TestAnAlarmThatIsSetIsNotSetAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		begin := time.Now()
		_, bursts := start(t, func(c *actor.Context[int], state *counter) {
			alarm := loop.NewAlarm(c.Scope, state, func() {})
			alarm.Set(time.Second)
			alarm.Set(time.Minute)
		})
		assert.Equal(t, time.Second, (<-bursts).at.Sub(begin))
		time.Sleep(time.Hour)
		assert.Empty(t, bursts)
	})
}
