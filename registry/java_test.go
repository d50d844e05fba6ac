package registry_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stagecoach/stagecoach/codec/protobuf"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/hadoop"
	"github.com/stagecoach/stagecoach/conn/hbase"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
)

type text = *wrapperspb.StringValue

// A standby serves status, and refuses mkdir. Both answer with the server's address.
var (
	nameNode = dispatch.Protocol{Name: "NameNode", Version: 1, Codec: protobuf.Codec}
	status   = dispatch.NewMethod[text, text](nameNode, "status")
	mkdir    = dispatch.NewMethod[text, text](nameNode, "mkdir")
)

func onJavaWires(t *testing.T, test func(*simulation)) {
	for name, wire := range map[string]conn.Wire{"hadoop": hadoop.Wire{}, "hbase": hbase.Wire{Service: nameNode.Name}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(sim *simulation) {
				sim.client.Wire = wire
				test(sim)
			})
		})
	}
}

// serveNameNodes starts three servers, of which the one that active names serves mkdir.
func (sim *simulation) serveNameNodes(active *atomic.Value, interceptors ...dispatch.Interceptor) {
	for _, address := range three {
		standBy := func(ctx context.Context, info dispatch.Info, next func(context.Context) error) error {
			if info.Method == mkdir.Signature() && active.Load() != address {
				return dispatch.Unavailable
			}
			return next(ctx)
		}
		answer := func(context.Context, text) (text, error) { return wrapperspb.String(address), nil }
		service := must(dispatch.Pool(sim.sys, dispatch.Spec{Interceptors: append(interceptors, standBy)}, status.Handle(answer), mkdir.Handle(answer)))
		must(conn.Serve(sim.sys, sim.network(address).Listen(address), conn.ServerConfig{Wires: []conn.Wire{sim.client.Wire}}, service))
	}
}

// statuses calls for ten seconds, and counts the answers by server and the failures under "".
func (sim *simulation) statuses(proxy dispatch.Target) map[string]int {
	counts := make(map[string]int)
	for range 100 {
		from, _ := status.Call(within(sim.T, 100*time.Millisecond), proxy, wrapperspb.String(""))
		counts[from.GetValue()]++
		time.Sleep(100 * time.Millisecond)
	}
	return counts
}

func TestFrozenJavaServerIsEjectedAndProbedBackIn(t *testing.T) {
	onJavaWires(t, func(sim *simulation) {
		sim.serveNameNodes(new(atomic.Value))
		proxy := sim.fixed(registry.RoundRobin, "a:1", "b:1")
		require.Len(sim, sim.statuses(proxy), 2)
		sim.network("a:1").Silence()
		assert.Positive(sim, sim.statuses(proxy)[""])
		for range 3 {
			assert.Equal(sim, map[string]int{"b:1": 100}, sim.statuses(proxy))
		}
		sim.network("a:1").Cut()
		sim.network("a:1").Heal()
		time.Sleep(10 * time.Second)
		assert.Equal(sim, map[string]int{"a:1": 50, "b:1": 50}, sim.statuses(proxy))
	})
}

func TestListOfJavaServersStaysWithTheActiveOne(t *testing.T) {
	onJavaWires(t, func(sim *simulation) {
		var active atomic.Value
		sim.serveNameNodes(&active)
		proxy := sim.fixed(0, "b:1", "a:1", "c:1")
		assert.Equal(sim, map[string]int{"b:1": 100}, sim.statuses(proxy), "the first of the list")
		for _, address := range []string{"a:1", "c:1", "b:1", "a:1"} {
			active.Store(address)
			assert.Equal(sim, address, must(mkdir.Call(sim.Context(), proxy, wrapperspb.String(""))).Value)
			assert.Equal(sim, map[string]int{address: 100}, sim.statuses(proxy))
		}

		sim.network("a:1").Silence()
		sim.statuses(proxy)
		assert.Equal(sim, map[string]int{"b:1": 100}, sim.statuses(proxy), "a frozen server is left")
		sim.network("a:1").Cut()
		sim.network("a:1").Heal()
		assert.Equal(sim, map[string]int{"b:1": 100}, sim.statuses(proxy), "and gets no calls by returning")

		assert.Len(sim, sim.statuses(sim.fixed(registry.LessLoaded, three...)), 3, "another balance can be chosen")
	})
}

func TestActiveNameNodeThatAsksForARetryIsNotLeft(t *testing.T) {
	for _, refusal := range []error{hadoop.ErrRetriable, dispatch.Overloaded} {
		simulate(t, func(sim *simulation) {
			sim.client.Wire = hadoop.Wire{}
			var calls atomic.Int64
			sim.serveNameNodes(new(atomic.Value), func(ctx context.Context, _ dispatch.Info, next func(context.Context) error) error {
				if calls.Add(1) <= 2 {
					return refusal
				}
				return next(ctx)
			})
			assert.Equal(sim, "a:1", must(status.Call(sim.Context(), sim.fixed(0, three...), wrapperspb.String(""))).Value)
		})
	}
}
