package dispatch_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/dispatch"
)

// newDatabase returns a handler that holds one of ten slots for 20 ms, so it can serve 500 calls a second.
func newDatabase() func(context.Context, int) (int, error) {
	slots := make(chan struct{}, 10)
	return func(ctx context.Context, n int) (int, error) {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
		case <-ctx.Done():
			return 0, ctx.Err()
		}
		select {
		case <-time.After(20 * time.Millisecond):
			return n, nil
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

// steadyLoad counts what came of the calls that began in its last two seconds.
type steadyLoad struct {
	answered, refused atomic.Int64
	calls             sync.WaitGroup
}

// offer makes calls of method for four seconds, whether or not answers come.
func (r *rig) offer(method dispatch.Method[int, int], to dispatch.Target, perSecond int) *steadyLoad {
	load := new(steadyLoad)
	for i := range 4 * perSecond {
		load.calls.Go(func() {
			time.Sleep(time.Duration(i) * time.Second / time.Duration(perSecond))
			ctx, cancel := context.WithTimeout(r.ctx, time.Second)
			defer cancel()
			_, err := method.Call(ctx, to, i)
			switch {
			case i < 2*perSecond:
			case err == nil:
				load.answered.Add(1)
			case dispatch.OutcomeOf(err) == dispatch.NotRun:
				load.refused.Add(1)
			}
		})
	}
	return load
}

func TestPoolFindsItsOwnLimitAndRefusesTheExcessBeforeItRuns(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		s, to := r.pool(dispatch.Spec{}, labWork.Handle(newDatabase()))
		flood := r.offer(labWork, to, 1000)
		time.Sleep(3 * time.Second)
		assert.InDelta(r, 15, r.stats(s).Limit, 9)
		flood.calls.Wait()
		assert.Greater(r, flood.answered.Load(), int64(900))
		assert.Greater(r, flood.refused.Load(), int64(950))

		r.offer(labWork, to, 100).calls.Wait()
		assert.Equal(r, s.Spec().Handlers, r.stats(s).Limit, "the load has gone")
	})
}

func TestLimitHoldsUpNeitherAQuietCallerNorAnotherCallersLongPolls(t *testing.T) {
	onRig(t, true, func(r *rig) {
		var polling atomic.Int64
		s, to := r.pool(dispatch.Spec{}, labWork.Handle(newDatabase()), labPeek.Handle(func(ctx context.Context, _ int) (int, error) {
			polling.Add(1)
			<-ctx.Done()
			return 0, ctx.Err()
		}))
		flood, quiet, poller := r.offer(labWork, to, 1000), r.offer(labWork, r.reach(s), 20), r.reach(s)
		time.Sleep(2 * time.Second)
		var polls sync.WaitGroup
		for range 500 {
			polls.Go(func() { _, _ = labPeek.Call(r.within(10*time.Second), poller, 0) })
		}
		time.Sleep(time.Millisecond)
		assert.EqualValues(r, 500, polling.Load())
		flood.calls.Wait()
		quiet.calls.Wait()
		polls.Wait()
		assert.EqualValues(r, 40, quiet.answered.Load())
		assert.Greater(r, flood.answered.Load(), int64(860))
	})
}

func TestHandlersThatCallTheirOwnOverloadedPoolGoOnAnswering(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		var s *dispatch.Service
		query := newDatabase()
		s, to := r.pool(dispatch.Spec{}, labWork.Handle(func(ctx context.Context, n int) (int, error) {
			if n < 0 {
				return query(ctx, n)
			}
			return labWork.Call(ctx, s, -1)
		}))
		flood := r.offer(labWork, to, 1000)
		flood.calls.Wait()
		assert.Greater(r, flood.answered.Load(), int64(850))
	})
}

func TestIndependentCallsAreNeverLimited(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		_, to := r.pool(dispatch.Spec{}, labWork.Handle(func(_ context.Context, n int) (int, error) {
			time.Sleep(10 * time.Millisecond)
			return n, nil
		}))
		began := time.Now()
		var callers sync.WaitGroup
		for range 500 {
			callers.Go(func() {
				for range 10 {
					_, err := labWork.Call(r.ctx, to, 0)
					assert.NoError(r, err)
				}
			})
		}
		callers.Wait()
		require.Equal(r, 100*time.Millisecond, time.Since(began))
	})
}
