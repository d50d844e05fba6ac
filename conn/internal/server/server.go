// Package server is the actors of a conn.Server. In the order that a request meets them:
//
//	server.go listener.go       starting, and accepting sockets
//	catalog.go                  the services on offer
//	handshake.go resolve.go     on the reader: the handshake, then a look at each request
//	connection.go requests.go   the actor for one socket, and its requests in flight
//	account.go budget.go        the bytes that those hold
//	outbox.go streams.go        on to the services; open streams
//	receipts.go archive.go      what a client learns of its sends, after a break too
//	idle.go age.go close.go     resting, growing old and closing
//	gateway.go visit.go         the actor for requests that have no socket
//	exchange.go caller.go       such a request, as package web sees it; who may send one
//	stats.go recent.go          what it says about itself
package server

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"runtime"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/inspect"
	"github.com/stagecoach/stagecoach/conn/internal/socket"
	"github.com/stagecoach/stagecoach/conn/internal/wire"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

// Config is conn.ServerConfig, with its defaults filled in.
type Config struct {
	TLS            *tls.Config
	Plaintext      bool
	Authenticate   func(ctx context.Context, peer dispatch.Peer, token string) (identity string, err error)
	Authorize      func(dispatch.Info) error
	Lane           func(dispatch.Info) dispatch.Lane
	Inspect        func(dispatch.Peer) bool
	Wires          []wire.Wire
	MaxFrame       int
	Budget         int
	Window         int
	MaxConnections int
	Idle           time.Duration
	MaxAge         time.Duration
	PeerTimeout    time.Duration
}

// Server is what the actors of one server share.
type Server struct {
	actor.Handle

	// All fixed once the listener has started.
	cfg         Config
	addr        net.Addr
	catalog     actor.Ref[catalogMessage]
	builtin     *bridge.Table // health, reflection and the snapshot
	buffers     socket.Buffers
	slots       chan struct{} // a token for each open socket
	entrances   chan entrance // a free list
	sampler     zerolog.Sampler
	budget      budget
	culler      socket.Culler
	archive     actor.Ref[archiveMessage]
	connections *actor.Supervisor

	departed Totals   // of the connections that have ended; the culler owns it
	readings readings // the culler owns them too
}

// Start starts a server on listener. relisten opens its address again after a
// restart; without it, the server is not restarted.
func Start(parent actor.Parent, cfg Config, services []*dispatch.Service, listener net.Listener, relisten func() (net.Listener, error)) (*Server, error) {
	s := &Server{
		cfg: cfg, addr: listener.Addr(), buffers: socket.NewBuffers(1024),
		entrances: make(chan entrance, runtime.GOMAXPROCS(0)),
		slots:     make(chan struct{}, cfg.MaxConnections), sampler: &zerolog.BurstSampler{Burst: 10, Period: time.Second},
	}
	offered := &catalog{server: s}
	if err := offered.offer(slices.Clone(services)); err != nil {
		return nil, err
	}
	spec := actor.Spec{Name: fmt.Sprintf("server %v#", s.addr)}
	if relisten == nil {
		spec.Restart = actor.Temporary
	}
	root, err := actor.Supervise(parent, spec)
	if err != nil {
		return nil, err
	}
	s.Handle = root.Handle
	if err := s.startChildren(root, offered, listener, relisten); err != nil {
		socket.Dismiss(root.Handle)
		return nil, err
	}
	actor.Attach(s.Handle, s.report)
	return s, nil
}

// startChildren starts each after those that it needs, so that it stops before them.
func (s *Server) startChildren(root actor.Parent, offered *catalog, listener net.Listener, relisten func() (net.Listener, error)) (err error) {
	table := offered.table
	s.catalog, err = startCatalog(root, offered)
	if err != nil {
		return err
	}
	s.builtin, err = s.startBuiltin(root, table)
	if err != nil {
		return err
	}
	s.budget, err = startBudget(root, s.cfg.Budget)
	if err != nil {
		return err
	}
	s.culler, err = socket.StartCuller(root, s.cfg.Idle, s.buffers)
	if err != nil {
		return err
	}
	s.archive, err = startArchive(root)
	if err != nil {
		return err
	}
	s.connections, err = actor.Supervise(root, actor.Spec{Name: "connections", Children: actor.Policy{Strategy: actor.Dynamic}})
	if err != nil {
		return err
	}
	return s.startListener(root, listener, relisten)
}

// startBuiltin starts health, reflection and the snapshot. They have a table of
// their own, so that an error which lists a server's services names only the user's.
func (s *Server) startBuiltin(root actor.Parent, offered *bridge.Table) (*bridge.Table, error) {
	service, err := inspect.Serve(root, offered, s.cfg.Inspect)
	if err != nil {
		return nil, err
	}
	return bridge.NewTable(service)
}

// find prefers the user's services. A built-in method ignores the service's name,
// so a Named target can be checked.
func (s *Server) find(offered *bridge.Table, r codec.Route) (bridge.Endpoint, *dispatch.Error) {
	e, err := offered.Find(r)
	if err != nil && err.Code == dispatch.UnknownService {
		r.Service = ""
		if e, err := s.builtin.Find(r); err == nil || err.Code != dispatch.UnknownService {
			return e, err
		}
	}
	return e, err
}

// Addr returns the address that the server listens on.
func (s *Server) Addr() net.Addr { return s.addr }

// warn logs what a peer caused, at a rate that peers cannot raise.
func (s *Server) warn(scope *actor.Scope) *zerolog.Event {
	log := scope.Log().Sample(s.sampler)
	return log.Warn()
}
