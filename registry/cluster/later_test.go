package cluster_test

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
)

var (
	follow   = dispatch.NewStream[struct{}, []int](ledgers, "follow")
	echo     = dispatch.NewDuplex[int, int](ledgers, "echo")
	publish  = dispatch.NewMethod[int, struct{}](ledgers, "publish")
	addLater = dispatch.NewMethod[int, int](ledgers, "addLater", dispatch.AtMostOnce)
)

// offerStreams adds a stream of each key's entries. To publish a negative one fails, and 0 ends the streams.
func (w *world) offerStreams() {
	w.more = []dispatch.Declaration{follow, echo, publish, addLater}
	w.extra = func(_ *node, in *dispatch.Instance, l *ledger) dispatch.Routes {
		var followers []*dispatch.Sender[[]int]
		return dispatch.Routes{
			follow.HandleLater(func(_ context.Context, _ struct{}, out *dispatch.Sender[[]int]) error {
				followers = append(followers, out)
				return nil
			}),
			echo.HandleLater(func(_ context.Context, items *dispatch.Receiver[int], out *dispatch.Sender[int]) error {
				actor.Go(in.Scope, func(ctx context.Context) (struct{}, error) {
					for {
						n, err := items.Recv(ctx)
						if err != nil {
							out.Close(nil)
							return struct{}{}, nil
						}
						_ = out.Send(ctx, n)
					}
				}, func(context.Context, struct{}, error) error { return nil })
				return nil
			}),
			publish.Handle(func(_ context.Context, id int) (struct{}, error) {
				l.Entries = append(l.Entries[:0], id) // an item that shared this slice would change
				for _, out := range followers {
					if id == 0 {
						out.Close(nil)
					}
					_ = out.TrySend(l.Entries)
				}
				if id < 0 {
					return struct{}{}, errRejected
				}
				return struct{}{}, nil
			}),
			addLater.HandleLater(func(_ context.Context, id int, reply actor.Reply[int]) {
				in.After(time.Second, func(context.Context) error {
					reply.Send(len(l.Entries) + 1) // before the change, on purpose
					l.Entries = append(l.Entries, id)
					return nil
				})
			}),
		}
	}
}

// everyWay runs a test with a key on the first of two nodes, from that node, from the
// other, and from a plain client of the other.
func everyWay(t *testing.T, test func(w *world, nodes []*node, key dispatch.Target)) {
	for from, name := range []string{"in process", "over a wire", "forwarded"} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.offerStreams()
				nodes := w.start(2)
				targets := []dispatch.Target{nodes[0].service, nodes[1].service, w.plain(nodes[1])}
				test(w, nodes, dispatch.Key(targets[from], w.keyAt(nodes[0], "")))
			})
		})
	}
}

func TestAStreamsItemsWaitForTheCommitOfTheirTurn(t *testing.T) {
	everyWay(t, func(w *world, nodes []*node, key dispatch.Target) {
		items, err := follow.Open(w.Context(), key, struct{}{})
		require.NoError(w, err)
		nodes[0].store.set(storeHangs)
		for id := 1; id <= 3; id++ {
			async(func() (struct{}, error) { return publish.Call(w.Context(), key, id%3) })
			time.Sleep(time.Millisecond)
		}
		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		_, err = items.Recv(ctx)
		require.ErrorIs(w, err, context.DeadlineExceeded)

		nodes[0].heal()
		for id := 1; id <= 2; id++ {
			item, err := items.Recv(w.Context())
			require.NoError(w, err)
			assert.Equal(w, []int{id}, item)
		}
		_, err = items.Recv(w.Context())
		assert.ErrorIs(w, err, io.EOF)
	})
}

func TestAStreamNeverShowsAChangeThatWasUndone(t *testing.T) {
	everyWay(t, func(w *world, _ []*node, key dispatch.Target) {
		items, err := follow.Open(w.Context(), key, struct{}{})
		require.NoError(w, err)
		_, err = publish.Call(w.Context(), key, -1)
		require.ErrorIs(w, err, errRejected)
		_, err = items.Recv(w.Context())
		assert.ErrorIs(w, err, dispatch.Unavailable)
	})
}

func TestAStreamEndsWhenItsKeyMoves(t *testing.T) {
	everyWay(t, func(w *world, nodes []*node, key dispatch.Target) {
		items, err := follow.Open(w.Context(), key, struct{}{})
		require.NoError(w, err)
		time.Sleep(2 * time.Minute) // a key with a stream is not idle
		_, err = publish.Call(w.Context(), key, 1)
		require.NoError(w, err)
		began := time.Now()
		require.NoError(w, nodes[0].sys.Shutdown(w.Context()))
		assert.Less(w, time.Since(began), 500*time.Millisecond)
		item, err := items.Recv(w.Context())
		require.NoError(w, err)
		assert.Equal(w, []int{1}, item)
		_, err = items.Recv(w.Context())
		assert.ErrorIs(w, err, dispatch.Unavailable)
	})
}

func TestItemsFromAnotherGoroutineAllPassTheGateInOrder(t *testing.T) {
	everyWay(t, func(w *world, _ []*node, key dispatch.Target) {
		const total = 5000
		out, in, err := echo.Open(w.Context(), key)
		require.NoError(w, err)
		go func() {
			for n := range total {
				assert.NoError(w, out.Send(w.Context(), n))
			}
			out.Close(nil)
		}()
		for want := range total {
			n, err := in.Recv(w.Context())
			require.NoError(w, err)
			require.Equal(w, want, n)
		}
		_, err = in.Recv(w.Context())
		assert.ErrorIs(w, err, io.EOF)
	})
}

func TestALaterAnswerCommitsWithItsTurnAndItsReceipt(t *testing.T) {
	everyWay(t, func(w *world, nodes []*node, key dispatch.Target) {
		time.AfterFunc(500*time.Millisecond, func() { nodes[0].store.set(acksAreHeld) })
		began := time.Now()
		n, err := addLater.Call(w.Context(), key, 7)
		require.NoError(w, err)
		assert.Equal(w, 1, n)
		assert.Greater(w, time.Since(began), 2*time.Second, "it came from the next owner")
		final, err := read.Call(w.Context(), key, struct{}{})
		require.NoError(w, err)
		assert.Equal(w, []int{7}, final.Entries)
	})
}
