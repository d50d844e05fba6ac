package zookeeper_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
	"github.com/stagecoach/stagecoach/registry/internal/child"
	"github.com/stagecoach/stagecoach/registry/internal/zktest"
	"github.com/stagecoach/stagecoach/registry/zookeeper"
)

// The owner of a counter caches it, and writes it through to a store. Two effective
// owners would hand out one number twice.
var (
	counter   = dispatch.Protocol{Name: "Counter", Version: 1}
	increment = dispatch.NewMethod[int, int](counter, "increment")
	whoOwns   = dispatch.NewMethod[int, record](counter, "whoOwns", dispatch.Idempotent)
	lateWrite = dispatch.NewMethod[int, int](counter, "lateWrite")
	subscribe = dispatch.NewStream[int, int](counter, "subscribe")

	storage = dispatch.Protocol{Name: "Store", Version: 1}
	fence   = dispatch.NewMethod[int64, int](storage, "fence")
	highest = dispatch.NewMethod[int, int64](storage, "highest")
	save    = dispatch.NewMethod[record, int](storage, "save")
)

type record struct {
	Token int64
	Value int
	Owner string
}

// TestMain's children are candidates, given the election's URL and the store's address.
func TestMain(m *testing.M) {
	child.Main(m, func(args []string) (string, error) {
		sys := actor.NewSystem(actor.Config{})
		return stand(sys, args[0], args[1], brief, nil), nil
	})
}

func (t *fixture) startStore() (address string) {
	service := must(dispatch.Spawn(t.sys, dispatch.Spec{}, func(*dispatch.Instance) (dispatch.Routes, error) {
		var stored record
		return dispatch.Routes{
			fence.Handle(func(_ context.Context, token int64) (int, error) {
				stored.Token = max(stored.Token, token)
				return stored.Value, nil
			}),
			highest.Handle(func(context.Context, int) (int64, error) { return stored.Token, nil }),
			save.Handle(func(_ context.Context, r record) (int, error) {
				if r.Token < stored.Token {
					return 0, errors.New("fenced off")
				}
				stored = r
				return r.Value, nil
			}),
		}, nil
	}))
	return must(conn.Listen(t.sys, "127.0.0.1:0", conn.ServerConfig{}, service)).Addr().String()
}

// stand starts a candidate. began, unless it is nil, sees each of its terms.
func stand(parent actor.Parent, url, storeAddress string, cfg zookeeper.Config, began func(context.Context, int64) error) string {
	var mu sync.Mutex
	var cached record
	election := must(zookeeper.Elect(parent, url+"/Counter", cfg))
	store := must(conn.Dial(parent, storeAddress, conn.ClientConfig{}))
	service := must(dispatch.Pool(parent, dispatch.Spec{Interceptors: []dispatch.Interceptor{election.Guard}},
		increment.Handle(func(ctx context.Context, by int) (int, error) {
			mu.Lock()
			defer mu.Unlock()
			cached.Value += by
			return save.Call(ctx, store, record{Token: zookeeper.Token(ctx), Value: cached.Value})
		}),
		whoOwns.Handle(func(ctx context.Context, _ int) (record, error) {
			mu.Lock()
			defer mu.Unlock()
			return record{Token: zookeeper.Token(ctx), Owner: cached.Owner}, nil
		}),
		lateWrite.Handle(func(ctx context.Context, value int) (int, error) { // writes once there is another owner
			for ; ; time.Sleep(20 * time.Millisecond) {
				if token, err := highest.Call(ctx, store, 0); err != nil || token > zookeeper.Token(ctx) {
					return save.Call(ctx, store, record{Token: zookeeper.Token(ctx), Value: value})
				}
			}
		}),
		subscribe.Handle(func(ctx context.Context, _ int, _ *dispatch.Sender[int]) error { <-ctx.Done(); return ctx.Err() })))
	address := must(conn.Listen(parent, "127.0.0.1:0", conn.ServerConfig{}, service)).Addr().String()
	must(0, election.Stand(context.Background(), address, func(ctx context.Context, token int64) (err error) {
		mu.Lock()
		defer mu.Unlock()
		cached.Owner = address
		cached.Value, err = fence.Call(ctx, store, token)
		if err != nil || began == nil {
			return err
		}
		return began(ctx, token)
	}))
	return address
}

func (t *fixture) lookup() *registry.Proxy {
	cfg := registry.Config{Client: conn.ClientConfig{PeerTimeout: timeout}}
	return must(registry.Lookup(t.sys, t.url+"/Counter", cfg, brief))
}

func (t *fixture) dial(address string) *conn.Client {
	return must(conn.Dial(t.sys, address, conn.ClientConfig{Attempts: 1}))
}

func (t *fixture) assertStandsBy(address string) {
	t.Helper()
	_, err := increment.Call(t.Context(), t.dial(address), 1)
	assert.ErrorContains(t, err, "does not own Counter")
	assert.ErrorIs(t, err, dispatch.Unavailable)
	assert.Equal(t, dispatch.NotRun, dispatch.OutcomeOf(err))
}

// successor waits until callers reach an owner other than old.
func (t *fixture) successor(proxy *registry.Proxy, old record) (next record) {
	t.Helper()
	t.eventually(func(c *assert.CollectT) {
		next, _ = whoOwns.Call(t.Context(), proxy, 0)
		assert.NotContains(c, []string{"", old.Owner}, next.Owner)
	})
	assert.Greater(t, next.Token, old.Token)
	return next
}

// history is what concurrent callers of increment saw.
type history struct {
	*fixture
	mu        sync.Mutex
	calls     []porcupine.Operation
	succeeded atomic.Int64
	stop      func()
}

const inDoubt = -1

// record increments at each target until the history is checked.
func (t *fixture) record(targets ...dispatch.Target) *history {
	h, start := &history{fixture: t}, time.Now()
	var wg sync.WaitGroup
	var stopped atomic.Bool
	for id, target := range targets {
		wg.Go(func() {
			for ; !stopped.Load(); time.Sleep(10 * time.Millisecond) {
				op := porcupine.Operation{ClientId: id, Call: int64(time.Since(start))}
				n, err := increment.Call(t.Context(), target, 1)
				op.Output, op.Return = n, int64(time.Since(start))
				switch dispatch.OutcomeOf(err) {
				case dispatch.NotRun:
					continue // if it did run, a number goes missing
				case dispatch.Succeeded:
					h.succeeded.Add(1)
				default:
					op.Output, op.Return = inDoubt, math.MaxInt64
				}
				h.mu.Lock()
				h.calls = append(h.calls, op)
				h.mu.Unlock()
			}
		})
	}
	h.stop = func() { stopped.Store(true); wg.Wait() }
	t.Cleanup(h.stop)
	return h
}

func (h *history) awaitProgress() {
	h.Helper()
	goal := h.succeeded.Load() + 30
	h.eventually(func(c *assert.CollectT) { assert.Greater(c, h.succeeded.Load(), goal) })
}

// check lets a call in doubt take effect at any later time, which includes never.
func (h *history) check() {
	h.stop()
	model := porcupine.Model{
		Init: func() any { return 0 },
		Step: func(state, _, output any) (bool, any) {
			next := state.(int) + 1
			return output == inDoubt || output == next, next
		},
	}
	assert.Equal(h, porcupine.Ok, porcupine.CheckOperationsTimeout(model, h.calls, 30*time.Second))

	twice := h.calls[slices.IndexFunc(h.calls, func(op porcupine.Operation) bool { return op.Output != inDoubt })]
	assert.NotEqual(h, porcupine.Ok, porcupine.CheckOperationsTimeout(model, append(h.calls, twice), time.Second), "the check can fail")
}

func init() {
	singleServerTests["OwnerThatIsCutOffStepsDownBeforeAnotherStarts"] = func(t *fixture) {
		l := link{grant: 3 * timeout} // and the owner must go by that
		cfg := l.config(longTimeout)
		store, proxy, terms := t.startStore(), t.lookup(), make(chan context.Context, 100)
		a := stand(t.sys, t.url, store, cfg, func(ctx context.Context, _ int64) error { terms <- ctx; return nil })
		first := must(whoOwns.Call(t.Context(), proxy, 0))
		term, stream := <-terms, must(subscribe.Open(t.Context(), proxy, 0))
		lateWriter := make(chan error, 1)
		direct := t.dial(a)
		go func() { _, err := lateWrite.Call(t.Context(), direct, 0); lateWriter <- err }()
		b := stand(t.sys, t.url, store, lasting, func(context.Context, int64) error {
			assert.Error(t, term.Err(), "the old term is over")
			t.assertStandsBy(a)
			return nil
		})
		t.assertStandsBy(b)
		h := t.record(proxy, proxy, direct)
		h.awaitProgress()

		l.cut.Store(true)
		_, err := stream.Recv(t.Context())
		assert.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, b, t.successor(proxy, first).Owner)
		assert.ErrorContains(t, <-lateWriter, "fenced off")
		l.cut.Store(false)
		h.awaitProgress()
		t.assertStandsBy(a)
		h.check()
	}
	singleServerTests["ShutdownHandsOverAndFailsNoCall"] = func(t *fixture) {
		store, proxy := t.startStore(), t.lookup()
		machines := make(map[string]*actor.Supervisor)
		start := func() {
			m := must(actor.Supervise(t.sys, actor.Spec{}))
			machines[stand(m, t.url, store, lasting, nil)] = m
		}
		start()
		h := t.record(proxy, proxy, proxy)
		for range 3 {
			start()
			h.awaitProgress()
			require.NoError(t, machines[must(whoOwns.Call(t.Context(), proxy, 0)).Owner].Shutdown(t.Context()))
		}
		h.awaitProgress()
		h.check()
		assert.Len(t, h.calls, int(h.succeeded.Load()))
	}
	singleServerTests["UnbindDeposesTheOwnerBeforeAnotherStarts"] = func(t *fixture) {
		store, proxy, terms := t.startStore(), t.lookup(), make(chan context.Context, 100)
		stand(t.sys, t.url, store, lasting, func(ctx context.Context, _ int64) error { terms <- ctx; return nil })
		first, term := must(whoOwns.Call(t.Context(), proxy, 0)), <-terms
		stand(t.sys, t.url, store, lasting, func(context.Context, int64) error {
			assert.Error(t, term.Err(), "the old term is over")
			return nil
		})
		raw := t.raw()
		t.eventually(func(c *assert.CollectT) {
			nodes, _, _ := raw.Children(t.root + "/Counter")
			assert.Len(c, nodes, 3, "two candidates and a provider")
		})
		require.NoError(t, t.open(lasting).Unbind(t.Context(), "Counter"))
		t.successor(proxy, first)
	}
	singleServerTests["CandidateThatCannotTakeOverMakesWay"] = func(t *fixture) {
		store, tried := t.startStore(), make(chan struct{}, 1000)
		stand(t.sys, t.url, store, lasting, func(context.Context, int64) error {
			tried <- struct{}{}
			return errors.New("no disk")
		})
		<-tried
		b := stand(t.sys, t.url, store, lasting, nil)
		assert.Equal(t, b, must(whoOwns.Call(t.Context(), t.lookup(), 0)).Owner)
	}
}

func TestEnsembleOutlivesItsLeader(t *testing.T) {
	t.Parallel()
	tr := newFixture(t, zktest.Start(t, 3))
	store, proxy, reg := tr.startStore(), tr.lookup(), tr.open(brief)
	for range 2 {
		stand(tr.sys, tr.url, store, brief, nil)
	}
	tr.bind(reg, "a:1")
	expect := tr.watch(tr.open(brief))
	h := tr.record(proxy, proxy, proxy)
	h.awaitProgress()

	var leader int
	tr.eventually(func(c *assert.CollectT) { // a busy server gives no status
		leader = slices.IndexFunc(tr.servers, func(s *zktest.Server) bool { return s.Status("Mode") == "leader" })
		assert.NotEqual(c, -1, leader)
	})
	tr.servers[leader].Kill()
	tr.bind(reg, "b:1")
	expect("a:1", "b:1")
	time.Sleep(timeout) // so that the owner's lease is one from the new leader
	tr.expectListed(reg, "a:1", "b:1")
	h.awaitProgress()
	h.check()
}
