package dispatch_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/dispatch"
)

// A busy dispatcher obeys at once, maybe before its supervisor has cancelled its context.
func TestARestartOfABusyServiceKeepsItsSends(t *testing.T) {
	for range 100 {
		onRig(t, false, func(r *rig) {
			busy := make(chan struct{})
			sup, restart := r.team()
			s, to := r.started(dispatch.Spawn(sup, dispatch.Spec{}, always(labWork.Handle(func(_ context.Context, n int) (int, error) {
				if n == 1000 {
					close(busy)
				}
				return n, nil
			}))))
			go func() {
				for n := 0; n < 10_000 && labWork.Send(r.ctx, to, n) == nil; n++ {
				}
			}()
			<-busy
			restart()
			require.NoError(r, s.Shutdown(r.ctx))
			require.Zero(r, len(arrived(r.letters)), "dead letters")
		})
	}
}
