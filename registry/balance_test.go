package registry_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
)

var three = []string{"a:1", "b:1", "c:1"}

func (sim *simulation) serveAll(addresses ...string) {
	for _, address := range addresses {
		sim.serve(address, nil)
	}
}

func TestEveryBalanceSpreadsCalls(t *testing.T) {
	simulate(t, func(sim *simulation) {
		sim.serveAll(three...)
		for _, balance := range []registry.Balance{registry.LessLoaded, registry.Random, registry.ByKey} {
			counts := spread(sim.T, sim.fixed(balance, three...), 900)
			for _, address := range three {
				assert.InDelta(sim, 300, counts[address], 100, "balance %d", balance)
			}
		}
		assert.Equal(sim, map[string]int{"a:1": 10, "b:1": 10, "c:1": 10}, spread(sim.T, sim.fixed(registry.RoundRobin, three...), 30))
	})
}

// scripted is a source that reports what a test sends it.
type scripted chan registry.Change

func (s scripted) Follow(ctx context.Context, _ string, report func(registry.Change)) error {
	for {
		select {
		case change := <-s:
			report(change)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func TestRoundRobinKeepsToTheOrderOfAddressesAsProvidersComeAndGo(t *testing.T) {
	simulate(t, func(sim *simulation) {
		sim.serveAll("a:1", "b:1", "c:1", "d:1")
		source := make(scripted)
		proxy := must(registry.LookupIn(sim.sys, source, hello.Name, registry.Config{Client: sim.client, Balance: registry.RoundRobin}))
		for _, step := range []struct{ added, removed, want string }{
			{"c:1", "", "c:1"},
			{"d:1 a:1 b:1", "", "a:1 b:1 c:1 d:1"},
			{"", "d:1 a:1", "b:1 c:1"},
			{"d:1 a:1", "d:1 b:1", "a:1 c:1"},
		} {
			source <- registry.Change{Added: strings.Fields(step.added), Removed: strings.Fields(step.removed)}
			synctest.Wait()
			var turns []string
			for range 15 {
				turns = append(turns, must(read.Call(sim.Context(), proxy, 0)))
			}
			assert.Contains(sim, strings.Join(turns, " "), step.want+" "+step.want)
		}
	})
}

func TestSlowProviderGetsFewerCalls(t *testing.T) {
	simulate(t, func(sim *simulation) {
		pause := func(d time.Duration) behaviour { return func(context.Context, int) error { time.Sleep(d); return nil } }
		slow, fast := sim.serve("a:1", pause(200*time.Millisecond)), sim.serve("b:1", pause(5*time.Millisecond))
		proxy := sim.fixed(registry.LessLoaded, "a:1", "b:1")
		stop := startLoad(sim.T, 8, func(i int) error { _, err := read.Call(sim.Context(), proxy, i); return err })
		time.Sleep(time.Second)
		stop()
		assert.Greater(sim, fast.ran.Load(), 10*slow.ran.Load())
	})
}

func TestOnlyTheKeysOfALostProviderMove(t *testing.T) {
	simulate(t, func(sim *simulation) {
		sim.serveAll(three...)
		homes := func(proxy dispatch.Target) (homes []string) {
			for key := range 300 {
				homes = append(homes, must(read.Call(sim.Context(), dispatch.Key(proxy, fmt.Sprint(key)), 0)))
			}
			return homes
		}
		proxy := sim.fixed(registry.ByKey, three...)
		before := homes(proxy)
		assert.Equal(sim, before, homes(sim.fixed(registry.ByKey, "c:1", "a:1", "b:1")), "consumers agree")
		for _, address := range three {
			assert.InDelta(sim, 100, len(slices.DeleteFunc(slices.Clone(before), func(a string) bool { return a != address })), 30)
		}

		sim.network("c:1").Cut()
		for key, home := range homes(proxy) {
			assert.Equal(sim, before[key] != "c:1", home == before[key])
		}
		sim.network("c:1").Heal()
		time.Sleep(3 * time.Second)
		assert.Equal(sim, before, homes(proxy))
	})
}

func TestSendsOfOneKeyKeepTheirOrder(t *testing.T) {
	simulate(t, func(sim *simulation) {
		var mu sync.Mutex
		got := make(map[string][]int)
		for _, address := range three {
			service := must(dispatch.Spawn(sim.sys, dispatch.Spec{}, func(*dispatch.Instance) (dispatch.Routes, error) {
				return dispatch.Routes{write.Handle(func(_ context.Context, n int) (string, error) {
					mu.Lock()
					defer mu.Unlock()
					got[address] = append(got[address], n)
					return "", nil
				})}, nil
			}))
			must(conn.Serve(sim.sys, sim.network(address).Listen(address), conn.ServerConfig{}, service))
		}
		proxy := sim.fixed(registry.ByKey, three...)
		for n := range 2000 {
			require.NoError(sim, write.Send(sim.Context(), dispatch.Key(proxy, "k"), n))
		}
		require.NoError(sim, proxy.Shutdown(sim.Context()))
		time.Sleep(time.Second)
		mu.Lock()
		defer mu.Unlock()
		require.Len(sim, got, 1)
		for _, numbers := range got {
			assert.Len(sim, numbers, 2000)
			assert.IsIncreasing(sim, numbers)
		}
	})
}
