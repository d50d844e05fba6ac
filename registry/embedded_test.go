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

	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/conntest"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
)

func TestProvidersOutlastTheRegistryAndReturnToIt(t *testing.T) {
	for _, end := range []string{"stop", "shutdown", "silence"} {
		t.Run(end, func(t *testing.T) {
			inWorld(t, func(w *world) {
				host := w.host()
				w.provide("a:1", nil)
				w.provide("b:1", nil)
				proxy := w.lookup()
				var removed atomic.Int64
				must(registry.Watch(w.sys, w.open(w.sys), hello.Name, func(_ context.Context, c registry.Change, _ error) {
					removed.Add(int64(len(c.Removed)))
				}))
				synctest.Wait()

				switch end {
				case "shutdown":
					require.NoError(w, host.Shutdown(w.Context()))
				case "silence":
					w.network(registryAddress).Silence()
				}
				require.NoError(w, host.Stop(w.Context()))
				time.Sleep(time.Minute)
				assert.Len(w, spread(w.T, proxy, 50), 2)

				w.network(registryAddress).Heal()
				w.host()
				time.Sleep(time.Minute)
				assert.Equal(w, map[string][]string{"Hello": {"a:1", "b:1"}}, must(w.open(w.sys).List(w.Context())))
				assert.Zero(w, removed.Load())
			})
		})
	}
}

func TestProviderThatDiedWhileTheRegistryWasDownIsDroppedLater(t *testing.T) {
	inWorld(t, func(w *world) {
		host := w.host()
		a := w.provide("a:1", nil)
		seen := watch(w.sys, w.open(w.sys), hello.Name)
		synctest.Wait()
		require.NoError(w, errors.Join(host.Stop(w.Context()), a.Stop(w.Context())))
		w.host()
		time.Sleep(9 * time.Second)
		assert.Equal(w, []string{"a:1"}, seen.providers())
		time.Sleep(5 * time.Second)
		assert.Empty(w, seen.providers())
	})
}

func TestBindingOfASilentProviderVanishesAndIsRestored(t *testing.T) {
	inWorld(t, func(w *world) {
		service := must(registry.Host(w.sys, registry.HostConfig{}))
		must(conn.Serve(w.sys, w.network(registryAddress).Listen(registryAddress), conn.ServerConfig{}, service))
		must(registry.Rebind(w.Context(), w.sys, w.open(w.sys), hello.Name, "a:1"))
		local := registry.At(service)
		time.Sleep(time.Hour)
		assert.Len(w, must(local.List(w.Context())), 1, "an idle lease is not culled")

		w.network(registryAddress).Silence()
		time.Sleep(7 * time.Second)
		assert.Empty(w, must(local.List(w.Context())))
		must(registry.Bind(w.Context(), w.sys, local, hello.Name, "b:1"))
		w.network(registryAddress).Heal()
		time.Sleep(10 * time.Second)
		assert.Equal(w, []string{"a:1", "b:1"}, must(local.List(w.Context()))["Hello"], "restoring a rebind displaces nobody")
	})
}

func TestBindWaitsForTheRegistryAndThenSaysWhy(t *testing.T) {
	inWorld(t, func(w *world) {
		_, err := registry.Bind(within(w.T, 3*time.Second), w.sys, w.open(w.sys), hello.Name, "a:1")
		assert.ErrorIs(w, err, context.DeadlineExceeded)
		assert.ErrorContains(w, err, "cannot connect to registry:1099")

		time.AfterFunc(3*time.Second, func() { w.host() })
		must(registry.Bind(w.Context(), w.sys, w.open(w.sys), hello.Name, "b:1"))
		time.Sleep(5 * time.Second)
		assert.Equal(w, []string{"b:1"}, must(w.open(w.sys).List(w.Context()))["Hello"])
	})
}

func TestSlowWatcherHoldsUpNobodyAndCatchesUp(t *testing.T) {
	inWorld(t, func(w *world) {
		w.host()
		reg, seen, resume := w.open(w.sys), new(sightings), make(chan struct{})
		var dropped atomic.Bool
		must(registry.Watch(w.sys, reg, hello.Name, func(ctx context.Context, c registry.Change, err error) {
			<-resume
			dropped.CompareAndSwap(false, errors.Is(err, dispatch.Overloaded))
			seen.note(ctx, c, err)
		}))
		synctest.Wait()
		for i := range 2000 {
			must(registry.Bind(w.Context(), w.sys, reg, hello.Name, fmt.Sprint("a:", i+1)))
		}
		close(resume)
		time.Sleep(time.Second)
		assert.True(w, dropped.Load())
		assert.Len(w, seen.providers(), 2000)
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

func (w *world) hostFar(cfg registry.HostConfig) (open func(token string) registry.Registry) {
	network := conntest.NewNetwork(w)
	must(conn.Serve(w.sys, farListener{network.Listen(registryAddress)}, conn.ServerConfig{
		Plaintext:    true,
		Authenticate: func(_ context.Context, _ dispatch.Peer, token string) (string, error) { return token, nil },
	}, must(registry.Host(w.sys, cfg))))
	return func(token string) registry.Registry {
		return must(registry.Open(w.sys, "stagecoach://registry", conn.ClientConfig{
			Dialer: network.Dial, Token: func(context.Context) (string, error) { return token, nil },
		}))
	}
}

func TestOnlyLocalOrAuthenticatedPeersChangeBindings(t *testing.T) {
	inWorld(t, func(w *world) {
		open := w.hostFar(registry.HostConfig{})
		stranger, member := open(""), open("member")
		must(registry.Bind(w.Context(), w.sys, member, hello.Name, "a:1"))

		_, err := registry.Rebind(w.Context(), w.sys, stranger, hello.Name, "b:1")
		assert.ErrorIs(w, err, dispatch.Denied)
		assert.ErrorIs(w, stranger.Unbind(w.Context(), hello.Name), dispatch.Denied)
		_, err = registry.Bind(w.Context(), w.sys, member, hello.Name, "127.0.0.1:1")
		assert.ErrorContains(w, err, "means nothing beyond the provider's machine")
		assert.Equal(w, []string{"a:1"}, must(stranger.List(w.Context()))["Hello"])
	})
}

func TestAuthorizeDecidesForEachName(t *testing.T) {
	inWorld(t, func(w *world) {
		reg := w.hostFar(registry.HostConfig{Authorize: func(peer dispatch.Peer, name string) error {
			if peer.Identity != name {
				return errors.New("not yours")
			}
			return nil
		}})("Hello")
		must(registry.Bind(w.Context(), w.sys, reg, "Hello", "a:1"))
		_, err := registry.Bind(w.Context(), w.sys, reg, "Other", "a:1")
		assert.ErrorContains(w, err, "not yours")
	})
}

func TestWildcardIsNeverAdvertised(t *testing.T) {
	inWorld(t, func(w *world) {
		reg := registry.At(must(registry.Host(w.sys, registry.HostConfig{})))
		binding, err := registry.Bind(w.Context(), w.sys, reg, hello.Name, "[::]:7000")
		if err != nil { // this machine has no address, or several
			assert.ErrorContains(w, err, "[::]:7000 is a wildcard")
			return
		}
		host, _, _ := net.SplitHostPort(binding.Address())
		assert.True(w, net.ParseIP(host).IsGlobalUnicast(), host)
		assert.Equal(w, []string{binding.Address()}, must(reg.List(w.Context()))["Hello"])
	})
}

func TestBadURLsAreRefusedWithTheReason(t *testing.T) {
	inWorld(t, func(w *world) {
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
			_, err := registry.Lookup(w.sys, url, registry.Config{Client: w.client})
			if assert.ErrorContains(w, err, want, url) {
				assert.NotContains(w, err.Error(), "secret")
			}
		}
	})
}

func TestURLsWorkAsPeopleTypeThem(t *testing.T) {
	inWorld(t, func(w *world) {
		w.host()
		w.provide("a:1", nil)
		for _, url := range []string{"stagecoach://registry:1099/Hello/", "Stagecoach://registry/Hello", " stagecoach://registry//Hello\n"} {
			proxy, err := registry.Lookup(w.sys, url, registry.Config{Client: w.client})
			if assert.NoError(w, err) {
				assert.Equal(w, "a:1", must(read.Call(w.Context(), proxy, 0)))
			}
		}
	})
}
