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

// startLoad runs call in n goroutines until stop, which returns how many succeeded.
func startLoad(t *testing.T, n int, call func(i int) error) (stop func() int) {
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

// simulation is machines on fake time. Each address has a network of its own to break.
type simulation struct {
	*testing.T
	sys      *actor.System
	networks sync.Map
	client   conn.ClientConfig
}

const registryAddress = "registry:1099"

func simulate(t *testing.T, test func(*simulation)) {
	synctest.Test(t, func(t *testing.T) {
		sim := &simulation{T: t}
		for _, address := range []string{registryAddress, "a:1", "b:1", "c:1", "d:1"} {
			sim.networks.Store(address, conntest.NewNetwork(t))
		}
		sim.sys = actortest.NewSystem(t)
		sim.client.Dialer = func(ctx context.Context, network, address string) (net.Conn, error) {
			if n := sim.network(address); n != nil {
				return n.Dial(ctx, network, address)
			}
			return nil, fmt.Errorf("no route to %s", address)
		}
		test(sim)
	})
}

func (sim *simulation) network(address string) *conntest.Network {
	v, _ := sim.networks.Load(address)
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
func (sim *simulation) serve(address string, behave behaviour, interceptors ...dispatch.Interceptor) *machine {
	m := &machine{Supervisor: must(actor.Supervise(sim.sys, actor.Spec{}))}
	answer := func(ctx context.Context, n int) (string, error) {
		m.ran.Add(1)
		if behave != nil {
			return address, behave(ctx, n)
		}
		return address, nil
	}
	service := must(dispatch.Pool(m, dispatch.Spec{Interceptors: interceptors}, read.Handle(answer), write.Handle(answer), once.Handle(answer),
		feed.Handle(func(ctx context.Context, _ int, out *dispatch.Sender[string]) error { return out.Send(ctx, address) })))
	m.server = must(conn.Serve(m, sim.network(address).Listen(address), conn.ServerConfig{}, service))
	return m
}

func (sim *simulation) host() *machine {
	m := &machine{Supervisor: must(actor.Supervise(sim.sys, actor.Spec{}))}
	service := must(registry.Host(m, registry.HostConfig{}))
	m.server = must(conn.Serve(m, sim.network(registryAddress).Listen(registryAddress), conn.ServerConfig{}, service))
	return m
}

func (sim *simulation) open(parent actor.Parent) registry.Registry {
	return must(registry.Open(parent, "stagecoach://registry", sim.client))
}

func (sim *simulation) provide(address string, behave behaviour) *machine {
	m := sim.serve(address, behave)
	must(registry.Bind(sim.Context(), m, sim.open(m), hello.Name, address))
	return m
}

func (sim *simulation) lookup() *registry.Proxy {
	defer synctest.Wait()
	return must(registry.Lookup(sim.sys, "stagecoach://registry/Hello", registry.Config{Client: sim.client}))
}

func (sim *simulation) fixed(balance registry.Balance, addresses ...string) *registry.Proxy {
	defer synctest.Wait()
	return must(registry.LookupIn(sim.sys, registry.Fixed(addresses...), hello.Name, registry.Config{Client: sim.client, Balance: balance}))
}

func refuse(code dispatch.Code, when func() bool) dispatch.Interceptor {
	return func(ctx context.Context, _ dispatch.Info, next func(context.Context) error) error {
		if when() {
			return code
		}
		return next(ctx)
	}
}
