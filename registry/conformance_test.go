package registry_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
	"github.com/stagecoach/stagecoach/registry/internal/child"
	"github.com/stagecoach/stagecoach/registry/internal/zktest"
	"github.com/stagecoach/stagecoach/registry/zookeeper"
)

// timeout is every ping time-out and session time-out on real time.
const timeout = 2 * time.Second

var (
	driver = zookeeper.Config{SessionTimeout: timeout}
	client = conn.ClientConfig{PeerTimeout: timeout}
)

// TestMain's children are providers, given a registry's URL, a name and an address.
func TestMain(m *testing.M) {
	child.Main(m, func(args []string) (string, error) {
		return provide(actor.NewSystem(actor.Config{}), args[0], args[1], args[2], new(atomic.Int64))
	})
}

func provide(parent actor.Parent, url, name, listen string, runs *atomic.Int64) (string, error) {
	known, address := make(chan struct{}), ""
	answer := func(context.Context, int) (string, error) { <-known; runs.Add(1); return address, nil }
	service := must(dispatch.Pool(parent, dispatch.Spec{}, read.Handle(answer), write.Handle(answer)))
	server, err := conn.Listen(parent, listen, conn.ServerConfig{}, service)
	if err != nil {
		return "", err
	}
	address = server.Addr().String()
	close(known)
	_, err = registry.Bind(context.Background(), parent, must(registry.Open(parent, url, client, driver)), name, address)
	return address, err
}

// watchLog is what a watch has told.
type watchLog struct {
	mu      sync.Mutex
	present map[string]bool
}

func watch(parent actor.Parent, source registry.Source, name string) *watchLog {
	s := new(watchLog)
	must(registry.Watch(parent, source, name, s.note))
	return s
}

func (s *watchLog) note(_ context.Context, c registry.Change, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.present == nil {
		s.present = make(map[string]bool)
	}
	for _, address := range c.Added {
		s.present[address] = true
	}
	for _, address := range c.Removed {
		delete(s.present, address)
	}
}

func (s *watchLog) providers() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.present))
}

// fixture is one conformance test, with a name of its own in a real registry.
type fixture struct {
	*testing.T
	sys       *actor.System
	url, name string
	reg       registry.Registry
	seen      *watchLog
}

func (t *fixture) bind(address string) *registry.Binding {
	return must(registry.Bind(t.Context(), t.sys, t.reg, t.name, address))
}

func (t *fixture) lookup() *registry.Proxy {
	return must(registry.Lookup(t.sys, t.url+"/"+t.name, registry.Config{Client: client}, driver))
}

func (t *fixture) eventually(check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, 30*time.Second, 20*time.Millisecond)
}

// expect waits until the list and the watch both have just these providers.
func (t *fixture) expect(addresses ...string) {
	t.Helper()
	t.eventually(func(c *assert.CollectT) {
		all, err := t.reg.List(t.Context())
		assert.NoError(c, err)
		assert.ElementsMatch(c, addresses, all[t.name])
		assert.ElementsMatch(c, addresses, t.seen.providers())
	})
}

func (t *fixture) awaitEnd(b *registry.Binding) {
	t.Helper()
	select {
	case <-b.Done():
	case <-time.After(30 * time.Second):
		t.Fatal("the binding goes on")
	}
}

var conformance = map[string]func(*fixture){
	"ProvidersComeAndGo": func(t *fixture) {
		a, b := t.bind("a:1"), t.bind("[2001:db8::1]:1")
		t.expect("a:1", "[2001:db8::1]:1")
		require.NoError(t, b.Shutdown(t.Context()))
		assert.Equal(t, []string{"a:1"}, must(t.reg.List(t.Context()))[t.name], "it has left by the time that it has ended")
		require.NoError(t, a.Stop(t.Context()))
		t.expect()
		assert.NotContains(t, must(t.reg.List(t.Context())), t.name)
	},
	"AddressStaysWhileAnyLeaseHasIt": func(t *fixture) {
		first := t.bind("a:1")
		t.bind("a:1")
		require.NoError(t, first.Stop(t.Context()))
		t.bind("b:1")
		t.expect("a:1", "b:1")
	},
	"RebindEndsTheOtherBindings": func(t *fixture) {
		old := t.bind("a:1")
		must(registry.Rebind(t.Context(), t.sys, must(registry.Open(t.sys, t.url, client, driver)), t.name, "b:1"))
		t.awaitEnd(old)
		t.expect("b:1")
	},
	"UnbindEndsAllBindingsOfOneName": func(t *fixture) {
		a, b := t.bind("a:1"), t.bind("b:1")
		must(registry.Bind(t.Context(), t.sys, t.reg, t.name+"2", "c:1"))
		require.NoError(t, t.reg.Unbind(t.Context(), t.name))
		t.awaitEnd(a)
		t.awaitEnd(b)
		t.expect()
		assert.Contains(t, must(t.reg.List(t.Context())), t.name+"2")
		assert.NoError(t, t.reg.Unbind(t.Context(), "NeverBound"))
	},
	"BadNamesAndAddressesAreRefused": func(t *fixture) {
		for _, name := range []string{"", "a/b", "..", "a\n", strings.Repeat("x", 256)} {
			assert.ErrorIs(t, t.reg.Unbind(t.Context(), name), dispatch.Invalid)
			assert.ErrorIs(t, t.reg.Follow(t.Context(), name, nil), dispatch.Invalid)
			assert.ErrorIs(t, t.reg.Hold(t.Context(), registry.Lease{ID: "1", Name: name, Address: "a:1"}, nil), dispatch.Invalid)
		}
		for _, address := range []string{"", "a", "a:0", "0.0.0.0:1", "unix:/tmp/s", "a\x1b:1"} {
			assert.ErrorIs(t, t.reg.Hold(t.Context(), registry.Lease{ID: "1", Name: t.name, Address: address}, nil), dispatch.Invalid)
		}
	},
	"RollingRestartRunsEachCallAndSendOnce": func(t *fixture) {
		var runs atomic.Int64
		start := func() *actor.Supervisor {
			m := must(actor.Supervise(t.sys, actor.Spec{}))
			must(provide(m, t.url, t.name, "127.0.0.1:0", &runs))
			return m
		}
		proxy, machines := t.lookup(), []*actor.Supervisor{start(), start()}
		stop := startLoad(t.T, 8, func(i int) error {
			if i%2 == 0 {
				return write.Send(t.Context(), proxy, i)
			}
			_, err := write.Call(t.Context(), proxy, i)
			return err
		})
		for i := range 8 {
			time.Sleep(30 * time.Millisecond)
			require.NoError(t, machines[i%2].Shutdown(t.Context()))
			machines[i%2] = start()
		}
		made := stop()
		require.NoError(t, errors.Join(proxy.Shutdown(t.Context()), machines[0].Shutdown(t.Context()), machines[1].Shutdown(t.Context())))
		assert.Positive(t, made)
		assert.EqualValues(t, made, runs.Load())
	},
}

func conform(t *testing.T, url string) {
	for name, test := range conformance {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sys := actortest.NewSystem(t)
			reg := must(registry.Open(sys, url, client, driver))
			test(&fixture{t, sys, url, name, reg, watch(sys, reg, name)})
		})
	}
}

func TestEmbeddedRegistryConforms(t *testing.T) {
	t.Parallel()
	sys := actortest.NewSystem(t)
	server := must(conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{PeerTimeout: timeout}, must(registry.Host(sys, registry.HostConfig{}))))
	conform(t, fmt.Sprint("stagecoach://", server.Addr()))
}

func TestZooKeeperConforms(t *testing.T) {
	t.Parallel()
	conform(t, "zk://"+zktest.Start(t, 1)[0].Address+"/deep/registry")
}
