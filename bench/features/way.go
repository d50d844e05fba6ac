package features

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/rs/zerolog"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
)

var system = sync.OnceValue(func() *actor.System {
	log := zerolog.New(os.Stderr).Level(zerolog.ErrorLevel) // a round ends with lost connections
	return actor.NewSystem(actor.Config{Logger: &log})
})

// A way is a service, and how its callers reach it: by default, over TCP.
type way struct {
	start                    func(size int) (*dispatch.Service, error)
	local, unix, tls, lookup bool
	wire                     conn.Wire
}

func pool(routes ...dispatch.Route) func(int) (*dispatch.Service, error) {
	return func(int) (*dispatch.Service, error) { return dispatch.Pool(system(), dispatch.Spec{}, routes...) }
}

const registeredName = "Subject"

// serve runs in the server's process.
func (w way) serve(arg string) (e harness.Endpoint, err error) {
	size, err := strconv.Atoi(arg)
	if err != nil {
		return e, err
	}
	service, err := w.start(size)
	if err != nil {
		return e, err
	}
	address, cfg := harness.Loopback, conn.ServerConfig{}
	switch {
	case w.unix:
		var dir string
		dir, err = os.MkdirTemp("", "bench")
		address = "unix:" + filepath.Join(dir, "socket")
	case w.tls:
		cfg.TLS, e.Cert, err = harness.SelfSigned()
	case w.wire != nil:
		cfg.Wires = []conn.Wire{w.wire}
	}
	if err != nil {
		return e, err
	}
	server, err := conn.Listen(system(), address, cfg, service)
	if err != nil {
		return e, err
	}
	e.Addr = server.Addr().String()
	if w.lookup {
		var names registry.Registry
		address = e.Addr
		if names, e.Addr, err = startRegistry(); err == nil {
			_, err = registry.Bind(context.Background(), system(), names, registeredName, address)
		}
	}
	return e, err
}

// use starts the service, here or in another process, and gives work a target for it.
func (w way) use(r *harness.Round, size int, work func(dispatch.Target) error) error {
	if w.local {
		service, err := w.start(size)
		if err != nil {
			return err
		}
		return work(service)
	}
	server, err := r.StartServer(strconv.Itoa(size))
	if err != nil {
		return err
	}
	var target dispatch.Target
	switch cfg := (conn.ClientConfig{TLS: server.TLS(), Wire: w.wire}); {
	case w.lookup:
		target, err = registry.Lookup(system(), server.Addr+"/"+registeredName, registry.Config{})
	case w.unix:
		defer func() { _ = errors.Join(os.Remove(server.Addr), os.Remove(filepath.Dir(server.Addr))) }()
		target, err = conn.Dial(system(), "unix:"+server.Addr, cfg)
	default:
		target, err = conn.Dial(system(), server.Addr, cfg)
	}
	if err != nil {
		return err
	}
	return work(target)
}

// connect serves services in this process, and returns a client of them.
func connect(services ...*dispatch.Service) (client *conn.Client, address string, err error) {
	server, err := conn.Listen(system(), harness.Loopback, conn.ServerConfig{}, services...)
	if err != nil {
		return nil, "", err
	}
	client, err = conn.Dial(system(), server.Addr().String(), conn.ClientConfig{})
	return client, server.Addr().String(), err
}

func startRegistry() (names registry.Registry, url string, err error) {
	host, err := registry.Host(system(), registry.HostConfig{})
	if err != nil {
		return nil, "", err
	}
	client, address, err := connect(host)
	return registry.At(client), "stagecoach://" + address, err
}
