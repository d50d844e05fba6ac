package dispatch_test

import (
	"context"
	"testing"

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
