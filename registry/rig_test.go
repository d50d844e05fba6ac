package registry_test

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/conntest"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
)

// Each of these answers with the address of the provider that ran it.
var (
	hello = dispatch.Protocol{Name: "Hello", Version: 1}
	read  = dispatch.NewMethod[int, string](hello, "read", dispatch.Idempotent)
	write = dispatch.NewMethod[int, string](hello, "write")
	once  = dispatch.NewMethod[int, string](hello, "once", dispatch.AtMostOnce)
	feed  = dispatch.NewStream[int, string](hello, "feed")
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

// spread makes n calls, and counts them by provider.
func spread(t *testing.T, target dispatch.Target, n int) map[string]int {
	t.Helper()
	counts := make(map[string]int)
	for i := range n {
		from, err := read.Call(t.Context(), target, i)
		require.NoError(t, err)
		counts[from]++
	}
	return counts
}

// hammer runs call in n goroutines until stop, which returns how many succeeded.
func hammer(t *testing.T, n int, call func(i int) error) (stop func() int) {
	var wg sync.WaitGroup
	var stopped atomic.Bool
	var calls atomic.Int64
	for i := range n {
		wg.Go(func() {
			for !stopped.Load() && assert.NoError(t, call(i)) {
				calls.Add(1)
				time.Sleep(time.Millisecond)
			}
		})
	}
	stop = func() int { stopped.Store(true); wg.Wait(); return int(calls.Load()) }
	t.Cleanup(func() { stop() })
	return stop
}

// world is machines on fake time. Each address has a network of its own to break.
type world struct {
	*testing.T
	sys      *actor.System
	networks sync.Map
	client   conn.ClientConfig
}

const registryAddress = "registry:1099"

func inWorld(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t}
		for _, address := range []string{registryAddress, "a:1", "b:1", "c:1", "d:1"} {
			w.networks.Store(address, conntest.NewNetwork(t))
		}
		w.sys = actortest.NewSystem(t)
		w.client.Dialer = func(ctx context.Context, network, address string) (net.Conn, error) {
			if n := w.network(address); n != nil {
				return n.Dial(ctx, network, address)
			}
			return nil, fmt.Errorf("no route to %s", address)
		}
		test(w)
	})
}

func (w *world) network(address string) *conntest.Network {
	v, _ := w.networks.Load(address)
	n, _ := v.(*conntest.Network)
	return n
}

type machine struct {
	*actor.Supervisor
	server *conn.Server
	ran    atomic.Int64
}

type behaviour func(ctx context.Context, n int) error

// serve starts a provider that does behave, if that is not nil, before it answers.
func (w *world) serve(address string, behave behaviour, interceptors ...dispatch.Interceptor) *machine {
	m := &machine{Supervisor: must(actor.Supervise(w.sys, actor.Spec{}))}
	answer := func(ctx context.Context, n int) (string, error) {
		if m.ran.Add(1); behave != nil {
			return address, behave(ctx, n)
		}
		return address, nil
	}
	service := must(dispatch.Pool(m, dispatch.Spec{Interceptors: interceptors}, read.Handle(answer), write.Handle(answer), once.Handle(answer),
		feed.Handle(func(ctx context.Context, _ int, out *dispatch.Sender[string]) error { return out.Send(ctx, address) })))
	m.server = must(conn.Serve(m, w.network(address).Listen(address), conn.ServerConfig{}, service))
	return m
}

func (w *world) host() *machine {
	m := &machine{Supervisor: must(actor.Supervise(w.sys, actor.Spec{}))}
	service := must(registry.Host(m, registry.HostConfig{}))
	m.server = must(conn.Serve(m, w.network(registryAddress).Listen(registryAddress), conn.ServerConfig{}, service))
	return m
}

func (w *world) open(parent actor.Parent) registry.Registry {
	return must(registry.Open(parent, "stagecoach://registry", w.client))
}

func (w *world) provide(address string, behave behaviour) *machine {
	m := w.serve(address, behave)
	must(registry.Bind(w.Context(), m, w.open(m), hello.Name, address))
	return m
}

func (w *world) lookup() *registry.Proxy {
	defer synctest.Wait()
	return must(registry.Lookup(w.sys, "stagecoach://registry/Hello", registry.Config{Client: w.client}))
}

func (w *world) fixed(balance registry.Balance, addresses ...string) *registry.Proxy {
	defer synctest.Wait()
	return must(registry.LookupIn(w.sys, registry.Fixed(addresses...), hello.Name, registry.Config{Client: w.client, Balance: balance}))
}

func refuse(code dispatch.Code, when func() bool) dispatch.Interceptor {
	return func(ctx context.Context, _ dispatch.Info, next func(context.Context) error) error {
		if when() {
			return code
		}
		return next(ctx)
	}
}
