package registry_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
)

// loseFirstReply starts two providers. The first to run a call loses its connection
// before it can answer, and stays out of reach unless heal is set.
func (sim *simulation) loseFirstReply(heal bool) (proxy *registry.Proxy, runs *atomic.Int64) {
	runs = new(atomic.Int64)
	for _, address := range []string{"a:1", "b:1"} {
		sim.serve(address, func(context.Context, int) error {
			if runs.Add(1) == 1 {
				sim.network(address).Cut()
				if heal {
					sim.network(address).Heal()
				}
			}
			return nil
		})
	}
	return sim.fixed(registry.LessLoaded, "a:1", "b:1"), runs
}

func TestCallInDoubtMovesOnlyIfIdempotent(t *testing.T) {
	for _, c := range []struct {
		name    string
		method  dispatch.Method[int, string]
		heal    bool
		outcome dispatch.Outcome
		runs    int
	}{
		{"idempotent", read, false, dispatch.Succeeded, 2},
		{"plain", write, true, dispatch.Unknown, 1},
		{"at most once, server back", once, true, dispatch.Succeeded, 1},
		{"at most once, server gone", once, false, dispatch.Unknown, 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			simulate(t, func(sim *simulation) {
				proxy, runs := sim.loseFirstReply(c.heal)
				_, err := c.method.Call(sim.Context(), proxy, 0)
				assert.Equal(sim, c.outcome, dispatch.OutcomeOf(err), "%v", err)
				assert.EqualValues(sim, c.runs, runs.Load())
			})
		})
	}
}

func TestCallThatDidNotRunMovesAtOnce(t *testing.T) {
	simulate(t, func(sim *simulation) {
		sim.serve("a:1", nil, refuse(dispatch.Unavailable, func() bool { return true }))
		sim.serve("b:1", nil)
		must(conn.Serve(sim.sys, sim.network("c:1").Listen("c:1"), conn.ServerConfig{}, must(registry.Host(sim.sys, registry.HostConfig{}))))
		start := time.Now()
		for range 10 {
			fresh := func() dispatch.Target { return sim.fixed(registry.Random, "a:1", "b:1", "c:1", "dead:1") }
			assert.Equal(sim, "b:1", must(write.Call(sim.Context(), fresh(), 0)))
			assert.Equal(sim, "b:1", must(once.Call(sim.Context(), fresh(), 0)))
			assert.Equal(sim, "b:1", must(must(feed.Open(sim.Context(), fresh(), 0)).Recv(sim.Context())))
		}
		assert.Zero(sim, time.Since(start))
	})
}

func TestCallOnceInDoubtIsNeverNotRun(t *testing.T) {
	simulate(t, func(sim *simulation) {
		sim.serve("a:1", func(context.Context, int) error { sim.network("a:1").Cut(); return nil })
		_, err := read.Call(within(sim.T, time.Second), sim.fixed(registry.LessLoaded, "a:1", "dead:1"), 0)
		assert.ErrorIs(sim, err, dispatch.Unavailable)
		assert.Equal(sim, dispatch.Unknown, dispatch.OutcomeOf(err))
	})
}

func TestCallThatKillsItsProvidersIsGivenUp(t *testing.T) {
	simulate(t, func(sim *simulation) {
		m := sim.serve("a:1", func(context.Context, int) error { sim.network("a:1").Cut(); sim.network("a:1").Heal(); return nil })
		_, err := read.Call(sim.Context(), sim.fixed(registry.LessLoaded, "a:1"), 0)
		assert.Equal(sim, dispatch.Unknown, dispatch.OutcomeOf(err))
		assert.EqualValues(sim, 5, m.ran.Load())
	})
}

func TestMethodsOwnErrorNeitherMovesNorEjects(t *testing.T) {
	simulate(t, func(sim *simulation) {
		a, b := sim.serve("a:1", func(context.Context, int) error { return dispatch.Unavailable }), sim.serve("b:1", nil)
		proxy := sim.fixed(registry.RoundRobin, "a:1", "b:1")
		failed := 0
		for range 20 {
			if _, err := read.Call(sim.Context(), proxy, 0); dispatch.OutcomeOf(err) == dispatch.Failed {
				failed++
			}
		}
		assert.Equal(sim, 10, failed)
		assert.Equal(sim, a.ran.Load(), b.ran.Load())
	})
}

func TestMethodThatNobodyOffersFailsAtOnce(t *testing.T) {
	simulate(t, func(sim *simulation) {
		sim.serveAll(three...)
		start := time.Now()
		_, err := dispatch.NewMethod[int, string](hello, "typo").Call(sim.Context(), sim.fixed(registry.Random, three...), 0)
		assert.ErrorIs(sim, err, dispatch.UnknownMethod)
		assert.Zero(sim, time.Since(start))
	})
}

func TestOverloadRetriesArePausedAndBudgeted(t *testing.T) {
	simulate(t, func(sim *simulation) {
		var attempts atomic.Int64
		var relieved atomic.Bool
		sim.serve("a:1", nil, refuse(dispatch.Overloaded, func() bool { attempts.Add(1); return !relieved.Load() }))
		proxy := sim.fixed(registry.LessLoaded, "a:1")
		refused := func(calls int) int {
			attempts.Store(0)
			for range calls {
				_, err := write.Call(sim.Context(), proxy, 0)
				require.ErrorIs(sim, err, dispatch.Overloaded)
				require.Equal(sim, dispatch.NotRun, dispatch.OutcomeOf(err))
			}
			return int(attempts.Load())
		}
		start := time.Now()
		assert.Equal(sim, 5, refused(1))
		assert.Greater(sim, time.Since(start), 100*time.Millisecond)
		assert.Equal(sim, 500+96, refused(500))

		relieved.Store(true)
		spread(sim.T, proxy, 500)
		relieved.Store(false)
		assert.Equal(sim, 5, refused(1), "successes earn retries back")
	})
}

func TestOverloadMovesACallButNotAKey(t *testing.T) {
	simulate(t, func(sim *simulation) {
		sim.serve("a:1", nil, refuse(dispatch.Overloaded, func() bool { return true }))
		sim.serve("b:1", nil)
		proxy := sim.fixed(registry.ByKey, "a:1", "b:1")
		assert.Equal(sim, map[string]int{"b:1": 20}, spread(sim.T, proxy, 20))
		var errs error
		for key := range 10 {
			_, err := read.Call(sim.Context(), dispatch.Key(proxy, fmt.Sprint(key)), 0)
			errs = errors.Join(errs, err)
		}
		assert.ErrorIs(sim, errs, dispatch.Overloaded)
	})
}

func TestSilentProviderStallsCallsOnceAndIsProbedBackIn(t *testing.T) {
	simulate(t, func(sim *simulation) {
		sim.serveAll("a:1", "b:1")
		proxy := sim.fixed(registry.RoundRobin, "a:1", "b:1")
		spread(sim.T, proxy, 2)
		sim.network("a:1").Silence()
		start := time.Now()
		assert.Equal(sim, map[string]int{"b:1": 2}, spread(sim.T, proxy, 2))
		assert.LessOrEqual(sim, time.Since(start), 5*time.Second)
		for range 30 {
			time.Sleep(time.Second)
			start = time.Now()
			spread(sim.T, proxy, 2)
			require.Zero(sim, time.Since(start), "a probe is no user's call")
		}
		sim.network("a:1").Heal()
		time.Sleep(10 * time.Second)
		assert.Len(sim, spread(sim.T, proxy, 2), 2)
	})
}

func TestSilentProviderIsEjectedEvenIfCallersGiveUpFirst(t *testing.T) {
	simulate(t, func(sim *simulation) {
		sim.serveAll("a:1", "b:1")
		proxy := sim.fixed(registry.RoundRobin, "a:1", "b:1")
		spread(sim.T, proxy, 2)
		sim.network("a:1").Silence()
		for start := time.Now(); time.Since(start) < 20*time.Second; time.Sleep(50 * time.Millisecond) {
			if _, err := write.Call(within(sim.T, 100*time.Millisecond), proxy, 0); time.Since(start) > 6*time.Second {
				require.NoError(sim, err)
			}
		}
	})
}

func TestCallersFollowTheActiveServer(t *testing.T) {
	for _, old := range []string{"standing by", "dead"} {
		t.Run(old, func(t *testing.T) {
			simulate(t, func(sim *simulation) {
				var active atomic.Value
				active.Store("a:1")
				for _, address := range []string{"a:1", "b:1"} {
					sim.serve(address, nil, refuse(dispatch.Unavailable, func() bool { return active.Load() != address }))
				}
				proxy := sim.fixed(registry.LessLoaded, "a:1", "b:1")
				assert.Equal(sim, map[string]int{"a:1": 50}, spread(sim.T, proxy, 50))
				active.Store("neither")
				if old == "dead" {
					sim.network("a:1").Cut()
				}
				time.AfterFunc(3*time.Second, func() { active.Store("b:1") })
				assert.Equal(sim, "b:1", must(read.Call(within(sim.T, 5*time.Second), proxy, 0)))
			})
		})
	}
}

func TestCallWaitsForAProviderAndThenNamesTheService(t *testing.T) {
	simulate(t, func(sim *simulation) {
		sim.host()
		proxy := sim.lookup()
		start := time.Now()
		_, err := write.Call(within(sim.T, 3*time.Second), proxy, 0)
		assert.Equal(sim, 3*time.Second, time.Since(start))
		assert.EqualError(sim, err, "no provider of Hello is available: none is bound (not run)")
		assert.ErrorIs(sim, err, dispatch.Unavailable)
		assert.ErrorIs(sim, err, context.DeadlineExceeded)
		assert.ErrorContains(sim, write.Send(sim.Context(), proxy, 0), "no provider of Hello")

		time.AfterFunc(time.Second, func() { sim.provide("a:1", nil) })
		assert.Equal(sim, "a:1", must(write.Call(sim.Context(), proxy, 0)))
		synctest.Wait() // the call may finish before Bind returns
	})
}

func TestEndOfTheProxyReleasesWaitingCalls(t *testing.T) {
	simulate(t, func(sim *simulation) {
		proxy := sim.fixed(registry.LessLoaded, "dead:1")
		time.AfterFunc(time.Second, func() { assert.NoError(sim, proxy.Stop(sim.Context())) })
		_, err := write.Call(within(sim.T, 2*time.Second), proxy, 0)
		assert.ErrorIs(sim, err, actor.ErrStopped)
		assert.Equal(sim, dispatch.NotRun, dispatch.OutcomeOf(err))
		synctest.Wait() // the call may finish before Stop returns
	})
}

func TestRollingRestartFailsNoCallAndLosesNoSend(t *testing.T) {
	simulate(t, func(sim *simulation) {
		sim.host()
		var runs atomic.Int64
		work := func(context.Context, int) error { time.Sleep(3 * time.Millisecond); runs.Add(1); return nil }
		machines := map[string]*machine{"a:1": sim.provide("a:1", work), "b:1": sim.provide("b:1", work)}
		proxy := sim.lookup()
		stop := startLoad(sim.T, 12, func(i int) (err error) {
			if i%4 == 3 {
				return write.Send(sim.Context(), proxy, i)
			}
			_, err = []dispatch.Method[int, string]{read, write, once}[i%4].Call(sim.Context(), proxy, i)
			return err
		})
		for range 5 {
			for address, m := range machines {
				time.Sleep(30 * time.Millisecond)
				require.NoError(sim, m.Shutdown(sim.Context()))
				machines[address] = sim.provide(address, work)
			}
		}
		calls := stop()
		time.Sleep(time.Second)
		assert.Greater(sim, calls, 500)
		assert.EqualValues(sim, calls, runs.Load())
		assert.Zero(sim, sim.sys.Snapshot().DeadLetters)
	})
}

func TestDNSIsResolvedAgainAndOutlastsAFailure(t *testing.T) {
	simulate(t, func(sim *simulation) {
		sim.serveAll(three...)
		var records atomic.Value
		records.Store([]string{"a", "dead"})
		source := registry.DNS{Address: "hello.test:1", LookupHost: func(_ context.Context, host string) ([]string, error) {
			if hosts := records.Load().([]string); host == "hello.test" && len(hosts) > 0 {
				return hosts, nil
			}
			return nil, errors.New("no such host")
		}}
		proxy := must(registry.LookupIn(sim.sys, source, hello.Name, registry.Config{Client: sim.client}))
		assert.Equal(sim, map[string]int{"a:1": 20}, spread(sim.T, proxy, 20))
		for _, next := range [][]string{{"b"}, {}} {
			records.Store(next)
			time.Sleep(time.Minute)
			assert.Equal(sim, map[string]int{"b:1": 20}, spread(sim.T, proxy, 20))
		}
	})
}

func TestTLSExpectsTheHostThatDNSResolves(t *testing.T) {
	simulate(t, func(sim *simulation) {
		names := make(chan string, 64)
		server := &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			names <- hello.ServerName
			return nil, errors.New("no certificate")
		}}
		client := conn.ClientConfig{TLS: new(tls.Config), Dialer: func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			go func() {
				defer far.Close()
				_ = tls.Server(far, server).Handshake()
			}()
			return near, nil
		}}
		source := registry.DNS{Address: "hello.test:1", LookupHost: func(context.Context, string) ([]string, error) { return []string{"127.0.0.1"}, nil }}
		ctx, cancel := context.WithTimeout(sim.Context(), 100*time.Millisecond)
		defer cancel()
		_, err := read.Call(ctx, must(registry.LookupIn(sim.sys, source, hello.Name, registry.Config{Client: client})), 0)
		require.Error(sim, err)
		assert.Equal(sim, "hello.test", <-names)
		assert.Empty(sim, client.TLS.ServerName)
	})
}

func TestDNSLookupThatHangsIsGivenUpAndNamed(t *testing.T) {
	simulate(t, func(sim *simulation) {
		sim.serveAll("a:1")
		var hangs atomic.Bool
		hangs.Store(true)
		source := registry.DNS{Address: "hello.test:1", LookupHost: func(ctx context.Context, _ string) ([]string, error) {
			if hangs.Load() {
				<-ctx.Done()
			}
			return []string{"a"}, ctx.Err()
		}}
		proxy := must(registry.LookupIn(sim.sys, source, hello.Name, registry.Config{Client: sim.client}))
		_, err := read.Call(sim.Context(), proxy, 0)
		assert.ErrorContains(sim, err, "DNS gave no answer for hello.test within 15s")
		hangs.Store(false)
		assert.Equal(sim, "a:1", must(read.Call(sim.Context(), proxy, 0)))
	})
}

func TestMistakesInConfigurationFailAtOnce(t *testing.T) {
	simulate(t, func(sim *simulation) {
		for want, source := range map[string]registry.Source{
			"has no address":    registry.Fixed(),
			"is not an address": registry.Fixed("nonsense"),
			"with a port":       registry.DNS{Address: "hello.test"},
		} {
			start := time.Now()
			_, err := read.Call(sim.Context(), must(registry.LookupIn(sim.sys, source, hello.Name, registry.Config{Client: sim.client})), 0)
			assert.ErrorIs(sim, err, dispatch.Invalid)
			assert.ErrorContains(sim, err, want)
			assert.Zero(sim, time.Since(start))
		}
	})
}

func TestShutdownOfTheProxyWaitsForCallsAtAProviderThatLeft(t *testing.T) {
	simulate(t, func(sim *simulation) {
		sim.host()
		sim.provide("a:1", func(context.Context, int) error { time.Sleep(3 * time.Second); return nil })
		proxy := sim.lookup()
		time.AfterFunc(time.Second, func() { assert.NoError(sim, sim.open(sim.sys).Unbind(sim.Context(), hello.Name)) })
		time.AfterFunc(2*time.Second, func() { assert.NoError(sim, proxy.Shutdown(sim.Context())) })
		_, err := write.Call(sim.Context(), proxy, 0)
		assert.NoError(sim, err)
		<-proxy.Done()
	})
}

func TestProviderThatRefusesTheConnectionFailsNoCall(t *testing.T) {
	simulate(t, func(sim *simulation) {
		sim.serve("a:1", nil)
		for address, refusal := range map[string]error{"b:1": errors.New("who are you"), "c:1": dispatch.Denied} {
			must(conn.Serve(sim.sys, sim.network(address).Listen(address), conn.ServerConfig{
				Authenticate: func(context.Context, dispatch.Peer, string) (string, error) { return "", refusal },
			}, must(registry.Host(sim.sys, registry.HostConfig{}))))
		}
		web := sim.network("d:1").Listen("d:1")
		defer web.Close()
		go func() {
			for c, err := web.Accept(); err == nil; c, err = web.Accept() {
				_, _ = io.WriteString(c, "HTTP/1.1 400 Bad Request\r\n\r\n")
				_, _ = io.Copy(io.Discard, c)
				c.Close()
			}
		}()
		assert.Equal(sim, map[string]int{"a:1": 40}, spread(sim.T, sim.fixed(registry.RoundRobin, "a:1", "b:1", "c:1", "d:1"), 40))

		start := time.Now()
		_, err := read.Call(sim.Context(), sim.fixed(registry.RoundRobin, "b:1"), 0)
		assert.ErrorIs(sim, err, dispatch.Unauthenticated)
		assert.Zero(sim, time.Since(start), "when all refuse, the caller hears at once")
	})
}

func TestOverloadedProviderFailsNoCallWhileAnotherHasRoom(t *testing.T) {
	simulate(t, func(sim *simulation) {
		var relieved atomic.Bool
		sim.serve("a:1", nil, refuse(dispatch.Overloaded, func() bool { return !relieved.Load() }))
		sim.serve("b:1", func(context.Context, int) error { time.Sleep(time.Millisecond); return nil })
		proxy := sim.fixed(registry.LessLoaded, "a:1", "b:1")
		assert.Equal(sim, map[string]int{"b:1": 1000}, spread(sim.T, proxy, 1000))
		relieved.Store(true)
		time.Sleep(time.Second)
		assert.Len(sim, spread(sim.T, proxy, 50), 2)
	})
}

// recordSends starts a service actor that takes a while over each message, and has
// room for few.
func (sim *simulation) recordSends(address string) (got func() []int) {
	var mu sync.Mutex
	var numbers []int
	service := must(dispatch.Spawn(sim.sys, dispatch.Spec{}, func(*dispatch.Instance) (dispatch.Routes, error) {
		return dispatch.Routes{write.Handle(func(_ context.Context, n int) (string, error) {
			time.Sleep(10 * time.Millisecond)
			mu.Lock()
			defer mu.Unlock()
			numbers = append(numbers, n)
			return "", nil
		})}, nil
	}))
	must(conn.Serve(sim.sys, sim.network(address).Listen(address), conn.ServerConfig{Window: 64}, service))
	return func() []int {
		mu.Lock()
		defer mu.Unlock()
		return numbers
	}
}

func TestSendsKeepTheirOrderWhileABindingLapses(t *testing.T) {
	simulate(t, func(sim *simulation) {
		sim.host()
		got, reg, proxy := sim.recordSends("a:1"), sim.open(sim.sys), sim.lookup()
		var want []int
		for range 10 {
			binding := must(registry.Bind(sim.Context(), sim.sys, reg, hello.Name, "a:1"))
			for range 100 {
				want = append(want, len(want))
				require.NoError(sim, write.Send(sim.Context(), proxy, len(want)-1))
			}
			require.NoError(sim, binding.Stop(sim.Context()))
			synctest.Wait()
		}
		time.Sleep(time.Minute)
		assert.Equal(sim, want, got())
	})
}

func TestStreamOutlastsALapseAndEndsAfterItsProviderHasLeft(t *testing.T) {
	simulate(t, func(sim *simulation) {
		sim.host()
		service := must(dispatch.Pool(sim.sys, dispatch.Spec{}, feed.Handle(func(ctx context.Context, _ int, _ *dispatch.Sender[string]) error {
			<-ctx.Done()
			return ctx.Err()
		})))
		must(conn.Serve(sim.sys, sim.network("a:1").Listen("a:1"), conn.ServerConfig{}, service))
		reg := sim.open(sim.sys)
		binding := must(registry.Bind(sim.Context(), sim.sys, reg, hello.Name, "a:1"))
		stream := must(feed.Open(sim.Context(), sim.lookup(), 0))
		require.NoError(sim, binding.Stop(sim.Context()))
		time.Sleep(10 * time.Second)
		binding = must(registry.Bind(sim.Context(), sim.sys, reg, hello.Name, "a:1"))

		start := time.Now()
		time.AfterFunc(time.Minute, func() { assert.NoError(sim, binding.Stop(sim.Context())) })
		_, err := stream.Recv(within(sim.T, time.Hour))
		assert.ErrorIs(sim, err, dispatch.Unavailable)
		assert.Equal(sim, 90*time.Second, time.Since(start))
	})
}

func TestEverySendToAProviderThatDiesRunsOrIsADeadLetter(t *testing.T) {
	simulate(t, func(sim *simulation) {
		sim.host()
		got := sim.recordSends("a:1")
		binding, proxy := must(registry.Bind(sim.Context(), sim.sys, sim.open(sim.sys), hello.Name, "a:1")), sim.lookup()
		for n := range 30 {
			if n == 10 {
				time.Sleep(time.Second)
				sim.network("a:1").Silence()
			}
			require.NoError(sim, write.Send(sim.Context(), proxy, n))
		}
		require.NoError(sim, binding.Stop(sim.Context()))
		time.Sleep(2 * time.Minute)
		assert.Len(sim, got(), 10)
		assert.EqualValues(sim, 20, sim.sys.Snapshot().DeadLetters)
	})
}
