package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry/cluster"
)

func TestRemindersFireOnTimeAndCanBeReplacedOrCancelled(t *testing.T) {
	inWorld(t, func(w *world) {
		w.scripts(map[string]step{
			"set": func(ctx context.Context, _ *node, _ *dispatch.Instance, _ *ledger) error {
				at := time.Now().Add(time.Minute)
				return errors.Join(
					cluster.Remind(ctx, "kept", at, fire, 1), cluster.Remind(ctx, "replaced", at, fire, 2),
					cluster.Remind(ctx, "cancelled", at, fire, 3), cluster.Remind(ctx, "far", at.AddDate(500, 0, 0), fire, 4))
			},
			"change": func(ctx context.Context, _ *node, _ *dispatch.Instance, _ *ledger) error {
				return errors.Join(
					cluster.Remind(ctx, "replaced", time.Now().Add(5*time.Minute), fire, 5), cluster.Remind(ctx, "cancelled", time.Time{}, fire, 0))
			},
		})
		n := w.join()
		require.NoError(w, w.run(n.service, "jack", "set"))
		require.NoError(w, w.run(n.service, "jack", "change"))
		time.Sleep(time.Minute - 20*time.Millisecond)
		assert.Empty(w, w.read(n.service, "jack").Fired)
		time.Sleep(40 * time.Millisecond)
		assert.Equal(w, []int{1}, w.read(n.service, "jack").Fired)

		w.kill(n)
		time.Sleep(time.Hour)
		n = w.start(1)[0]
		assert.Len(w, w.store.under("Ledgers/due/"), 1, "a late one fires without a call")
		assert.Equal(w, []int{1, 5}, w.read(n.service, "jack").Fired)
	})
}

func TestAReminderThatFailsIsRetriedAndMaySetItselfAgain(t *testing.T) {
	inWorld(t, func(w *world) {
		var tries atomic.Int64
		w.scripts(map[string]step{
			"set": func(ctx context.Context, _ *node, _ *dispatch.Instance, _ *ledger) error {
				return cluster.Remind(dispatch.WithHeader(ctx, "tenant", "blue"), "tick", time.Now(), script, "tick")
			},
			"tick": func(ctx context.Context, _ *node, _ *dispatch.Instance, l *ledger) error {
				l.Entries = append(l.Entries, int(tries.Add(1)))
				switch try := tries.Load(); {
				case try == 1:
					assert.Equal(w, "blue", dispatch.InfoOf(ctx).Headers["tenant"])
					panic("not yet")
				case try <= 8:
					return errRejected
				case try < 11:
					return cluster.Remind(ctx, "tick", time.Now(), script, "tick")
				}
				return nil
			},
		})
		n := w.join()
		require.NoError(w, w.run(n.service, "jack", "set"))
		time.Sleep(10 * time.Second)
		assert.Equal(w, int64(7), tries.Load(), "the pauses double")
		time.Sleep(time.Minute)
		assert.Equal(w, []int{9, 10, 11}, w.read(n.service, "jack").Entries)
		assert.Empty(w, w.store.under("Ledgers/due/"))
	})
}

func TestRemindNamesItsLimits(t *testing.T) {
	inWorld(t, func(w *world) {
		w.scripts(map[string]step{"try": func(ctx context.Context, _ *node, _ *dispatch.Instance, _ *ledger) error {
			at := time.Now().Add(time.Hour)
			assert.ErrorContains(w, cluster.Remind(ctx, "", at, fire, 0), "1 to 1024 bytes")
			assert.ErrorContains(w, cluster.Remind(ctx, "x", at, publish, 0), "is not a method of Ledgers")
			for i := range 64 {
				assert.NoError(w, cluster.Remind(ctx, fmt.Sprint(i), at, fire, i))
			}
			assert.NoError(w, cluster.Remind(ctx, "0", at, fire, 0))
			assert.ErrorIs(w, cluster.Remind(ctx, "64", at, fire, 0), dispatch.TooLarge)
			return nil
		}})
		require.NoError(w, w.run(w.join().service, "jack", "try"))
		assert.Len(w, w.store.under("Ledgers/due/"), 64)
	})
}

func TestABacklogOfRemindersIsBoundedAndASlowOneHoldsUpNoOther(t *testing.T) {
	inWorld(t, func(w *world) {
		const keys = 1500
		release := make(chan struct{})
		w.scripts(map[string]step{
			"set": func(ctx context.Context, _ *node, _ *dispatch.Instance, _ *ledger) error {
				return cluster.Remind(ctx, "wait", time.Now().Add(time.Minute), script, "wait")
			},
			"wait": func(_ context.Context, _ *node, in *dispatch.Instance, _ *ledger) error {
				<-release
				if in.Key() == "0" {
					time.Sleep(10 * time.Second)
				}
				return nil
			},
		})
		n := w.join()
		var callers sync.WaitGroup
		for i := range keys {
			callers.Go(func() { assert.NoError(w, w.run(n.service, fmt.Sprint(i), "set")) })
		}
		callers.Wait()
		w.kill(n)

		n = w.start(1)[0]
		w.store.mu.Lock()
		assert.Less(w, w.store.read, keys*4, "a start reads little of the store")
		w.store.mu.Unlock()
		time.Sleep(time.Minute + 5*time.Second)
		report := w.report(n)
		assert.InDelta(w, 1008, report.DueReminders, 16)
		assert.Greater(w, report.ReminderDelay, 5*time.Second)
		close(release)
		time.Sleep(2 * time.Second)
		assert.Len(w, w.store.under("Ledgers/due/"), 1)
		time.Sleep(10 * time.Second)
	})
}

func TestAReminderOutlivesTheVersionOfItsProtocol(t *testing.T) {
	wake := func(protocol string, version int) dispatch.Method[int, int] {
		return dispatch.NewMethod[int, int](dispatch.Protocol{Name: protocol, Version: version}, "wake")
	}
	for want, versions := range map[int][]int{2: {1, 2, 3}, 4: {3, 4, 1}, 1: {1}} {
		inWorld(t, func(w *world) {
			w.config.Spec.Name = "Ledgers"
			offer := func(methods ...dispatch.Method[int, int]) {
				w.more = nil
				for _, m := range methods {
					w.more = append(w.more, m)
				}
				w.extra = func(_ *node, _ *dispatch.Instance, l *ledger) (routes dispatch.Routes) {
					for _, m := range methods {
						routes = append(routes, m.Handle(func(ctx context.Context, id int) (int, error) {
							if id == 0 {
								return 0, cluster.Remind(ctx, "wake", time.Now().Add(time.Minute), m, 7)
							}
							l.Fired = append(l.Fired, id, m.Signature().Protocol.Version)
							return 0, nil
						}))
					}
					return routes
				}
			}
			offer(wake("Alarms", 2))
			n := w.join()
			_, err := wake("Alarms", 2).Call(w.Context(), dispatch.Key(n.service, "jack"), 0)
			require.NoError(w, err)
			require.NoError(w, n.sys.Shutdown(w.Context()))

			methods := []dispatch.Method[int, int]{wake("Others", 9)}
			for _, version := range versions {
				methods = append(methods, wake("Alarms", version))
			}
			offer(methods...)
			n = w.join()
			time.Sleep(time.Minute + time.Second)
			assert.Equal(w, []int{7, want}, w.read(n.service, "jack").Fired)
			assert.Empty(w, w.store.under("Ledgers/due/"))
		})
	}
}
