package features

import (
	"context"
	"path/filepath"
	"strconv"

	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
	"github.com/stagecoach/stagecoach/registry/cluster"
)

// A starter starts a service for bodies of that size.
type starter func(size int) (*dispatch.Service, error)

func pool(routes ...dispatch.Route) starter {
	return func(int) (*dispatch.Service, error) {
		return dispatch.Pool(harness.System(), dispatch.Spec{}, routes...)
	}
}

// noService is for rows that measure something else.
func noService(int) (*dispatch.Service, error) { return nil, nil }

// A way is how a caller gets a client C of a service. The zero way calls it in process.
type way[C any] struct {
	offer func(*dispatch.Service) (harness.Endpoint, error)
	dial  func(harness.Endpoint) (C, error)
}

// serve runs in the server's process.
func (w way[C]) serve(start starter, size string) (harness.Endpoint, error) {
	n, err := strconv.Atoi(size)
	if err != nil {
		return harness.Endpoint{}, err
	}
	return w.startAndOffer(start, n)
}

func (w way[C]) startAndOffer(start starter, size int) (harness.Endpoint, error) {
	service, err := start(size)
	if err != nil {
		return harness.Endpoint{}, err
	}
	return w.offer(service)
}

// reach starts the service, here or in another process, and returns a client of it.
func (w way[C]) reach(r *harness.Round, start starter, size int) (none C, err error) {
	if w.offer == nil {
		service, err := start(size)
		return any(service).(C), err
	}
	server, err := r.StartServer(strconv.Itoa(size))
	if err != nil {
		return none, err
	}
	return w.dial(server.Endpoint)
}

// reachHere is reach with both ends in this process.
func (w way[C]) reachHere(start starter) (none C, err error) {
	e, err := w.startAndOffer(start, small.size)
	if err != nil {
		return none, err
	}
	return w.dial(e)
}

// These are the ways of Stagecoach's own clients.
var (
	inProcess = way[dispatch.Target]{}
	overTCP   = way[dispatch.Target]{offerTCP, harness.Dial}
	overTLS   = way[dispatch.Target]{offerTLS, harness.Dial}
	overUnix  = way[dispatch.Target]{offerUnix, harness.Dial}
	byName    = way[dispatch.Target]{offerByName, lookUp}
	byShard   = way[dispatch.Target]{offerTCP, lookUpCluster}
)

func offerTCP(service *dispatch.Service) (harness.Endpoint, error) {
	return harness.Offer(conn.ServerConfig{}, service)
}

func offerTLS(service *dispatch.Service) (harness.Endpoint, error) {
	config, cert, err := harness.SelfSigned()
	if err != nil {
		return harness.Endpoint{}, err
	}
	e, err := harness.Offer(conn.ServerConfig{TLS: config}, service)
	e.Cert = cert
	return e, err
}

func offerUnix(service *dispatch.Service) (harness.Endpoint, error) {
	address := "unix:" + filepath.Join(harness.Scratch(), "socket")
	_, err := conn.Listen(harness.System(), address, conn.ServerConfig{}, service)
	return harness.Endpoint{Addr: address}, err
}

const registeredName = "Subject"

// offerByName returns the URL of the service's name.
func offerByName(service *dispatch.Service) (harness.Endpoint, error) {
	provider, err := offerTCP(service)
	if err != nil {
		return harness.Endpoint{}, err
	}
	names, url, err := startRegistry()
	if err == nil {
		_, err = registry.Bind(context.Background(), harness.System(), names, registeredName, provider.Addr)
	}
	return url, err
}

// startRegistry returns a client of a new registry, and the URL of registeredName in it.
func startRegistry() (names registry.Registry, url harness.Endpoint, err error) {
	host, err := registry.Host(harness.System(), registry.HostConfig{})
	if err != nil {
		return nil, url, err
	}
	e, err := offerTCP(host)
	if err != nil {
		return nil, url, err
	}
	client, err := harness.Dial(e)
	return registry.At(client), harness.Endpoint{Addr: "stagecoach://" + e.Addr + "/" + registeredName}, err
}

func lookUp(url harness.Endpoint) (dispatch.Target, error) {
	return registry.Lookup(harness.System(), url.Addr, registry.Config{})
}

func lookUpCluster(node harness.Endpoint) (dispatch.Target, error) {
	return cluster.Lookup(harness.System(), registry.Fixed(node.Addr), durableProtocol.Name, registry.Config{})
}
