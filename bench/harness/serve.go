package harness

import (
	"fmt"
	"net"
	"os"
	"sync"

	"github.com/rs/zerolog"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

// Loopback is the address for servers to listen on.
const Loopback = "127.0.0.1:0"

// System returns the actor system of this process. It has the default settings, but logs
// only errors, since every round ends with lost connections.
var System = sync.OnceValue(func() *actor.System {
	log := zerolog.New(os.Stderr).Level(zerolog.ErrorLevel)
	return actor.NewSystem(actor.Config{Logger: &log})
})

// Offer serves services on a loopback port for the life of the process.
func Offer(cfg conn.ServerConfig, services ...*dispatch.Service) (Endpoint, error) {
	server, err := conn.Listen(System(), Loopback, cfg, services...)
	if err != nil {
		return Endpoint{}, err
	}
	return Endpoint{Addr: server.Addr().String()}, nil
}

// OfferPool is Offer for a new pool on its default settings.
func OfferPool(cfg conn.ServerConfig, routes ...dispatch.Route) (Endpoint, error) {
	service, err := dispatch.Pool(System(), dispatch.Spec{}, routes...)
	if err != nil {
		return Endpoint{}, err
	}
	return Offer(cfg, service)
}

// Dial returns a Stagecoach client on its default settings.
func Dial(e Endpoint) (dispatch.Target, error) {
	return conn.Dial(System(), e.Addr, conn.ClientConfig{TLS: e.TLS()})
}

// Listen opens a loopback port and runs another library's server on it for the life of the process.
func Listen(serve func(net.Listener) error) (Endpoint, error) {
	l, err := net.Listen("tcp", Loopback)
	if err != nil {
		return Endpoint{}, err
	}
	go MustRun(func() error { return serve(l) })
	return Endpoint{Addr: l.Addr().String()}, nil
}

// MustRun ends the process if serve returns.
func MustRun(serve func() error) {
	err := serve()
	fmt.Fprintln(os.Stderr, "bench: the server stopped:", err)
	os.Exit(1)
}

// AcceptEach listens as Listen does, and serves each connection on a goroutine of its own.
func AcceptEach(serve func(net.Conn)) (Endpoint, error) {
	return Listen(func(l net.Listener) error {
		for {
			c, err := l.Accept()
			if err != nil {
				return err
			}
			go serve(c)
		}
	})
}
