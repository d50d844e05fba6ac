//go:build unix

package cluster_test

import (
	"context"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/pgtest"
	"github.com/stagecoach/stagecoach/registry"
	"github.com/stagecoach/stagecoach/registry/cluster"
	"github.com/stagecoach/stagecoach/registry/cluster/postgres"
	"github.com/stagecoach/stagecoach/registry/internal/child"
)

// setFaults tells a child what to suffer from now on.
var setFaults = dispatch.NewMethod[faults, struct{}](dispatch.Protocol{Name: "Faults", Version: 1}, "set")

type faults struct {
	Store storeFault
	Links linkFault
	Leave bool
}

func TestMain(m *testing.M) { child.Main(m, serveNode) }

func serveNode(args []string) (address string, err error) {
	log := zerolog.New(os.Stderr).With().Timestamp().Logger()
	sys := actor.NewSystem(actor.Config{Logger: &log})
	database, err := postgres.Open(sys, args[0])
	if err != nil {
		return "", err
	}
	store, peers := &faultyStore{Store: database}, &links{next: new(net.Dialer).DialContext}
	service, err := cluster.Keyed(sys, cluster.Config{Store: store, Client: conn.ClientConfig{Dialer: peers.dial}}, ledgerRoutes, ledgerMethods...)
	if err != nil {
		return "", err
	}
	membership, err := actor.Supervise(sys, actor.Spec{})
	if err != nil {
		return "", err
	}
	control, err := dispatch.Pool(sys, dispatch.Spec{}, setFaults.Handle(func(ctx context.Context, f faults) (_ struct{}, err error) {
		store.set(f.Store)
		peers.set("", f.Links)
		if f.Leave {
			err = membership.Shutdown(ctx)
		}
		return struct{}{}, err
	}))
	if err != nil {
		return "", err
	}
	server, err := conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{}, service, control)
	if err != nil {
		return "", err
	}
	return server.Addr().String(), cluster.Join(context.Background(), membership, service, server.Addr().String())
}

// process is a node, with a client that knows nothing of shards.
type process struct {
	*child.Process
	direct dispatch.Target
}

func TestRealProcessesOnPostgresKeepALinearizableHistory(t *testing.T) {
	database := pgtest.Start(t)
	url, err := database.NewSchema()
	require.NoError(t, err)
	sys := newSystem(t)
	names, err := registry.Host(sys, registry.HostConfig{})
	require.NoError(t, err)

	h := newHistory(12)
	ctx, stop := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop()
	play := func(target dispatch.Target, onlyReads bool) {
		random := rand.New(rand.NewPCG(rand.Uint64(), 0))
		callers.Go(func() { h.play(ctx, random, func() dispatch.Target { return target }, onlyReads, 30*time.Millisecond) })
	}
	start := func() process {
		p := process{Process: child.Start(t, url)}
		p.direct, err = conn.Dial(sys, p.Address, conn.ClientConfig{FailFast: true})
		require.NoError(t, err)
		_, err = registry.Bind(t.Context(), sys, registry.At(names), "Ledgers", p.Address)
		require.NoError(t, err)
		play(p.direct, true)
		play(p.direct, true)
		return p
	}
	tell := func(p process, f faults) {
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			_, err := setFaults.Call(t.Context(), p.direct, f)
			assert.NoError(c, err)
		}, time.Minute, time.Millisecond)
	}

	a, b, c := start(), start(), start()
	caller := &links{next: new(net.Dialer).DialContext}
	proxy, err := cluster.Lookup(sys, registry.At(names), "Ledgers", registry.Config{Client: conn.ClientConfig{Dialer: caller.dial}})
	require.NoError(t, err)
	for range 16 {
		play(proxy, false)
	}

	const settle, evict = 600 * time.Millisecond, 2200 * time.Millisecond
	time.Sleep(settle)
	tell(a, faults{Store: acksAreHeld})
	time.Sleep(100 * time.Millisecond)
	a.Kill()
	a = start()
	time.Sleep(settle)

	require.NoError(t, b.Signal(syscall.SIGSTOP))
	tell(c, faults{Store: acksAreLost})
	time.Sleep(evict)
	require.NoError(t, b.Signal(syscall.SIGCONT))
	time.Sleep(settle)

	tell(c, faults{Store: commitsAreLate, Links: repliesLost})
	caller.set(a.Address, repliesLost)
	time.Sleep(evict)
	tell(c, faults{})
	caller.set(a.Address, linkWorks)
	a.Kill()
	time.Sleep(settle)

	database.Crash()
	require.NoError(t, database.Resume())
	time.Sleep(settle)
	tell(b, faults{Leave: true})
	time.Sleep(settle)

	stop()
	callers.Wait()
	t.Log(h.outcomes())
	assert.NoError(t, h.check(proxy))
	assert.Positive(t, h.outcomes()[dispatch.Succeeded])
}
