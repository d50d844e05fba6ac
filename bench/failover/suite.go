// Package failover measures calls through a registry, while providers are killed
// and frozen.
package failover

import (
	"bytes"
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
)

func init() {
	harness.Register("failover", func() []harness.Workload {
		return append([]harness.Workload{lookupWorkload(), crowdWorkload(), killWorkload()}, freezeWorkloads()...)
	})
}

const callers = 64

var (
	protocol = dispatch.Protocol{Name: "Echo", Version: 1}
	echo     = dispatch.NewMethod[[]byte, []byte](protocol, "echo", dispatch.Idempotent)
	pid      = dispatch.NewMethod[int, int](protocol, "pid", dispatch.Idempotent)

	system = sync.OnceValue(func() *actor.System {
		log := zerolog.New(os.Stderr).Level(zerolog.ErrorLevel) // lost connections are the point here
		return actor.NewSystem(actor.Config{Logger: &log})
	})
)

// serve starts a provider of the registry at url, or a registry if url is empty.
func serve(url string) (harness.Endpoint, error) {
	var service *dispatch.Service
	var err error
	if url == "" {
		service, err = registry.Host(system(), registry.HostConfig{})
	} else {
		service, err = dispatch.Pool(system(), dispatch.Spec{},
			echo.Handle(func(_ context.Context, request []byte) ([]byte, error) { return request, nil }),
			pid.Handle(func(context.Context, int) (int, error) { return os.Getpid(), nil }))
	}
	if err != nil {
		return harness.Endpoint{}, err
	}
	server, err := conn.Listen(system(), harness.Loopback, conn.ServerConfig{}, service)
	if err != nil {
		return harness.Endpoint{}, err
	}
	e := harness.Endpoint{Addr: server.Addr().String()}
	if url == "" {
		return e, nil
	}
	reg, err := registry.Open(system(), url, conn.ClientConfig{})
	if err == nil {
		_, err = registry.Bind(context.Background(), system(), reg, protocol.Name, e.Addr)
	}
	return e, err
}

func entry(peer string, run func(r *harness.Round, url string) error) harness.Entry {
	return harness.Entry{Peer: peer, Serve: serve, Run: func(r *harness.Round) error {
		names, err := r.StartServer("")
		if err != nil {
			return err
		}
		return run(r, "stagecoach://"+names.Addr)
	}}
}

func lookup(url string, client conn.ClientConfig) (*registry.Proxy, error) {
	return registry.Lookup(system(), url+"/"+protocol.Name, registry.Config{Client: client})
}

func echoes(target dispatch.Target) []harness.Call {
	calls := make([]harness.Call, callers)
	for i := range calls {
		request := bytes.Repeat([]byte{byte(i)}, 64)
		calls[i] = func(ctx context.Context) error {
			reply, err := echo.Call(ctx, target, request)
			if err == nil && !bytes.Equal(reply, request) {
				return errors.New("wrong reply")
			}
			return err
		}
	}
	return calls
}

func millis(d time.Duration) float64 { return harness.Micros(d) / 1000 }

func lookupWorkload() harness.Workload {
	through := func(peer string, reach func(url, address string) (dispatch.Target, error)) harness.Entry {
		return entry(peer, func(r *harness.Round, url string) error {
			provider, err := r.StartServer(url)
			if err != nil {
				return err
			}
			target, err := reach(url, provider.Addr)
			if err != nil {
				return err
			}
			return r.Calls(echoes(target))
		})
	}
	return harness.Workload{
		Name:    "lookup",
		About:   "64 callers echo 64 bytes at one provider, through a look-up and through a plain client",
		Columns: []harness.Metric{harness.Rate, harness.P50, harness.P99, harness.ClientCPU, harness.ClientAllocs},
		Targets: []harness.Target{{Metric: harness.Rate, Bound: 0.9, Against: "direct"}},
		Entries: []harness.Entry{
			through(harness.Subject, func(url, _ string) (dispatch.Target, error) { return lookup(url, conn.ClientConfig{}) }),
			through("direct", func(_, address string) (dispatch.Target, error) {
				return conn.Dial(system(), address, conn.ClientConfig{})
			}),
		},
	}
}
