package dispatch_test

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
)

type anyKey struct{}

func TestADeadlineEndsDerivedContextsOnTimeWithoutGoroutines(t *testing.T) {
	for _, timeout := range []time.Duration{time.Millisecond, 120 * time.Millisecond, 1234 * time.Millisecond} {
		onRig(t, false, func(r *rig) {
			s, _ := r.pool(dispatch.Spec{}, labWork.Handle(func(ctx context.Context, _ int) (int, error) {
				before := runtime.NumGoroutine()
				for range 200 {
					var cancel context.CancelFunc
					ctx, cancel = context.WithTimeout(context.WithValue(ctx, anyKey{}, 0), time.Hour)
					defer cancel()
				}
				assert.Less(r, runtime.NumGoroutine(), before+100)
				<-ctx.Done()
				assert.Equal(r, context.DeadlineExceeded, ctx.Err())
				return 0, nil
			}))
			w, request, start := r.wire(s), blankRequest(), time.Now()
			w.session.Prepare(request, w.endpoint, &codec.Frame{Kind: codec.Call, Timeout: timeout, Body: []byte{0}}, 0, start)
			w.submit(request)
			<-w.completed
			assert.Equal(r, timeout, time.Since(start))
		})
	}
}

func TestAHandlerInProcessSeesItsCallersValuesAndCause(t *testing.T) {
	onRig(t, false, func(r *rig) {
		cause, seen := errors.New("bored"), make(chan any, 2)
		_, to := r.pool(dispatch.Spec{}, labWork.Handle(func(ctx context.Context, _ int) (int, error) {
			<-ctx.Done()
			seen <- ctx.Value(anyKey{})
			seen <- context.Cause(ctx)
			return 0, ctx.Err()
		}))
		ctx, cancel := context.WithCancelCause(context.WithValue(r.ctx, anyKey{}, "value"))
		waiting := r.begin(ctx, to, 0)
		cancel(cause)
		assert.ErrorIs(r, <-waiting, cause)
		assert.Equal(r, []any{"value", cause}, arrived(seen))
	})
}

func TestAStreamThatWasGivenUpAsItWaitedDoesNotStart(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		started := make(chan int, 2)
		_, to := r.single(dispatch.Spec{}, labWork.Handle(napping),
			labCount.HandleLater(func(_ context.Context, n int, _ *dispatch.Sender[int]) error {
				started <- n
				return nil
			}))
		r.send(to, 1000)
		_, err := labCount.Open(r.ctx, dispatch.Intercept(to, func(ctx context.Context, call *dispatch.Call, next dispatch.Target) error {
			ctx, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
			defer cancel()
			err := next.Do(ctx, call)
			time.Sleep(2 * time.Second) // as it would before a retry
			return err
		}), 1)
		require.ErrorIs(r, err, context.DeadlineExceeded)
		assert.Empty(r, arrived(started))
	})
}

func TestOnlyTheCallsThatAConnectionCancelsDoNotStart(t *testing.T) {
	onRig(t, false, func(r *rig) {
		seen := make(chan int, 5)
		s, _ := r.single(dispatch.Spec{}, recording(seen, napping))
		w := r.wire(s)
		r.send(s, 10)
		first, second, third := w.request(codec.Call, 1), w.request(codec.Call, 2), w.request(codec.Call, 3)
		w.submit(first, second, third)
		first.Cancel()
		fourth := w.request(codec.Call, 4) // it comes after a cancellation, and the third before
		w.submit(fourth)
		third.Cancel()
		fourth.Cancel()
		time.Sleep(time.Second)
		assert.Equal(r, []int{10, 2}, arrived(seen))
		assert.Len(r, arrived(w.completed), 4)
	})
}

func TestEachCallInProcessGetsTheWholeDefaultTimeout(t *testing.T) {
	onRig(t, false, func(r *rig) {
		_, to := r.single(dispatch.Spec{}, labWork.Handle(napping))
		for range 4 {
			r.call(to, 20_000)
		}
		for _, pause := range []time.Duration{0, time.Minute} {
			r.call(to, 0)
			time.Sleep(pause)
			start := time.Now()
			_, err := labWork.Call(r.ctx, to, 40_000)
			require.ErrorIs(r, err, context.DeadlineExceeded)
			assert.Equal(r, dispatch.DefaultTimeout, time.Since(start))
		}
	})
}
