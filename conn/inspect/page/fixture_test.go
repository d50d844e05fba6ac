package page_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn/inspect/page"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/chans"
)

// site is a system and the web server of its page.
type site struct {
	t   *testing.T
	sys *actor.System
	url string

	shown  atomic.Pointer[actor.System]
	frozen sync.RWMutex // while it is locked, no request is answered
}

func newSite(t *testing.T) *site {
	needBrowser(t)
	t.Parallel()
	s := &site{t: t}
	s.restart()
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/stagecoach/", func(w http.ResponseWriter, r *http.Request) {
		s.frozen.RLock()
		defer s.frozen.RUnlock()
		page.Handler(s.shown.Load(), page.Config{}).ServeHTTP(w, r)
	})
	mux.HandleFunc("/", func(_ http.ResponseWriter, r *http.Request) { t.Errorf("the page asked for %v", r.URL) })
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.url = server.URL + "/debug/stagecoach/"
	return s
}

// restart puts a new system behind the page, once prepare has run on it.
func (s *site) restart(prepare ...func()) {
	silent := zerolog.Nop()
	sys := actor.NewSystem(actor.Config{Logger: &silent})
	s.t.Cleanup(func() { _ = sys.Stop(context.Background()) })
	s.sys = sys
	for _, f := range prepare {
		f()
	}
	s.shown.Store(sys)
}

func (s *site) open() *tab { return open(s.t, s.url) }

// A request says what its handler is to do: one of these, or else to panic with it.
const (
	succeed  = "succeed"
	fail     = "fail"
	hang     = "hang"
	slowWork = "take 20 ms"
)

func obey(ctx context.Context, request string) (string, error) {
	switch request {
	case succeed:
	case fail:
		return "", errors.New("the disk is on fire")
	case hang:
		<-ctx.Done()
	case slowWork:
		chans.Sleep(ctx, 20*time.Millisecond)
	default:
		panic(request)
	}
	return "", nil
}

// service is a service of one method, NAME.work.
type service struct {
	t      *testing.T
	method dispatch.Method[string, string]
	*dispatch.Service
}

func methodOf(name string) dispatch.Method[string, string] {
	return dispatch.NewMethod[string, string](dispatch.Protocol{Name: name}, "work")
}

func (s *site) pool(spec dispatch.Spec) service {
	m := methodOf(spec.Name)
	return service{s.t, m, must(dispatch.Pool(s.sys, spec, m.Handle(obey)))}
}

// carts starts a keyed service, Cart.
func (s *site) carts() service {
	m := methodOf("Cart")
	start := func(*dispatch.Instance) (dispatch.Routes, error) { return dispatch.Routes{m.Handle(obey)}, nil }
	return service{s.t, m, must(dispatch.Keyed(s.sys, dispatch.Spec{Name: "Cart"}, start, m))}
}

// call leaves its result for the page to show. key is "" for a pool.
func (s service) call(key, request string) {
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Hour)
	defer cancel()
	var target dispatch.Target = s.Service
	if key != "" {
		target = dispatch.Key(target, key)
	}
	_, _ = s.method.Call(ctx, target, request)
}

// start makes n calls at once, and does not wait for them.
func (s service) start(n int, key, request string) {
	for range n {
		go s.call(key, request)
	}
}

// repeat calls f some 50 times a second until the test ends.
func repeat(t *testing.T, f func()) {
	go func() {
		for ctx := t.Context(); ctx.Err() == nil; chans.Sleep(ctx, 20*time.Millisecond) {
			f()
		}
	}()
}

// spawn starts an actor with a mailbox of two, and sends it the requests.
func spawn(t *testing.T, parent actor.Parent, name string, requests ...string) actor.Ref[string] {
	ref := must(actor.Spawn(parent, actor.Spec{Name: name, Mailbox: 2}, func(*actor.Context[string]) (actor.Receive[string], error) {
		return func(ctx context.Context, request string) error {
			_, err := obey(ctx, request)
			return err
		}, nil
	}))
	for _, request := range requests {
		require.NoError(t, ref.Send(t.Context(), request))
	}
	return ref
}
