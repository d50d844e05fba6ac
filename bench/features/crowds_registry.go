package features

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
)

// names each have one provider in a remote registry. To use one is to ask for its address.
func names(n int) (crowd, error) {
	reg, _, err := startRegistry()
	bindings := make([]*registry.Binding, n)
	address := func(i int) string { return fmt.Sprint("127.0.0.1:", 20000+i) } // nobody dials these
	return crowd{
		add: func(ctx context.Context, i int) (err error) {
			bindings[i], err = registry.Bind(ctx, harness.System(), reg, strconv.Itoa(i), address(i))
			return err
		},
		use: func(ctx context.Context, i int) error {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			var got []string
			err := reg.Follow(ctx, strconv.Itoa(i), func(c registry.Change) { got = c.Added; cancel() })
			if len(got) != 1 {
				return fmt.Errorf("got the providers %v: %w", got, err)
			}
			return harness.Expect(got[0], address(i), nil)
		},
		remove: func(ctx context.Context, i int) error { return bindings[i].Stop(ctx) },
	}, err
}

// providers are servers of one name, which a look-up follows from the start.
func providers(n int) (crowd, error) {
	reg, url, err := startRegistry()
	if err != nil {
		return crowd{}, err
	}
	service, err := dispatch.Pool(harness.System(), dispatch.Spec{}, echoNumber.Handle(same))
	if err != nil {
		return crowd{}, err
	}
	proxy, err := lookUp(url)
	servers, bindings := make([]*conn.Server, n), make([]*registry.Binding, n)
	return crowd{
		add: func(ctx context.Context, i int) (err error) {
			if servers[i], err = conn.Listen(harness.System(), harness.Loopback, conn.ServerConfig{}, service); err != nil {
				return err
			}
			if bindings[i], err = registry.Bind(ctx, harness.System(), reg, registeredName, servers[i].Addr().String()); err != nil {
				return err
			}
			return ping(ctx, proxy, i)
		},
		use: func(ctx context.Context, i int) error { return ping(ctx, proxy, i) },
		remove: func(ctx context.Context, i int) error {
			return errors.Join(bindings[i].Stop(ctx), servers[i].Shutdown(ctx))
		},
	}, err
}
