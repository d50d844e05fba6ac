package conn

import (
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn/internal/server"
	"github.com/stagecoach/stagecoach/conn/internal/socket"
	"github.com/stagecoach/stagecoach/dispatch"
)

// Server offers services on one address. Shutdown stops accepting, lets the calls
// in flight finish and flushes their replies; Stop closes every socket at once.
// Neither stops the services.
type Server struct {
	actor.Handle
	facade
	server *server.Server
}

type facade = server.Facade

// Listen starts a server on "host:port", where port 0 picks a free one, or on
// "unix:path".
func Listen(parent actor.Parent, address string, cfg ServerConfig, services ...*dispatch.Service) (*Server, error) {
	network, address, err := parseAddress(address)
	if err != nil {
		return nil, err
	}
	if network == "tcp" && cfg.needsPlaintext() { // before anyone can connect
		if addr, err := net.ResolveTCPAddr(network, address); err == nil && !socket.IsLocal(addr) {
			return nil, socket.PlaintextError(address, "ServerConfig")
		}
	}
	listener, err := listen(network, address)
	if err != nil {
		return nil, fmt.Errorf("conn: %w", err)
	}
	addr := listener.Addr()
	return serve(parent, listener, cfg, services, func() (net.Listener, error) { return listen(network, addr.String()) })
}

// listen takes over the file of a Unix socket that a killed server has left behind.
func listen(network, address string) (net.Listener, error) {
	listener, err := net.Listen(network, address)
	if network != "unix" || !errors.Is(err, syscall.EADDRINUSE) || !abandoned(address) {
		return listener, err
	}
	if err := os.Remove(address); err != nil {
		return nil, err
	}
	return net.Listen(network, address)
}

// abandoned reports whether path is a socket that nobody serves.
func abandoned(path string) bool {
	file, err := os.Lstat(path)
	if err != nil || file.Mode().Type() != os.ModeSocket {
		return false
	}
	probe, err := net.Dial("unix", path)
	if err == nil {
		probe.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

// Serve is Listen on a listener of your own, which it takes over and closes, even
// if it fails. Unlike one from Listen, this server cannot be restarted.
func Serve(parent actor.Parent, listener net.Listener, cfg ServerConfig, services ...*dispatch.Service) (*Server, error) {
	if listener == nil {
		return nil, errors.New("conn: the listener is nil")
	}
	return serve(parent, listener, cfg, services, nil)
}

func serve(parent actor.Parent, listener net.Listener, cfg ServerConfig, services []*dispatch.Service, relisten func() (net.Listener, error)) (_ *Server, err error) {
	defer func() {
		if err != nil {
			listener.Close()
		}
	}()
	cfg, err = cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	if cfg.needsPlaintext() && !socket.IsLocal(listener.Addr()) {
		return nil, socket.PlaintextError(listener.Addr(), "ServerConfig")
	}
	s, err := server.Start(parent, server.Config(cfg), services, listener, relisten)
	if err != nil {
		return nil, err
	}
	return &Server{s.Handle, s.Facade(), s}, nil
}

// Addr returns the address that the server listens on.
func (s *Server) Addr() net.Addr { return s.server.Addr() }

// Add offers more services, also on the connections that are open. It adds none if they
// cannot be offered together with the others. A service that has ended makes way for a
// new one of its protocol.
func (s *Server) Add(services ...*dispatch.Service) error { return s.server.Add(services) }

// Remove stops offering services, and does not stop them. What they have admitted runs
// on, and later requests are refused as UnknownService. It removes none if one is not on offer.
func (s *Server) Remove(services ...*dispatch.Service) error { return s.server.Remove(services) }
