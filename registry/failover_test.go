package registry_test

import (
	"context"
	"errors"
	"fmt"
	"io"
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
func (w *world) loseFirstReply(heal bool) (proxy *registry.Proxy, runs *atomic.Int64) {
	runs = new(atomic.Int64)
	for _, address := range []string{"a:1", "b:1"} {
		w.serve(address, func(context.Context, int) error {
			if runs.Add(1) == 1 {
				if w.network(address).Cut(); heal {
					w.network(address).Heal()
				}
			}
			return nil
		})
	}
	return w.fixed(registry.LessLoaded, "a:1", "b:1"), runs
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
			inWorld(t, func(w *world) {
				proxy, runs := w.loseFirstReply(c.heal)
				_, err := c.method.Call(w.Context(), proxy, 0)
				assert.Equal(w, c.outcome, dispatch.OutcomeOf(err), "%v", err)
				assert.EqualValues(w, c.runs, runs.Load())
			})
		})
	}
}

func TestCallThatDidNotRunMovesAtOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		w.serve("a:1", nil, refuse(dispatch.Unavailable, func() bool { return true }))
		w.serve("b:1", nil)
		must(conn.Serve(w.sys, w.network("c:1").Listen("c:1"), conn.ServerConfig{}, must(registry.Host(w.sys, registry.HostConfig{}))))
		start := time.Now()
		for range 10 {
			fresh := func() dispatch.Target { return w.fixed(registry.Random, "a:1", "b:1", "c:1", "dead:1") }
			assert.Equal(w, "b:1", must(write.Call(w.Context(), fresh(), 0)))
			assert.Equal(w, "b:1", must(once.Call(w.Context(), fresh(), 0)))
			assert.Equal(w, "b:1", must(must(feed.Open(w.Context(), fresh(), 0)).Recv(w.Context())))
		}
		assert.Zero(w, time.Since(start))
	})
}

func TestCallOnceInDoubtIsNeverNotRun(t *testing.T) {
	inWorld(t, func(w *world) {
		w.serve("a:1", func(context.Context, int) error { w.network("a:1").Cut(); return nil })
		_, err := read.Call(within(w.T, time.Second), w.fixed(registry.LessLoaded, "a:1", "dead:1"), 0)
		assert.ErrorIs(w, err, dispatch.Unavailable)
		assert.Equal(w, dispatch.Unknown, dispatch.OutcomeOf(err))
	})
}

func TestCallThatKillsItsProvidersIsGivenUp(t *testing.T) {
	inWorld(t, func(w *world) {
		m := w.serve("a:1", func(context.Context, int) error { w.network("a:1").Cut(); w.network("a:1").Heal(); return nil })
		_, err := read.Call(w.Context(), w.fixed(registry.LessLoaded, "a:1"), 0)
		assert.Equal(w, dispatch.Unknown, dispatch.OutcomeOf(err))
		assert.EqualValues(w, 5, m.ran.Load())
	})
}

func TestMethodsOwnErrorNeitherMovesNorEjects(t *testing.T) {
	inWorld(t, func(w *world) {
		a, b := w.serve("a:1", func(context.Context, int) error { return dispatch.Unavailable }), w.serve("b:1", nil)
		proxy := w.fixed(registry.RoundRobin, "a:1", "b:1")
		failed := 0
		for range 20 {
			if _, err := read.Call(w.Context(), proxy, 0); dispatch.OutcomeOf(err) == dispatch.Failed {
				failed++
			}
		}
		assert.Equal(w, 10, failed)
		assert.Equal(w, a.ran.Load(), b.ran.Load())
	})
}

func TestMethodThatNobodyOffersFailsAtOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		w.serveAll(three...)
		start := time.Now()
		_, err := dispatch.NewMethod[int, string](hello, "typo").Call(w.Context(), w.fixed(registry.Random, three...), 0)
		assert.ErrorIs(w, err, dispatch.UnknownMethod)
		assert.Zero(w, time.Since(start))
	})
}

func TestOverloadRetriesArePausedAndBudgeted(t *testing.T) {
	inWorld(t, func(w *world) {
		var attempts atomic.Int64
		var relieved atomic.Bool
		w.serve("a:1", nil, refuse(dispatch.Overloaded, func() bool { attempts.Add(1); return !relieved.Load() }))
		proxy := w.fixed(registry.LessLoaded, "a:1")
		refused := func(calls int) int {
			attempts.Store(0)
			for range calls {
				_, err := write.Call(w.Context(), proxy, 0)
				require.ErrorIs(w, err, dispatch.Overloaded)
				require.Equal(w, dispatch.NotRun, dispatch.OutcomeOf(err))
			}
			return int(attempts.Load())
		}
		start := time.Now()
		assert.Equal(w, 5, refused(1))
		assert.Greater(w, time.Since(start), 100*time.Millisecond)
		assert.Equal(w, 500+96, refused(500))

		relieved.Store(true)
		spread(w.T, proxy, 500)
		relieved.Store(false)
		assert.Equal(w, 5, refused(1), "successes earn retries back")
	})
}

func TestOverloadMovesACallButNotAKey(t *testing.T) {
	inWorld(t, func(w *world) {
		w.serve("a:1", nil, refuse(dispatch.Overloaded, func() bool { return true }))
		w.serve("b:1", nil)
		proxy := w.fixed(registry.ByKey, "a:1", "b:1")
		assert.Equal(w, map[string]int{"b:1": 20}, spread(w.T, proxy, 20))
		var errs error
		for key := range 10 {
			_, err := read.Call(w.Context(), dispatch.Key(proxy, fmt.Sprint(key)), 0)
			errs = errors.Join(errs, err)
		}
		assert.ErrorIs(w, errs, dispatch.Overloaded)
	})
}

func TestSilentProviderStallsCallsOnceAndIsProbedBackIn(t *testing.T) {
	inWorld(t, func(w *world) {
		w.serveAll("a:1", "b:1")
		proxy := w.fixed(registry.RoundRobin, "a:1", "b:1")
		spread(w.T, proxy, 2)
		w.network("a:1").Silence()
		start := time.Now()
		assert.Equal(w, map[string]int{"b:1": 2}, spread(w.T, proxy, 2))
		assert.LessOrEqual(w, time.Since(start), 5*time.Second)
		for range 30 {
			time.Sleep(time.Second)
			start = time.Now()
			spread(w.T, proxy, 2)
			require.Zero(w, time.Since(start), "a probe is no user's call")
		}
		w.network("a:1").Heal()
		time.Sleep(10 * time.Second)
		assert.Len(w, spread(w.T, proxy, 2), 2)
	})
}

func TestSilentProviderIsEjectedEvenIfCallersGiveUpFirst(t *testing.T) {
	inWorld(t, func(w *world) {
		w.serveAll("a:1", "b:1")
		proxy := w.fixed(registry.RoundRobin, "a:1", "b:1")
		spread(w.T, proxy, 2)
		w.network("a:1").Silence()
		for start := time.Now(); time.Since(start) < 20*time.Second; time.Sleep(50 * time.Millisecond) {
			if _, err := write.Call(within(w.T, 100*time.Millisecond), proxy, 0); time.Since(start) > 6*time.Second {
				require.NoError(w, err)
			}
		}
	})
}

func TestCallersFollowTheActiveServer(t *testing.T) {
	for _, old := range []string{"standing by", "dead"} {
		t.Run(old, func(t *testing.T) {
			inWorld(t, func(w *world) {
				var active atomic.Value
				active.Store("a:1")
				for _, address := range []string{"a:1", "b:1"} {
					w.serve(address, nil, refuse(dispatch.Unavailable, func() bool { return active.Load() != address }))
				}
				proxy := w.fixed(registry.LessLoaded, "a:1", "b:1")
				assert.Equal(w, map[string]int{"a:1": 50}, spread(w.T, proxy, 50))
				if active.Store("neither"); old == "dead" {
					w.network("a:1").Cut()
				}
				time.AfterFunc(3*time.Second, func() { active.Store("b:1") })
				assert.Equal(w, "b:1", must(read.Call(within(w.T, 5*time.Second), proxy, 0)))
			})
		})
	}
}

func TestCallWaitsForAProviderAndThenNamesTheService(t *testing.T) {
	inWorld(t, func(w *world) {
		w.host()
		proxy := w.lookup()
		start := time.Now()
		_, err := write.Call(within(w.T, 3*time.Second), proxy, 0)
		assert.Equal(w, 3*time.Second, time.Since(start))
		assert.EqualError(w, err, "no provider of Hello is available: none is bound (not run)")
		assert.ErrorIs(w, err, dispatch.Unavailable)
		assert.ErrorIs(w, err, context.DeadlineExceeded)
		assert.ErrorContains(w, write.Send(w.Context(), proxy, 0), "no provider of Hello")

		time.AfterFunc(time.Second, func() { w.provide("a:1", nil) })
		assert.Equal(w, "a:1", must(write.Call(w.Context(), proxy, 0)))
		synctest.Wait() // the call may finish before Bind returns
	})
}

func TestEndOfTheProxyReleasesWaitingCalls(t *testing.T) {
	inWorld(t, func(w *world) {
		proxy := w.fixed(registry.LessLoaded, "dead:1")
		time.AfterFunc(time.Second, func() { assert.NoError(w, proxy.Stop(w.Context())) })
		_, err := write.Call(within(w.T, 2*time.Second), proxy, 0)
		assert.ErrorIs(w, err, actor.ErrStopped)
		assert.Equal(w, dispatch.NotRun, dispatch.OutcomeOf(err))
	})
}

func TestRollingRestartFailsNoCallAndLosesNoSend(t *testing.T) {
	inWorld(t, func(w *world) {
		w.host()
		var runs atomic.Int64
		work := func(context.Context, int) error { time.Sleep(3 * time.Millisecond); runs.Add(1); return nil }
		machines := map[string]*machine{"a:1": w.provide("a:1", work), "b:1": w.provide("b:1", work)}
		proxy := w.lookup()
		stop := hammer(w.T, 12, func(i int) (err error) {
			if i%4 == 3 {
				return write.Send(w.Context(), proxy, i)
			}
			_, err = []dispatch.Method[int, string]{read, write, once}[i%4].Call(w.Context(), proxy, i)
			return err
		})
		for range 5 {
			for address, m := range machines {
				time.Sleep(30 * time.Millisecond)
				require.NoError(w, m.Shutdown(w.Context()))
				machines[address] = w.provide(address, work)
			}
		}
		calls := stop()
		time.Sleep(time.Second)
		assert.Greater(w, calls, 500)
		assert.EqualValues(w, calls, runs.Load())
		assert.Zero(w, w.sys.Snapshot().DeadLetters)
	})
}

func TestDNSIsResolvedAgainAndOutlastsAFailure(t *testing.T) {
	inWorld(t, func(w *world) {
		w.serveAll(three...)
		var records atomic.Value
		records.Store([]string{"a", "dead"})
		source := registry.DNS{Address: "hello.test:1", LookupHost: func(_ context.Context, host string) ([]string, error) {
			if hosts := records.Load().([]string); host == "hello.test" && len(hosts) > 0 {
				return hosts, nil
			}
			return nil, errors.New("no such host")
		}}
		proxy := must(registry.LookupIn(w.sys, source, hello.Name, registry.Config{Client: w.client}))
		assert.Equal(w, map[string]int{"a:1": 20}, spread(w.T, proxy, 20))
		for _, next := range [][]string{{"b"}, {}} {
			records.Store(next)
			time.Sleep(time.Minute)
			assert.Equal(w, map[string]int{"b:1": 20}, spread(w.T, proxy, 20))
		}
	})
}

func TestMistakesInConfigurationFailAtOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		for want, source := range map[string]registry.Source{
			"has no address":    registry.Fixed(),
			"is not an address": registry.Fixed("nonsense"),
			"with a port":       registry.DNS{Address: "hello.test"},
		} {
			start := time.Now()
			_, err := read.Call(w.Context(), must(registry.LookupIn(w.sys, source, hello.Name, registry.Config{Client: w.client})), 0)
			assert.ErrorIs(w, err, dispatch.Invalid)
			assert.ErrorContains(w, err, want)
			assert.Zero(w, time.Since(start))
		}
	})
}

func TestShutdownOfTheProxyWaitsForCallsAtAProviderThatLeft(t *testing.T) {
	inWorld(t, func(w *world) {
		w.host()
		w.provide("a:1", func(context.Context, int) error { time.Sleep(3 * time.Second); return nil })
		proxy := w.lookup()
		time.AfterFunc(time.Second, func() { assert.NoError(w, w.open(w.sys).Unbind(w.Context(), hello.Name)) })
		time.AfterFunc(2*time.Second, func() { assert.NoError(w, proxy.Shutdown(w.Context())) })
		_, err := write.Call(w.Context(), proxy, 0)
		assert.NoError(w, err)
		<-proxy.Done()
	})
}

func TestProviderThatRefusesTheConnectionFailsNoCall(t *testing.T) {
	inWorld(t, func(w *world) {
		w.serve("a:1", nil)
		for address, refusal := range map[string]error{"b:1": errors.New("who are you"), "c:1": dispatch.Denied} {
			must(conn.Serve(w.sys, w.network(address).Listen(address), conn.ServerConfig{
				Authenticate: func(context.Context, dispatch.Peer, string) (string, error) { return "", refusal },
			}, must(registry.Host(w.sys, registry.HostConfig{}))))
		}
		web := w.network("d:1").Listen("d:1")
		defer web.Close()
		go func() {
			for c, err := web.Accept(); err == nil; c, err = web.Accept() {
				_, _ = io.WriteString(c, "HTTP/1.1 400 Bad Request\r\n\r\n")
				_, _ = io.Copy(io.Discard, c)
				c.Close()
			}
		}()
		assert.Equal(w, map[string]int{"a:1": 40}, spread(w.T, w.fixed(registry.RoundRobin, "a:1", "b:1", "c:1", "d:1"), 40))

		start := time.Now()
		_, err := read.Call(w.Context(), w.fixed(registry.RoundRobin, "b:1"), 0)
		assert.ErrorIs(w, err, dispatch.Unauthenticated)
		assert.Zero(w, time.Since(start), "when all refuse, the caller hears at once")
	})
}

func TestOverloadedProviderFailsNoCallWhileAnotherHasRoom(t *testing.T) {
	inWorld(t, func(w *world) {
		var relieved atomic.Bool
		w.serve("a:1", nil, refuse(dispatch.Overloaded, func() bool { return !relieved.Load() }))
		w.serve("b:1", func(context.Context, int) error { time.Sleep(time.Millisecond); return nil })
		proxy := w.fixed(registry.LessLoaded, "a:1", "b:1")
		assert.Equal(w, map[string]int{"b:1": 1000}, spread(w.T, proxy, 1000))
		relieved.Store(true)
		time.Sleep(time.Second)
		assert.Len(w, spread(w.T, proxy, 50), 2)
	})
}

// recordSends starts a service actor that takes a while over each message, and has
// room for few.
func (w *world) recordSends(address string) (got func() []int) {
	var mu sync.Mutex
	var numbers []int
	service := must(dispatch.Spawn(w.sys, dispatch.Spec{}, func(*dispatch.Instance) (dispatch.Routes, error) {
		return dispatch.Routes{write.Handle(func(_ context.Context, n int) (string, error) {
			time.Sleep(10 * time.Millisecond)
			mu.Lock()
			defer mu.Unlock()
			numbers = append(numbers, n)
			return "", nil
		})}, nil
	}))
	must(conn.Serve(w.sys, w.network(address).Listen(address), conn.ServerConfig{Window: 64}, service))
	return func() []int {
		mu.Lock()
		defer mu.Unlock()
		return numbers
	}
}

func TestSendsKeepTheirOrderWhileABindingLapses(t *testing.T) {
	inWorld(t, func(w *world) {
		w.host()
		got, reg, proxy := w.recordSends("a:1"), w.open(w.sys), w.lookup()
		var want []int
		for range 10 {
			binding := must(registry.Bind(w.Context(), w.sys, reg, hello.Name, "a:1"))
			for range 100 {
				want = append(want, len(want))
				require.NoError(w, write.Send(w.Context(), proxy, len(want)-1))
			}
			require.NoError(w, binding.Stop(w.Context()))
			synctest.Wait()
		}
		time.Sleep(time.Minute)
		assert.Equal(w, want, got())
	})
}

func TestStreamOutlastsALapseAndEndsAfterItsProviderHasLeft(t *testing.T) {
	inWorld(t, func(w *world) {
		w.host()
		service := must(dispatch.Pool(w.sys, dispatch.Spec{}, feed.Handle(func(ctx context.Context, _ int, _ *dispatch.Sender[string]) error {
			<-ctx.Done()
			return ctx.Err()
		})))
		must(conn.Serve(w.sys, w.network("a:1").Listen("a:1"), conn.ServerConfig{}, service))
		reg := w.open(w.sys)
		binding := must(registry.Bind(w.Context(), w.sys, reg, hello.Name, "a:1"))
		stream := must(feed.Open(w.Context(), w.lookup(), 0))
		require.NoError(w, binding.Stop(w.Context()))
		time.Sleep(10 * time.Second)
		binding = must(registry.Bind(w.Context(), w.sys, reg, hello.Name, "a:1"))

		start := time.Now()
		time.AfterFunc(time.Minute, func() { assert.NoError(w, binding.Stop(w.Context())) })
		_, err := stream.Recv(within(w.T, time.Hour))
		assert.ErrorIs(w, err, dispatch.Unavailable)
		assert.Equal(w, 90*time.Second, time.Since(start))
	})
}

func TestEverySendToAProviderThatDiesRunsOrIsADeadLetter(t *testing.T) {
	inWorld(t, func(w *world) {
		w.host()
		got := w.recordSends("a:1")
		binding, proxy := must(registry.Bind(w.Context(), w.sys, w.open(w.sys), hello.Name, "a:1")), w.lookup()
		for n := range 30 {
			if n == 10 {
				time.Sleep(time.Second)
				w.network("a:1").Silence()
			}
			require.NoError(w, write.Send(w.Context(), proxy, n))
		}
		require.NoError(w, binding.Stop(w.Context()))
		time.Sleep(2 * time.Minute)
		assert.Len(w, got(), 10)
		assert.EqualValues(w, 20, w.sys.Snapshot().DeadLetters)
	})
}
