package dispatch_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

var labFetch = dispatch.NewMethod[int, []byte](lab, "fetch")

// fetching answers with n MiB after a pause.
func fetching(pause time.Duration, started chan<- int) dispatch.Route {
	return labFetch.Handle(func(_ context.Context, n int) ([]byte, error) {
		started <- n
		time.Sleep(pause)
		return make([]byte, n<<20), nil
	})
}

func (w *wire) submitCalls(count int, n byte) {
	for range count {
		w.submit(w.request(codec.Call, n))
	}
}

func TestAMethodRunsOnTrialUntilItsReplySizeIsKnown(t *testing.T) {
	onRig(t, false, func(r *rig) {
		started := make(chan int, 40)
		s, _ := r.pool(dispatch.Spec{}, fetching(10*time.Millisecond, started))
		w := r.wire(s)
		w.submitCalls(40, 1)
		assert.Len(r, arrived(started), 16)
		reserved := map[int]int{}
		for range 40 {
			reserved[(<-w.completed).Reserved>>20]++
		}
		assert.Equal(r, map[int]int{0: 16, 1: 24}, reserved)

		for range 200 {
			w.submitCalls(1, 0)
			<-started
			reserved[0] = (<-w.completed).Reserved
		}
		assert.Zero(r, reserved[0], "a large reply is forgotten in time")
	})
}

func TestLongPollsAreOnTrialOnlyBriefly(t *testing.T) {
	onRig(t, false, func(r *rig) {
		started := make(chan int, 100)
		s, _ := r.pool(dispatch.Spec{}, fetching(time.Second, started))
		w := r.wire(s)
		w.submitCalls(100, 0)
		time.Sleep(500 * time.Millisecond)
		assert.Len(r, arrived(started), 100)
		time.Sleep(time.Second)
	})
}

func TestACallWithoutMemoryDoesNotRun(t *testing.T) {
	onRig(t, false, func(r *rig) {
		started := make(chan int, 3)
		s, _ := r.pool(dispatch.Spec{}, fetching(0, started))
		w := r.wire(s)
		w.submitCalls(1, 1)
		<-w.completed

		w.reserve = func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
		waiting := w.request(codec.Call, 1)
		w.submit(waiting)
		synctest.Wait()
		waiting.Cancel()
		r.fails(bridge.FromFault((<-w.completed).Fault), dispatch.Canceled, dispatch.NotRun)

		w.reserve = func(context.Context) error { return errors.New("the server has ended") }
		w.submitCalls(1, 1)
		refused := <-w.completed
		r.fails(bridge.FromFault(refused.Fault), dispatch.Unavailable, dispatch.NotRun)
		assert.Zero(r, refused.Reserved)
		assert.Len(r, started, 1)
	})
}

func TestARequestThatSwellsIsReservedForBeforeItIsDecoded(t *testing.T) {
	onRig(t, false, func(r *rig) {
		type row struct{ A, B, C, D int64 }
		load := dispatch.NewMethod[[]*row, int](lab, "load")
		s, _ := r.pool(dispatch.Spec{}, load.Handle(func(_ context.Context, rows []*row) (int, error) { return len(rows), nil }))
		body, err := codec.CBOR.Append(nil, make([]struct{}, 10_000))
		require.NoError(r, err)
		w := r.wire(s)
		for _, kind := range []codec.Kind{codec.Call, codec.Send} {
			request := w.request(kind, 0)
			request.Body = body
			w.submit(request)
			require.Nil(r, (<-w.completed).Fault)
			assert.GreaterOrEqual(r, request.Reserved+len(body), 10_000*40)
		}
	})
}
