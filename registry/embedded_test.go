package registry_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/conntest"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
)

func TestProvidersOutlastTheRegistryAndReturnToIt(t *testing.T) {
	for _, end := range []string{"stop", "shutdown", "silence"} {
		t.Run(end, func(t *testing.T) {
			simulate(t, func(sim *simulation) {
				host := sim.host()
				sim.provide("a:1", nil)
				sim.provide("b:1", nil)
				proxy := sim.lookup()
				var removed atomic.Int64
				must(registry.Watch(sim.sys, sim.open(sim.sys), hello.Name, func(_ context.Context, c registry.Change, _ error) {
					removed.Add(int64(len(c.Removed)))
				}))
				synctest.Wait()

				switch end {
				case "shutdown":
					require.NoError(sim, host.Shutdown(sim.Context()))
				case "silence":
					sim.network(registryAddress).Silence()
				}
				require.NoError(sim, host.Stop(sim.Context()))
				time.Sleep(time.Minute)
				assert.Len(sim, spread(sim.T, proxy, 50), 2)

				sim.network(registryAddress).Heal()
				sim.host()
				time.Sleep(time.Minute)
				assert.Equal(sim, map[string][]string{"Hello": {"a:1", "b:1"}}, must(sim.open(sim.sys).List(sim.Context())))
				assert.Zero(sim, removed.Load())
			})
		})
	}
}

func TestProviderThatDiedWhileTheRegistryWasDownIsDroppedLater(t *testing.T) {
	simulate(t, func(sim *simulation) {
		host := sim.host()
		a := sim.provide("a:1", nil)
		seen := watch(sim.sys, sim.open(sim.sys), hello.Name)
		synctest.Wait()
		require.NoError(sim, errors.Join(host.Stop(sim.Context()), a.Stop(sim.Context())))
		sim.host()
		time.Sleep(9 * time.Second)
		assert.Equal(sim, []string{"a:1"}, seen.providers())
		time.Sleep(5 * time.Second)
		assert.Empty(sim, seen.providers())
	})
}

func TestBindingOfASilentProviderVanishesAndIsRestored(t *testing.T) {
	simulate(t, func(sim *simulation) {
		service := must(registry.Host(sim.sys, registry.HostConfig{}))
		must(conn.Serve(sim.sys, sim.network(registryAddress).Listen(registryAddress), conn.ServerConfig{}, service))
		must(registry.Rebind(sim.Context(), sim.sys, sim.open(sim.sys), hello.Name, "a:1"))
		local := registry.At(service)
		time.Sleep(time.Hour)
		assert.Len(sim, must(local.List(sim.Context())), 1, "an idle lease is not culled")

		sim.network(registryAddress).Silence()
		time.Sleep(7 * time.Second)
		assert.Empty(sim, must(local.List(sim.Context())))
		must(registry.Bind(sim.Context(), sim.sys, local, hello.Name, "b:1"))
		sim.network(registryAddress).Heal()
		time.Sleep(10 * time.Second)
		assert.Equal(sim, []string{"a:1", "b:1"}, must(local.List(sim.Context()))["Hello"], "restoring a rebind displaces nobody")
	})
}

func TestBindWaitsForTheRegistryAndThenSaysWhy(t *testing.T) {
	simulate(t, func(sim *simulation) {
		_, err := registry.Bind(within(sim.T, 3*time.Second), sim.sys, sim.open(sim.sys), hello.Name, "a:1")
		assert.ErrorIs(sim, err, context.DeadlineExceeded)
		assert.ErrorContains(sim, err, "cannot connect to registry:1099")

		time.AfterFunc(3*time.Second, func() { sim.host() })
		must(registry.Bind(sim.Context(), sim.sys, sim.open(sim.sys), hello.Name, "b:1"))
		time.Sleep(5 * time.Second)
		assert.Equal(sim, []string{"b:1"}, must(sim.open(sim.sys).List(sim.Context()))["Hello"])
	})
}

func TestSlowWatcherHoldsUpNobodyAndCatchesUp(t *testing.T) {
	simulate(t, func(sim *simulation) {
		sim.host()
		reg, seen, resume := sim.open(sim.sys), new(watchLog), make(chan struct{})
		var dropped atomic.Bool
		must(registry.Watch(sim.sys, reg, hello.Name, func(ctx context.Context, c registry.Change, err error) {
			<-resume
			dropped.CompareAndSwap(false, errors.Is(err, dispatch.Overloaded))
			seen.note(ctx, c, err)
		}))
		synctest.Wait()
		for i := range 2000 {
			must(registry.Bind(sim.Context(), sim.sys, reg, hello.Name, fmt.Sprint("a:", i+1)))
		}
		close(resume)
		time.Sleep(time.Second)
		assert.True(sim, dropped.Load())
		assert.Len(sim, seen.providers(), 2000)
	})
}

// farListener makes every peer seem to be on another machine.
type farListener struct{ net.Listener }

type farConn struct{ net.Conn }

func (l farListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	return farConn{c}, err
}

func (farConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 1} }

func (sim *simulation) hostFar(cfg registry.HostConfig) (open func(token string) registry.Registry) {
	network := conntest.NewNetwork(sim)
	must(conn.Serve(sim.sys, farListener{network.Listen(registryAddress)}, conn.ServerConfig{
		Plaintext:    true,
		Authenticate: func(_ context.Context, _ dispatch.Peer, token string) (string, error) { return token, nil },
	}, must(registry.Host(sim.sys, cfg))))
	return func(token string) registry.Registry {
		return must(registry.Open(sim.sys, "stagecoach://registry", conn.ClientConfig{
			Dialer: network.Dial, Token: func(context.Context) (string, error) { return token, nil },
		}))
	}
}

func TestOnlyLocalOrAuthenticatedPeersChangeBindings(t *testing.T) {
	simulate(t, func(sim *simulation) {
		open := sim.hostFar(registry.HostConfig{})
		stranger, member := open(""), open("member")
		must(registry.Bind(sim.Context(), sim.sys, member, hello.Name, "a:1"))

		_, err := registry.Rebind(sim.Context(), sim.sys, stranger, hello.Name, "b:1")
		assert.ErrorIs(sim, err, dispatch.Denied)
		assert.ErrorIs(sim, stranger.Unbind(sim.Context(), hello.Name), dispatch.Denied)
		_, err = registry.Bind(sim.Context(), sim.sys, member, hello.Name, "127.0.0.1:1")
		assert.ErrorContains(sim, err, "means nothing beyond the provider's machine")
		assert.Equal(sim, []string{"a:1"}, must(stranger.List(sim.Context()))["Hello"])
	})
}

func TestAuthorizeDecidesForEachName(t *testing.T) {
	simulate(t, func(sim *simulation) {
		reg := sim.hostFar(registry.HostConfig{Authorize: func(peer dispatch.Peer, name string) error {
			if peer.Identity != name {
				return errors.New("not yours")
			}
			return nil
		}})("Hello")
		must(registry.Bind(sim.Context(), sim.sys, reg, "Hello", "a:1"))
		_, err := registry.Bind(sim.Context(), sim.sys, reg, "Other", "a:1")
		assert.ErrorContains(sim, err, "not yours")
	})
}

func TestWildcardIsNeverAdvertised(t *testing.T) {
	simulate(t, func(sim *simulation) {
		reg := registry.At(must(registry.Host(sim.sys, registry.HostConfig{})))
		binding, err := registry.Bind(sim.Context(), sim.sys, reg, hello.Name, "[::]:7000")
		if err != nil { // this machine has no address, or several and no default route
			assert.ErrorContains(sim, err, "[::]:7000 is a wildcard")
			return
		}
		host, _, _ := net.SplitHostPort(binding.Address())
		assert.True(sim, net.ParseIP(host).IsGlobalUnicast(), host)
		assert.Equal(sim, []string{binding.Address()}, must(reg.List(sim.Context()))["Hello"])
	})
}

func TestBadURLsAreRefusedWithTheReason(t *testing.T) {
	simulate(t, func(sim *simulation) {
		for url, want := range map[string]string{
			"registry:1099/Hello":               "is not a URL",
			"stagecoach://registry":             "lacks a name",
			"stagecoach:///Hello":               "lacks a host",
			"stagecoach://registry:99999/Hello": "port from 1 to 65535",
			"stagecoach://registry/a b":         "is not a name",
			"stagecoach://registry/a/b":         "one host and no name",
			"stagecoach://a,b/Hello":            "one host and no name",
			"zk://a/registry/Hello":             "pass a zookeeper.Config",
			"zk://a/Hello?password=secret":      "takes no query",
			"stagecoach://::1/Hello":            "IPv6 host in brackets",
			"zk://me:secret@a/Hello":            "takes no user or password",
		} {
			_, err := registry.Lookup(sim.sys, url, registry.Config{Client: sim.client})
			if assert.ErrorContains(sim, err, want, url) {
				assert.NotContains(sim, err.Error(), "secret")
			}
		}
	})
}

func TestURLsWorkAsPeopleTypeThem(t *testing.T) {
	simulate(t, func(sim *simulation) {
		sim.host()
		sim.provide("a:1", nil)
		for _, url := range []string{"stagecoach://registry:1099/Hello/", "Stagecoach://registry/Hello", " stagecoach://registry//Hello\n"} {
			proxy, err := registry.Lookup(sim.sys, url, registry.Config{Client: sim.client})
			if assert.NoError(sim, err) {
				assert.Equal(sim, "a:1", must(read.Call(sim.Context(), proxy, 0)))
			}
		}
	})
}

func TestABindThatGivesUpLeavesNoLeaseThatWasGranted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sys := actortest.NewSystem(t)
		host, err := registry.Host(sys, registry.HostConfig{})
		require.NoError(t, err)
		answerIsLate := dispatch.Intercept(host, func(ctx context.Context, call *dispatch.Call, next dispatch.Target) error {
			if err := next.Do(ctx, call); err != nil || call.Method.Shape == dispatch.Unary {
				return err
			}
			<-ctx.Done()
			return dispatch.Errorf(dispatch.Canceled, dispatch.Unknown, "no answer yet")
		})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = registry.Bind(ctx, sys, registry.At(answerIsLate), "Stock", "127.0.0.1:1")
		require.Error(t, err)

		names, err := registry.At(host).List(t.Context())
		require.NoError(t, err)
		assert.Empty(t, names)
	})
}
