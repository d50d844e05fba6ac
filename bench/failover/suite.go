// Package failover measures calls through a registry, while providers are killed
// and frozen.
package failover

import (
	"context"
	"os"

	"github.com/stagecoach/stagecoach/bench/echo"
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
	protocol  = dispatch.Protocol{Name: "Echo", Version: 1}
	echoBytes = dispatch.NewMethod[[]byte, []byte](protocol, "echo", dispatch.Idempotent)
	pid       = dispatch.NewMethod[int, int](protocol, "pid", dispatch.Idempotent)
)

// serve starts a provider of the registry at url, or a registry if url is empty.
func serve(url string) (e harness.Endpoint, err error) {
	if url == "" {
		host, err := registry.Host(harness.System(), registry.HostConfig{})
		if err != nil {
			return e, err
		}
		return harness.Offer(conn.ServerConfig{}, host)
	}
	e, err = harness.OfferPool(conn.ServerConfig{},
		echoBytes.Handle(func(_ context.Context, request []byte) ([]byte, error) { return request, nil }),
		pid.Handle(func(context.Context, int) (int, error) { return os.Getpid(), nil }))
	if err != nil {
		return e, err
	}
	reg, err := registry.Open(harness.System(), url, conn.ClientConfig{})
	if err == nil {
		_, err = registry.Bind(context.Background(), harness.System(), reg, protocol.Name, e.Addr)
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
	return registry.Lookup(harness.System(), url+"/"+protocol.Name, registry.Config{Client: client})
}

func echoes(target dispatch.Target) []harness.Call {
	return echo.Caller(func(ctx context.Context, request []byte) ([]byte, error) {
		return echoBytes.Call(ctx, target, request)
	}).Checked(callers, 64)
}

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
		Targets: []harness.Target{harness.Faster(0.9, "direct")},
		Entries: []harness.Entry{
			through(harness.Subject, func(url, _ string) (dispatch.Target, error) { return lookup(url, conn.ClientConfig{}) }),
			through("direct", func(_, address string) (dispatch.Target, error) {
				return conn.Dial(harness.System(), address, conn.ClientConfig{})
			}),
		},
	}
}
