//go:build unix

package registry_test

import (
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/internal/porttest"
	"github.com/stagecoach/stagecoach/registry"
	"github.com/stagecoach/stagecoach/registry/internal/child"
)

func init() {
	conformance["KilledProviderFailsNoCallAndVanishes"] = func(t *fixture) {
		victim, other, _, stop := t.twoProcessesUnderLoad()
		victim.Kill()
		t.expect(other.Address)
		assert.Positive(t, stop())
	}
	conformance["FrozenProviderFailsNoCallAndReturns"] = func(t *fixture) {
		victim, other, proxy, stop := t.twoProcessesUnderLoad()
		require.NoError(t, victim.Signal(syscall.SIGSTOP))
		t.expect(other.Address)
		require.NoError(t, victim.Signal(syscall.SIGCONT))
		t.expect(other.Address, victim.Address)
		t.awaitCallsAt(proxy, victim.Address)
		assert.Positive(t, stop())
	}
	conformance["RestartedProviderSurvivesTheEndOfItsOldLease"] = func(t *fixture) {
		old := child.Start(t, t.url, t.name, must(porttest.Reserve()))
		t.expect(old.Address)
		old.Kill()
		child.Start(t, t.url, t.name, old.Address)
		time.Sleep(timeout + time.Second)
		t.expect(old.Address)
		t.awaitCallsAt(t.lookup(), old.Address)
	}
}

func (t *fixture) twoProcessesUnderLoad() (a, b *child.Process, proxy *registry.Proxy, stop func() int) {
	a, b, proxy = child.Start(t, t.url, t.name, "127.0.0.1:0"), child.Start(t, t.url, t.name, "127.0.0.1:0"), t.lookup()
	stop = startLoad(t.T, 4, func(i int) error { _, err := read.Call(t.Context(), proxy, i); return err })
	t.awaitCallsAt(proxy, a.Address)
	t.awaitCallsAt(proxy, b.Address)
	return a, b, proxy, stop
}

func (t *fixture) awaitCallsAt(proxy *registry.Proxy, address string) {
	t.Helper()
	t.eventually(func(c *assert.CollectT) {
		from, _ := read.Call(t.Context(), proxy, 0)
		assert.Equal(c, address, from)
	})
}
