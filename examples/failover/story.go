package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
)

// story plays a registry, two providers and a consumer, on real sockets.
func story(ctx context.Context, sys *actor.System, out io.Writer) error {
	names, err := registry.Host(sys, registry.HostConfig{})
	if err != nil {
		return err
	}
	server, err := conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{}, names)
	if err != nil {
		return err
	}
	url := "stagecoach://" + server.Addr().String()
	hello, err := registry.Lookup(sys, url+"/"+Hello.Name, registry.Config{})
	if err != nil {
		return err
	}

	c := consumer{hello: hello, out: out, every: 20 * time.Millisecond, timeout: 5 * time.Second, tries: 3}
	a, b := &process{address: "127.0.0.1:0"}, &process{address: "127.0.0.1:0"}
	for _, act := range []struct {
		title string
		play  func() error
	}{
		{"Two providers share the calls.", func() error { return errors.Join(a.start(ctx, sys, url), b.start(ctx, sys, url)) }},
		{"One dies, and no call fails.", func() error { return a.die(ctx) }},
		{"It returns, and gets calls again.", func() error { return a.start(ctx, sys, url) }},
	} {
		fmt.Fprintln(out, "#", act.title)
		if err := act.play(); err != nil {
			return err
		}
		calls := make(map[string]int)
		if err := c.callUntil(ctx, func(provider string) bool {
			calls[provider]++
			return calls[b.address] >= 3 && (a.server == nil || calls[a.address] >= 3)
		}); err != nil || ctx.Err() != nil {
			return err
		}
	}

	fmt.Fprintln(out, "# Both die. The consumer retries, then stops.")
	if err := errors.Join(a.die(ctx), b.die(ctx)); err != nil {
		return err
	}
	c.timeout = 300 * time.Millisecond
	if err = c.callUntil(ctx, func(string) bool { return true }); !errors.Is(err, dispatch.Unavailable) {
		return err
	}
	fmt.Fprintln(out, err)
	return nil
}

// process stands for a provider's process.
type process struct {
	address string
	all     *actor.Supervisor
	server  *conn.Server
}

func (p *process) start(ctx context.Context, parent actor.Parent, url string) (err error) {
	if p.all, err = actor.Supervise(parent, actor.Spec{}); err != nil {
		return err
	}
	reg, err := registry.Open(p.all, url, conn.ClientConfig{})
	if err != nil {
		return err
	}
	if p.server, _, err = provide(ctx, p.all, reg, p.address, conn.ServerConfig{}); err == nil {
		p.address = p.server.Addr().String()
	}
	return err
}

// die closes the sockets with no warning, while the provider is still bound.
func (p *process) die(ctx context.Context) error {
	defer func() { p.server = nil }()
	return errors.Join(p.server.Stop(ctx), p.all.Stop(ctx))
}
