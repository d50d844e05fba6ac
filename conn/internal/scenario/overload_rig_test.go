package scenario

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/conntest"
	"github.com/stagecoach/stagecoach/dispatch"
)

const loadAddress = "load.test:1099"

var (
	loadProtocol  = dispatch.Protocol{Name: "Load", Version: 1}
	loadWork      = dispatch.NewMethod[string, string](loadProtocol, "work")
	loadHealth    = dispatch.NewMethod[string, string](loadProtocol, "health", dispatch.Priority)
	loadReplicate = dispatch.NewMethod[string, string](loadProtocol, "replicate", dispatch.Replication)
	loadRead      = dispatch.NewMethod[string, string](loadProtocol, "read", dispatch.Idempotent)
	loadOnce      = dispatch.NewMethod[string, string](loadProtocol, "once", dispatch.AtMostOnce)
	loadOneTry    = conn.ClientConfig{Attempts: 1}
)

// loadRig is a system and a network on fake time.
type loadRig struct {
	*testing.T
	sys *actor.System
	net *conntest.Network
}

func underLoad(t *testing.T, test func(r *loadRig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		network := conntest.NewNetwork(t)
		test(&loadRig{t, actortest.NewSystem(t), network})
	})
}

type loadHandler = func(context.Context, string) (string, error)

// pool answers every method of the protocol with f.
func (r *loadRig) pool(spec dispatch.Spec, f loadHandler) *dispatch.Service {
	s, err := dispatch.Pool(r.sys, spec, loadWork.Handle(f), loadHealth.Handle(f), loadReplicate.Handle(f), loadRead.Handle(f), loadOnce.Handle(f))
	require.NoError(r, err)
	return s
}

func (r *loadRig) serve(cfg conn.ServerConfig, s *dispatch.Service) *conn.Server {
	server, err := conn.Serve(r.sys, r.net.Listen(loadAddress), cfg, s)
	require.NoError(r, err)
	return server
}

func (r *loadRig) dial(cfg conn.ClientConfig) *conn.Client {
	if cfg.Dialer == nil {
		cfg.Dialer = r.net.Dial
	}
	client, err := conn.Dial(r.sys, loadAddress, cfg)
	require.NoError(r, err)
	return client
}

func (r *loadRig) stats(server *conn.Server) conn.Stats {
	synctest.Wait()
	stats, err := server.Stats(r.Context())
	require.NoError(r, err)
	return stats
}

func (r *loadRig) call(m dispatch.Method[string, string], to dispatch.Target, request string) string {
	r.Helper()
	response, err := m.Call(r.Context(), to, request)
	require.NoError(r, err)
	return response
}

// start makes n calls, each once the one before has got as far as it can. The
// result waits for them, and returns their errors in order.
func (r *loadRig) start(n int, m dispatch.Method[string, string], to dispatch.Target, request string) func() []error {
	errs := make([]error, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { _, errs[i] = m.Call(r.Context(), to, request) })
		synctest.Wait()
	}
	return func() []error { wg.Wait(); return errs }
}

func (r *loadRig) requireError(err error, code dispatch.Code, outcome dispatch.Outcome) {
	r.Helper()
	require.ErrorIs(r, err, code)
	require.Equal(r, outcome, dispatch.OutcomeOf(err), "%v", err)
}

// loadLog collects values from any goroutine.
type loadLog[T any] struct {
	mu    sync.Mutex
	items []T
}

func (l *loadLog[T]) add(v T) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = append(l.items, v)
	return len(l.items)
}

func (l *loadLog[T]) all() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.items)
}

// loadJam is a handler that holds every request but "quick" until it is closed.
type loadJam chan struct{}

func (jam loadJam) handle(ctx context.Context, request string) (string, error) {
	if request != "quick" {
		select {
		case <-jam:
		case <-ctx.Done():
		}
	}
	return "done", ctx.Err()
}

func loadTaking(d time.Duration) loadHandler {
	return func(_ context.Context, request string) (string, error) {
		time.Sleep(d)
		return request, nil
	}
}

func loadToken(token string) func(context.Context) (string, error) {
	return func(context.Context) (string, error) { return token, nil }
}

func loadTokenIsIdentity(_ context.Context, _ dispatch.Peer, token string) (string, error) {
	return token, nil
}
