package dispatch_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/dispatch"
)

func TestTheOutermostKeyAndNameWin(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		where := dispatch.NewMethod[int, string](lab, "where")
		_, to := r.pool(dispatch.Spec{Name: "east"}, where.Handle(func(ctx context.Context, _ int) (string, error) {
			return dispatch.InfoOf(ctx).Key, nil
		}))
		inner := dispatch.Named(dispatch.Key(to, "a"), "west")
		key, err := where.Call(r.ctx, dispatch.Key(dispatch.Named(inner, "east"), "b"), 0)
		require.NoError(r, err)
		assert.Equal(r, "b", key)

		fallback := dispatch.Intercept(inner, func(ctx context.Context, call *dispatch.Call, next dispatch.Target) error {
			assert.ErrorIs(r, next.Do(ctx, call), dispatch.UnknownService)
			return dispatch.Named(dispatch.Key(to, "c"), "east").Do(ctx, call)
		})
		key, err = where.Call(r.ctx, fallback, 0)
		require.NoError(r, err)
		assert.Equal(r, "c", key, "a failed attempt leaves no address behind")
	})
}

func TestWithLaneOverridesTheMethodsLane(t *testing.T) {
	onRig(t, false, func(r *rig) {
		urgent := dispatch.NewMethod[int, dispatch.Lane](lab, "urgent", dispatch.Priority)
		_, to := r.pool(dispatch.Spec{}, urgent.Handle(func(ctx context.Context, _ int) (dispatch.Lane, error) {
			return dispatch.InfoOf(ctx).Lane, nil
		}))
		for want, ctx := range map[dispatch.Lane]context.Context{
			dispatch.Priority: dispatch.WithHeader(r.ctx, "a", "b"),
			dispatch.Normal:   dispatch.WithLane(r.ctx, dispatch.Normal),
		} {
			lane, err := urgent.Call(ctx, to, 0)
			require.NoError(r, err)
			assert.Equal(r, want, lane)
		}
	})
}

func TestASendGivenToAnotherTargetHasTheSameBody(t *testing.T) {
	onRig(t, true, func(r *rig) {
		note, seen := dispatch.NewMethod[[]byte, struct{}](lab, "note"), make(chan string, 1)
		_, wrong := r.pool(dispatch.Spec{}, labWork.Handle(echoInt))
		_, right := r.pool(dispatch.Spec{}, note.Handle(func(_ context.Context, text []byte) (struct{}, error) {
			seen <- string(text)
			return struct{}{}, nil
		}))
		text := []byte("first")
		require.NoError(r, note.Send(r.ctx, dispatch.Intercept(wrong, func(ctx context.Context, call *dispatch.Call, next dispatch.Target) error {
			assert.Error(r, next.Do(ctx, call))
			copy(text, "later")
			return right.Do(ctx, call)
		}), text))
		assert.Equal(r, "first", <-seen)
	})
}

func TestCopiesOfACallMayRunAtOnceAndTheFirstResponseStands(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		where := dispatch.NewMethod[int, []string](lab, "where", dispatch.Idempotent)
		_, to := r.pool(dispatch.Spec{}, where.Handle(func(ctx context.Context, _ int) ([]string, error) {
			key := dispatch.InfoOf(ctx).Key
			pause, err := time.ParseDuration(key)
			time.Sleep(pause)
			return []string{key}, err
		}))
		ended := make(chan error, 3)
		hedged := func(awaited int) dispatch.Target {
			return dispatch.Intercept(to, func(ctx context.Context, call *dispatch.Call, next dispatch.Target) (err error) {
				for _, key := range []string{"2s", "1s", "2000ms"} {
					attempt := *call
					go func() { ended <- dispatch.Key(next, key).Do(ctx, &attempt) }()
				}
				for range awaited {
					err = <-ended
				}
				return err
			})
		}
		for _, awaited := range []int{3, 1} {
			got, err := where.Call(r.within(time.Minute), hedged(awaited), 0)
			require.NoError(r, err)
			assert.Equal(r, []string{"1s"}, got)
		}
		assert.NoError(r, errors.Join(<-ended, <-ended))
	})
}

func TestAHandlerCanFailWithEachOfGRPCsOtherCodes(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		runs := 0
		fail := dispatch.NewMethod[uint8, int](lab, "fail", dispatch.Idempotent)
		_, to := r.single(dispatch.Spec{}, fail.Handle(func(_ context.Context, code uint8) (int, error) {
			runs++
			return 0, fmt.Errorf("%w: order 7", dispatch.Code(code))
		}))
		names := map[uint8]string{
			14: "not found", 15: "already exists", 16: "failed precondition", 17: "aborted",
			18: "out of range", 19: "unimplemented", 20: "resource exhausted", 21: "data loss",
		}
		for code, name := range names {
			_, err := fail.Call(r.ctx, to, code)
			r.fails(err, dispatch.Code(code), dispatch.Failed)
			assert.EqualError(r, err, name+": order 7")
		}
		assert.Equal(r, len(names), runs, "none is retried")
	})
}
