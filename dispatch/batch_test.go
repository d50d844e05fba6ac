package dispatch_test

import (
	"bytes"
	"context"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/dispatch"
)

// On fake time a call that does not sleep takes no time, so after a few of them a
// method counts as quick and its calls go out in batches.

const holdUp = time.Millisecond

// batched queues a call for each of ns behind one that it then lets go, so that they
// make one batch. It returns when and how each call ended.
func (r *rig) batched(to dispatch.Target, gate chan struct{}, ns []int) (took []time.Duration, errs []error) {
	for range 32 {
		r.call(to, 0)
	}
	require.NoError(r, labPeek.Send(r.ctx, to, 0))
	synctest.Wait()
	took, errs = make([]time.Duration, len(ns)), make([]error, len(ns))
	start, done := time.Now(), make(chan struct{})
	for i, n := range ns {
		go func() {
			_, errs[i] = labWork.Call(r.ctx, to, n)
			took[i] = time.Since(start)
			done <- struct{}{}
		}()
		synctest.Wait()
	}
	close(gate)
	for range ns {
		<-done
	}
	return took, errs
}

func gated(gate chan struct{}) dispatch.Route {
	return labPeek.Handle(func(context.Context, int) (int, error) { <-gate; return 0, nil })
}

func TestBatchThatTurnsSlowHoldsUpNoOtherCallOfAPool(t *testing.T) {
	for name, slowEvery := range map[string]int{"a few are slow": 10, "all are slow": 1} {
		t.Run(name, func(t *testing.T) {
			onRig(t, false, func(r *rig) {
				const calls = 100
				_, to := r.pool(dispatch.Spec{}, labWork.Handle(napping))
				for range 32 {
					r.call(to, 0)
				}
				start, late := time.Now(), make(chan time.Duration)
				for i := range calls {
					go func() {
						n := 0
						if i%slowEvery == 0 {
							n = 1000
						}
						_, err := labWork.Call(r.ctx, to, n)
						assert.NoError(r, err)
						late <- time.Since(start) - time.Duration(n)*time.Millisecond
					}()
				}
				var worst time.Duration
				for range calls {
					worst = max(worst, <-late)
				}
				assert.LessOrEqual(r, worst, holdUp)
			})
		})
	}
}

func TestBatchThatTurnsSlowHoldsUpNoFinishedReplyAndKeepsItsOrder(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		gate, seen := make(chan struct{}), make(chan int, 64)
		_, to := r.single(dispatch.Spec{}, gated(gate), recording(seen, func(ctx context.Context, n int) (int, error) {
			if n == 4 || n == 8 {
				return napping(ctx, 1000)
			}
			return n, nil
		}))
		ns := upTo(12)
		took, errs := r.batched(to, gate, ns)
		assert.Equal(r, ns, arrived(seen)[32:])
		assert.Positive(r, took[0], "the calls did not make a batch")
		for n := range ns {
			assert.NoError(r, errs[n])
			assert.LessOrEqual(r, took[n], time.Duration(n/4)*time.Second+holdUp, "call %d", n)
		}
	})
}

func TestPanicInABatchFailsOnlyItsOwnCall(t *testing.T) {
	for name, pause := range map[string]time.Duration{"at once": 0, "after the recall": time.Second} {
		t.Run(name, func(t *testing.T) {
			nearAndFar(t, func(r *rig) {
				const fatal = 5
				gate, seen := make(chan struct{}), make(chan int, 64)
				_, to := r.single(dispatch.Spec{}, gated(gate), recording(seen, func(_ context.Context, n int) (int, error) {
					if n == fatal {
						time.Sleep(pause)
						panic("in the middle")
					}
					return n, nil
				}))
				ns := upTo(12)
				_, errs := r.batched(to, gate, ns)
				assert.Equal(r, ns, arrived(seen)[32:])
				for n, err := range errs {
					if n == fatal {
						r.fails(err, dispatch.Internal, dispatch.Failed)
					} else {
						assert.NoError(r, err, "call %d", n)
					}
				}
			})
		})
	}
}

func TestReleaseCorruptsNoLaterOrUnreleasedItem(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		const items = 60
		blobs := dispatch.NewDuplex[[]byte, []byte](lab, "blobs")
		blob := func(i int) []byte {
			return bytes.Repeat([]byte{byte(i)}, []int{40 << 10, 64 << 10, 100, 33 << 10, 200 << 10}[i%5])
		}
		// read keeps every third item, and releases the others twice.
		read := func(ctx context.Context, in *dispatch.Receiver[[]byte], each func([]byte)) {
			in.Release()
			kept := map[int][]byte{}
			for i := range items {
				item, err := in.Recv(ctx)
				assert.NoError(r, err)
				time.Sleep(time.Millisecond) // later items arrive meanwhile
				assert.True(r, bytes.Equal(blob(i), item), "item %d", i)
				if each(item); i%3 == 0 {
					kept[i] = item
				} else {
					in.Release()
					in.Release()
				}
			}
			_, err := in.Recv(ctx)
			assert.ErrorIs(r, err, io.EOF)
			for i, item := range kept {
				assert.True(r, bytes.Equal(blob(i), item), "kept item %d", i)
			}
		}
		_, to := r.pool(dispatch.Spec{}, blobs.Handle(func(ctx context.Context, in *dispatch.Receiver[[]byte], out *dispatch.Sender[[]byte]) error {
			read(ctx, in, func(item []byte) { assert.NoError(r, out.Send(ctx, item)) })
			return nil
		}))
		out, in, err := blobs.Open(r.ctx, to)
		require.NoError(r, err)
		go func() {
			for i := range items {
				assert.NoError(r, out.Send(r.ctx, blob(i)))
			}
			out.Close(nil)
		}()
		read(r.ctx, in, func([]byte) {})
	})
}

func TestAQueueThatHasClearedShedsNothingFromTheNextBurst(t *testing.T) {
	onRig(t, false, func(r *rig) {
		_, to := r.pool(dispatch.Spec{Handlers: 1}, labWork.Handle(napping))
		for range 2 {
			first, second := r.begin(r.ctx, to, 50), r.begin(r.within(100*time.Millisecond), to, 1)
			assert.NoError(r, <-first)
			assert.NoError(r, <-second, "it has waited for half of its timeout, in a queue that has not stood for long")
			time.Sleep(time.Second)
		}
	})
}
