package scenario

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/dispatch"
)

// The counts lie on each side of the sizes at which a stream's queue grows.
func TestItemsThatWaitKeepTheirOrderAndFreeTheirBudget(t *testing.T) {
	kitBubble(t, func(k *kit) {
		mirror := dispatch.NewDuplex[int, int](dispatch.Protocol{Name: "Mirror"}, "late")
		k.pool(dispatch.Spec{}, mirror.Handle(func(ctx context.Context, in *dispatch.Receiver[int], out *dispatch.Sender[int]) error {
			time.Sleep(time.Second)
			for n, err := in.Recv(ctx); err == nil; n, err = in.Recv(ctx) {
				assert.NoError(k, out.Send(ctx, n))
			}
			return nil
		}))
		server, client := k.pair()
		for _, target := range []dispatch.Target{client, k.services[2]} {
			for _, count := range []int{15, 16, 17, 47, 48, 49, 1024, 3000} {
				out, in, err := mirror.Open(k.Context(), target)
				require.NoError(k, err)
				go func() {
					for i := range count {
						assert.NoError(k, out.Send(k.Context(), i))
					}
					out.Close(nil)
				}()
				time.Sleep(2 * time.Second)
				for i := range count {
					n, err := in.Recv(k.Context())
					require.NoError(k, err)
					require.Equal(k, i, n)
				}
				_, err = in.Recv(k.Context())
				require.ErrorIs(k, err, io.EOF)
				require.Zero(k, k.stats(server).BudgetUsed)
			}
		}
	})
}
