package faultrun

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/web"
)

const siteAddress = "127.0.0.1:80"

// site serves one node over HTTP. The node's server and the HTTP server end and are
// replaced apart from each other.
type site struct {
	world    *world
	node     *node
	server   *part
	handlers sync.Map     // by *conn.Server
	requests atomic.Int64 // that a handler has not returned from

	mu     sync.Mutex
	cables []*cable // of its clients
}

func (w *world) addWeb(n *node) {
	s := &site{world: w, node: n}
	s.server = w.add("HTTP server", true, func(actor.Parent) member { return s.listen() })
	s.server.vacate = func() { w.net.point(siteAddress, "") }
	w.site = s
	for _, http2 := range []bool{false, true, true} {
		w.addCallers(caller{route: overHTTP, web: s.newClient(http2)})
	}
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.requests.Add(1)
	defer s.requests.Add(-1)
	defer func() {
		if cause := recover(); cause != nil {
			s.world.violated("the web handler panicked: %v\n%s", cause, debug.Stack())
		}
	}()
	server := s.node.server.get().(*conn.Server)
	handler, ok := s.handlers.Load(server)
	if !ok {
		handler, _ = s.handlers.LoadOrStore(server, web.Handler(server))
	}
	handler.(http.Handler).ServeHTTP(w, r)
}

func (s *site) listen() member {
	w := s.world
	server := &http.Server{Handler: s, Protocols: protocols(true, true), TLSConfig: serverTLS.Clone(), ErrorLog: log.New(io.Discard, "", 0)}
	listener := w.net.listen()
	w.tasks.Go(func() {
		if w.secure {
			_ = server.ServeTLS(listener, "", "")
		} else {
			_ = server.Serve(listener)
		}
	})
	w.net.point(siteAddress, listener.Addr().String())
	return httpServer{server}
}

func protocols(http1, http2 bool) *http.Protocols {
	p := new(http.Protocols)
	p.SetHTTP1(http1)
	p.SetHTTP2(http2)
	p.SetUnencryptedHTTP2(http2)
	return p
}

func (s *site) dial(ctx context.Context, network, address string) (net.Conn, error) {
	c, err := s.world.net.dialer(false)(ctx, network, address)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cables = append(s.cables, c.(*cable))
	return c, nil
}

// expireHalfOpen does what TCP's keep-alives would do in the end, since HTTP has no pings by default.
func (s *site) expireHalfOpen() { s.hangUp(func(c *cable) bool { return c.halfOpen.Load() }) }

func (s *site) hangUp(which func(*cable) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.cables {
		if which(c) {
			c.end()
			c.cut()
		}
	}
}

// expectIdle is for when every caller has ended, and their connections are still open.
func (s *site) expectIdle() {
	if !eventually(func() bool { return s.requests.Load() == 0 }) {
		s.world.violated("the web handler has not returned from %d requests whose callers have left", s.requests.Load())
	}
}

func (s *site) close() {
	s.expireHalfOpen()
	s.expectIdle()
	s.server.vacate()
	s.world.end("the HTTP server", s.server.get(), false)
	s.hangUp(func(*cable) bool { return true })
}

// httpServer is a member that never ends by itself.
type httpServer struct{ *http.Server }

func (httpServer) Done() <-chan struct{}        { return nil }
func (httpServer) Err() error                   { return nil }
func (s httpServer) Stop(context.Context) error { return s.Close() }

// Shutdown has little patience, since net/http would wait for ever for a half-open connection.
func (s httpServer) Shutdown(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
	defer cancel()
	_ = s.Server.Shutdown(ctx)
	return s.Close()
}
