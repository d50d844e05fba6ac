package registry_test

import (
	"context"
	"net"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
)

// unwritten is how many sends wait in a frozen provider's client.
const unwritten = 50

// rerouting is a proxy of three providers, and the fate of one key's numbered sends.
type rerouting struct {
	*simulation
	source scripted
	proxy  *registry.Proxy
	target dispatch.Target
	sent   int
	frozen sync.Map // addresses to which no write returns

	mu      sync.Mutex
	handled []int // by any provider, in order
	notRun  []int // dead letters
	unknown []int // dead letters that may have run
}

// inRerouting runs test once the key's provider, a:1, has frozen. It has handled send 0,
// the write of send 1 has begun, and the next ones are unwritten.
func inRerouting(t *testing.T, balance registry.Balance, test func(*rerouting)) {
	simulate(t, func(sim *simulation) {
		r := &rerouting{simulation: sim, source: make(scripted)}
		for _, address := range three {
			r.serve(address)
		}
		log := zerolog.Nop()
		consumer := actor.NewSystem(actor.Config{Logger: &log, Observe: r.observe})
		defer func() { assert.NoError(sim, consumer.Stop(sim.Context())) }()
		r.proxy = must(registry.LookupIn(consumer, r.source, hello.Name, registry.Config{Client: conn.ClientConfig{Dialer: r.dial}, Balance: balance}))
		r.target = dispatch.Key(r.proxy, keyAt("a:1"))
		r.source <- registry.Change{Added: three[:1]}
		r.send(1)
		r.freeze("a:1")
		r.send(1)
		r.send(unwritten)
		r.source <- registry.Change{Added: three[1:]}
		synctest.Wait()
		test(r)
	})
}

func (r *rerouting) serve(address string) {
	service := must(dispatch.Spawn(r.sys, dispatch.Spec{}, func(*dispatch.Instance) (dispatch.Routes, error) {
		return dispatch.Routes{
			read.Handle(func(context.Context, int) (string, error) { return address, nil }),
			write.Handle(func(_ context.Context, n int) (string, error) {
				r.record(&r.handled, n)
				return address, nil
			}),
		}, nil
	}))
	cfg := conn.ServerConfig{}
	if address != "a:1" {
		cfg.Window = unwritten / 5 // so a client takes only a part of what is rerouted
	}
	must(conn.Serve(r.sys, r.network(address).Listen(address), cfg, service))
}

// record leaves out negative numbers, which only prepare a test.
func (r *rerouting) record(list *[]int, n int) {
	if n < 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	*list = append(*list, n)
}

func (r *rerouting) observe(e actor.Event) {
	letter, ok := e.Message.(dispatch.Letter)
	switch {
	case !ok:
	case dispatch.OutcomeOf(e.Err) == dispatch.NotRun:
		r.record(&r.notRun, *letter.Request.(*int))
	default:
		r.record(&r.unknown, *letter.Request.(*int))
	}
}

func (r *rerouting) send(count int) {
	for range count {
		require.NoError(r, write.Send(r.Context(), r.target, r.sent))
		r.sent++
	}
	synctest.Wait()
}

func (r *rerouting) freeze(address string) {
	r.frozen.Store(address, true)
	r.network(address).Silence()
}

func (r *rerouting) dial(ctx context.Context, network, address string) (net.Conn, error) {
	c, err := r.client.Dialer(ctx, network, address)
	if err != nil {
		return nil, err
	}
	open, end := context.WithCancel(context.Background())
	return freezable{c, func() bool { _, ok := r.frozen.Load(address); return ok }, open, end}, nil
}

type freezable struct {
	net.Conn
	frozen func() bool
	open   context.Context
	end    func()
}

func (c freezable) Write(p []byte) (int, error) {
	if c.frozen() {
		<-c.open.Done()
	}
	return c.Conn.Write(p)
}

func (c freezable) Close() error {
	defer c.end()
	return c.Conn.Close()
}

// expect checks that the sends had one fate each, and were handled in order. Send 1 is in doubt.
func (r *rerouting) expect(notRun int) {
	r.Helper()
	time.Sleep(10 * time.Minute)
	r.mu.Lock()
	defer r.mu.Unlock()
	assert.IsIncreasing(r, r.handled)
	assert.Len(r, r.notRun, notRun)
	assert.Equal(r, []int{1}, r.unknown)
	all := slices.Concat(r.handled, r.notRun, r.unknown)
	slices.Sort(all)
	assert.Len(r, all, r.sent)
	assert.IsIncreasing(r, all)
}

func TestUnwrittenSendsMoveToAnotherProvider(t *testing.T) {
	for _, balance := range []registry.Balance{registry.ByKey, registry.Sticky} {
		inRerouting(t, balance, func(r *rerouting) { r.expect(0) })
	}
	inRerouting(t, registry.RoundRobin, func(r *rerouting) {
		time.Sleep(time.Minute)
		r.mu.Lock()
		slices.Sort(r.handled) // there is no order across providers
		r.mu.Unlock()
		r.expect(0)
	})
}

func TestNothingOvertakesTheReroutedSendsOfItsKey(t *testing.T) {
	for name, notice := range map[string]func(*rerouting){
		"a send fails": func(r *rerouting) { time.Sleep(7 * time.Second) },
		"a call fails": func(r *rerouting) { must(read.Call(r.Context(), r.target, 0)) },
		"another key's call fails": func(r *rerouting) {
			require.NotEqual(r, "a:1", must(read.Call(r.Context(), dispatch.Key(r.proxy, "5"), 0)))
		},
		"it leaves the registry": func(r *rerouting) {
			r.source <- registry.Change{Removed: three[:1]}
			synctest.Wait()
			start := time.Now()
			must(read.Call(r.Context(), dispatch.Key(r.proxy, keyAt("b:1")), 0))
			assert.Zero(r, time.Since(start), "the keys of other providers do not wait")
		},
	} {
		t.Run(name+", and a send follows", func(t *testing.T) {
			inRerouting(t, registry.ByKey, func(r *rerouting) {
				notice(r)
				r.send(100)
				r.expect(0)
			})
		})
		t.Run(name+", and a call follows", func(t *testing.T) {
			inRerouting(t, registry.ByKey, func(r *rerouting) {
				notice(r)
				must(write.Call(r.Context(), r.target, r.sent))
				r.sent++
				r.expect(0)
			})
		})
	}
}

func TestReroutedSendsKeepTheirOrderIfTheNextProviderFailsToo(t *testing.T) {
	inRerouting(t, registry.ByKey, func(r *rerouting) {
		second, third := "b:1", "c:1"
		if must(read.Call(r.Context(), dispatch.Key(r.fixed(registry.ByKey, second, third), keyAt("a:1")), 0)) == third {
			second, third = third, second
		}
		require.NoError(r, write.Send(r.Context(), dispatch.Key(r.proxy, keyAt(second)), -1))
		time.Sleep(8 * time.Second)
		r.freeze(second)
		require.NoError(r, write.Send(r.Context(), dispatch.Key(r.proxy, keyAt(second)), -2)) // its write never ends
		time.Sleep(4 * time.Second)                                                           // a:1 has been given up, and second not yet

		r.target = dispatch.Key(r.proxy, keyAt(third))
		r.send(1) // waits for the backlog, though it is of another key
		r.expect(0)
	})
}

func TestReroutedSendsWaitForAListedProviderAndHoldBackNewOnes(t *testing.T) {
	inRerouting(t, registry.ByKey, func(r *rerouting) {
		r.network("b:1").Cut()
		r.network("c:1").Cut()
		time.Sleep(10 * time.Minute)
		err := write.Send(r.Context(), r.target, -1)
		assert.ErrorIs(r, err, dispatch.Unavailable)
		assert.Equal(r, dispatch.NotRun, dispatch.OutcomeOf(err))
		r.network("c:1").Heal()
		r.send(100)
		r.expect(0)
	})
}

func TestShutdownOfTheProxyDeliversUnwrittenSends(t *testing.T) {
	for _, delay := range []time.Duration{0, 7 * time.Second, time.Minute} {
		inRerouting(t, registry.ByKey, func(r *rerouting) {
			time.Sleep(delay)
			r.network("a:1").Cut()
			require.NoError(r, r.proxy.Shutdown(r.Context()))
			r.mu.Lock()
			assert.Len(r, r.handled, 1+unwritten)
			r.mu.Unlock()
			r.expect(0)
		})
	}
}

func TestUnwrittenSendsThatNobodyTakesAreReportedOnce(t *testing.T) {
	cutAll := func(r *rerouting) {
		for _, address := range slices.Backward(three) { // a:1 last, or its sends would start to move
			r.network(address).Cut()
		}
	}
	for name, end := range map[string]func(*rerouting){
		"none is bound": func(r *rerouting) { r.source <- registry.Change{Removed: three} },
		"none offers the method": func(r *rerouting) {
			must(conn.Serve(r.sys, r.network("d:1").Listen("d:1"), conn.ServerConfig{}, must(registry.Host(r.sys, registry.HostConfig{}))))
			r.source <- registry.Change{Added: []string{"d:1"}, Removed: three}
		},
		"shutdown": func(r *rerouting) {
			cutAll(r)
			require.NoError(r, r.proxy.Shutdown(r.Context()))
		},
		"stop": func(r *rerouting) {
			cutAll(r)
			time.Sleep(time.Minute)
			require.NoError(r, r.proxy.Stop(r.Context()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inRerouting(t, registry.ByKey, func(r *rerouting) {
				end(r)
				r.expect(unwritten)
			})
		})
	}
}
