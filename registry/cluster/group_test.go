package cluster_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
)

var (
	put        = dispatch.NewMethod[int, int](ledgers, "put", dispatch.Idempotent)
	putLater   = dispatch.NewMethod[int, int](ledgers, "putLater", dispatch.Idempotent)
	onceLater  = dispatch.NewMethod[int, int](ledgers, "onceLater", dispatch.AtMostOnce)
	plainLater = dispatch.NewMethod[int, int](ledgers, "plainLater")
)

// offerPuts adds methods that append an entry, so that a repeat shows. Each calls ran first.
func (w *world) offerPuts(ran func(n *node, id int)) {
	w.more = []dispatch.Declaration{put, putLater, onceLater, plainLater}
	w.extra = func(n *node, in *dispatch.Instance, l *ledger) dispatch.Routes {
		add := func(id int) int {
			ran(n, id)
			l.Entries = append(l.Entries, id)
			return len(l.Entries)
		}
		later := func(_ context.Context, id int, reply actor.Reply[int]) {
			in.After(100*time.Microsecond, func(context.Context) error {
				reply.Send(add(id))
				return nil
			})
		}
		now := put.Handle(func(_ context.Context, id int) (int, error) { return add(id), nil })
		return dispatch.Routes{now, putLater.HandleLater(later), onceLater.HandleLater(later), plainLater.HandleLater(later)}
	}
}

func TestSendsOfEveryKindShareCommits(t *testing.T) {
	for _, method := range []dispatch.Method[int, int]{put, putLater, onceLater, plainLater} {
		t.Run(method.Signature().Name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				const sends = 320
				w.offerPuts(func(*node, int) {})
				n := w.join()
				proxy, _ := w.lookup(n)
				before := n.store.commits.Load()
				for id := range sends {
					require.NoError(w, method.Send(w.Context(), dispatch.Key(proxy, "jack"), id))
				}
				require.NoError(w, proxy.Shutdown(w.Context()))
				assert.Less(w, n.store.commits.Load()-before, int64(sends/4))
				w.kill(n)
				entries := w.read(w.join().service, "jack").Entries
				assert.Equal(w, sends, len(entries))
				assert.IsIncreasing(w, entries)
			})
		})
	}
}

func TestAnIdempotentSendIsNeitherLostNorRepeatedAfterALaterOne(t *testing.T) {
	for _, method := range []dispatch.Method[int, int]{put, putLater} {
		t.Run(method.Signature().Name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				const sends, stallAt = 200, 30
				var owner *node
				stalled := make(chan struct{})
				w.offerPuts(func(n *node, id int) {
					time.Sleep(time.Millisecond) // so that the first sends of the group are committed
					if n == owner && id == stallAt {
						n.store.set(storeHangs)
						close(stalled)
					}
				})
				nodes := w.start(2)
				owner = nodes[1]
				name := w.keyAt(owner, "")
				for id := range sends {
					require.NoError(w, method.Send(w.Context(), dispatch.Key(nodes[0].service, name), id))
				}
				<-stalled
				time.Sleep(5 * time.Millisecond)
				w.kill(owner)

				entries := w.read(nodes[0].service, name).Entries
				assert.Equal(w, sends, len(entries))
				assert.IsIncreasing(w, entries)
				assert.Zero(w, nodes[0].sys.Snapshot().DeadLetters)
			})
		})
	}
}
