//go:build unix

package zookeeper_test

import (
	"syscall"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry/internal/child"
)

func init() {
	singleServerTests["FrozenOrKilledOwnerLeavesALinearizableHistory"] = func(t *fixture) {
		store, proxy := t.startStore(), t.lookup()
		processes := make(map[string]*child.Process)
		targets := []dispatch.Target{proxy, proxy}
		for range 2 {
			p := child.Start(t, t.url, store)
			processes[p.Address] = p
			targets = append(targets, t.dial(p.Address)) // a caller that never learns of a change
		}
		h := t.record(targets...)
		h.awaitProgress()

		first := must(whoOwns.Call(t.Context(), proxy, 0))
		require.NoError(t, processes[first.Owner].Signal(syscall.SIGSTOP))
		second := t.successor(proxy, first)
		h.awaitProgress()
		require.NoError(t, processes[first.Owner].Signal(syscall.SIGCONT))
		t.assertStandsBy(first.Owner)
		h.awaitProgress()

		processes[second.Owner].Kill()
		assert.Equal(t, first.Owner, t.successor(proxy, second).Owner)
		h.awaitProgress()
		h.check()
	}
}
