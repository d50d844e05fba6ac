package conn

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
)

// Server offers services on one address. Shutdown stops accepting, lets the calls
// in flight finish and flushes their replies; Stop closes every socket at once.
// Neither stops the services.
type Server struct {
	actor.Handle

	// All fixed once the listener has started.
	cfg         ServerConfig
	addr        net.Addr
	table       *dispatch.Table
	builtin     *dispatch.Table // health, reflection and the snapshot
	budget      budget
	buffers     buffers
	slots       chan struct{} // a token for each open socket
	sampler     zerolog.Sampler
	culler      actor.Ref[notice]
	archive     actor.Ref[archiveMessage]
	connections *actor.Supervisor
}

// Listen starts a server on "host:port", where port 0 picks a free one, or on
// "unix:path".
func Listen(parent actor.Parent, address string, cfg ServerConfig, services ...*dispatch.Service) (*Server, error) {
	network, address, err := parseAddress(address)
	if err != nil {
		return nil, err
	}
	if network == "tcp" && cfg.TLS == nil && !cfg.Plaintext { // before anyone can connect
		if addr, err := net.ResolveTCPAddr(network, address); err == nil && !isLocal(addr) {
			return nil, errPlaintext(address, "ServerConfig")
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
	if network == "unix" && errors.Is(err, syscall.EADDRINUSE) && abandoned(address) && os.Remove(address) == nil {
		return net.Listen(network, address)
	}
	return listener, err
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

func serve(parent actor.Parent, listener net.Listener, cfg ServerConfig, services []*dispatch.Service, again func() (net.Listener, error)) (_ *Server, err error) {
	defer func() {
		if err != nil {
			listener.Close()
		}
	}()
	s := &Server{addr: listener.Addr(), buffers: newBuffers(1024), sampler: &zerolog.BurstSampler{Burst: 10, Period: time.Second}}
	if s.cfg, err = cfg.withDefaults(); err != nil {
		return nil, err
	}
	if cfg.TLS == nil && !cfg.Plaintext && !isLocal(s.addr) {
		return nil, errPlaintext(s.addr, "ServerConfig")
	}
	if len(services) == 0 {
		return nil, errors.New("conn: a server needs at least one service")
	}
	if s.table, err = dispatch.NewTable(services...); err != nil {
		return nil, err
	}
	s.budget, s.slots = newBudget(s.cfg.Budget), make(chan struct{}, s.cfg.MaxConnections)

	spec := actor.Spec{Name: fmt.Sprintf("server %v#", s.addr)}
	if again == nil {
		spec.Restart = actor.Temporary
	}
	root, err := actor.Supervise(parent, spec)
	if err != nil {
		return nil, err
	}
	s.Handle = root.Handle
	if err := s.populate(root, listener, again); err != nil {
		dismiss(root.Handle)
		return nil, err
	}
	actor.Attach(s.Handle, s.report)
	return s, nil
}

// populate starts the listener last, so that it stops first.
func (s *Server) populate(root actor.Parent, listener net.Listener, again func() (net.Listener, error)) (err error) {
	if s.builtin, err = s.startBuiltin(root); err != nil {
		return err
	}
	if s.culler, err = startCuller(root, s.cfg.Idle, s.buffers); err != nil {
		return err
	}
	if s.archive, err = startArchive(root); err != nil {
		return err
	}
	s.connections, err = actor.Supervise(root, actor.Spec{Name: "connections", Children: actor.Policy{Strategy: actor.Dynamic}})
	if err != nil {
		return err
	}
	return s.startListener(root, listener, again)
}

// Addr returns the address that the server listens on.
func (s *Server) Addr() net.Addr { return s.addr }

// warn logs what a peer caused, at a rate that peers cannot raise.
func (s *Server) warn(scope *actor.Scope) *zerolog.Event {
	log := scope.Log().Sample(s.sampler)
	return log.Warn()
}

// Stats asks every connection for its figures.
func (s *Server) Stats(ctx context.Context) (Stats, error) {
	callRoll := func(r actor.Reply[roll]) notice { return notice{roll: r} }
	r, err := actor.Ask(ctx, s.culler, callRoll)
	if err != nil {
		return Stats{}, err
	}
	answers := make(map[actor.Ref[event]]ConnStats, len(r.members))
	for _, member := range r.members {
		if c, err := actor.Ask(ctx, member, func(r actor.Reply[ConnStats]) event { return event{inspection{r}} }); err == nil {
			answers[member] = c
		}
	}
	// Those that have left meanwhile are in the totals of a second roll.
	if r, err = actor.Ask(ctx, s.culler, callRoll); err != nil {
		return Stats{}, err
	}
	stats := Stats{Totals: r.totals, Budget: s.cfg.Budget, BudgetUsed: len(s.budget.tokens) * budgetUnit}
	for _, member := range r.members {
		if c, ok := answers[member]; ok {
			stats.add(c.Totals)
			stats.Connections = append(stats.Connections, c)
		}
	}
	return stats, nil
}
