// Jobs has a coordinator give work to remote workers. They find it by name, wait
// for jobs in a long poll, and send heartbeats while they work. The job of a worker
// that goes silent is given to another.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
)

func main() {
	ctx := context.Background()
	sys := actor.NewSystem(actor.Config{})
	defer sys.Stop(ctx) //nolint:errcheck // The program is over.

	// One server offers both the registry and the coordinator.
	names := must(registry.Host(sys, registry.HostConfig{}))
	coordinator := must(dispatch.Spawn(sys, dispatch.Spec{}, newCoordinator))
	address := must(conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{}, names, coordinator)).Addr().String()
	must(registry.Bind(ctx, sys, registry.At(names), Jobs.Name, address))
	url := "stagecoach://" + address + "/" + Jobs.Name

	go func() {
		// The first worker takes a job, and is never heard of again.
		must(Take.Call(ctx, must(registry.Lookup(sys, url, registry.Config{})), "unlucky"))
		must(0, errors.Join(startWorker(sys, "left", url), startWorker(sys, "right", url)))
	}()

	for _, limit := range []int{100, 1000, 10_000} {
		fmt.Println(must(Run.Call(ctx, coordinator, limit)), "primes below", limit)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
