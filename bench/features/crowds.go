package features

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
)

var (
	crowdProtocol = dispatch.Protocol{Name: "Crowd", Version: 1}
	whoAreYou     = dispatch.NewMethod[struct{}, string](crowdProtocol, "who")
	leave         = dispatch.NewMethod[struct{}, struct{}](crowdProtocol, "leave")
	echoNumber    = dispatch.NewMethod[int, int](crowdProtocol, "echo")
	echoNumbers   = dispatch.NewDuplex[int, int](crowdProtocol, "echoes")
)

func ping(ctx context.Context, t dispatch.Target, i int) error {
	got, err := echoNumber.Call(ctx, t, i)
	return expect(got, i, err)
}

func identify(ctx context.Context, t dispatch.Target, want string) error {
	got, err := whoAreYou.Call(ctx, t, struct{}{})
	return expect(got, want, err)
}

func answerAs(name string) dispatch.Route {
	return whoAreYou.Handle(func(context.Context, struct{}) (string, error) { return name, nil })
}

// connections are clients of one server.
func connections(n int) (crowd, error) {
	service, err := dispatch.Pool(system(), dispatch.Spec{}, echoNumber.Handle(same))
	if err != nil {
		return crowd{}, err
	}
	_, address, err := connect(service)
	clients := make([]*conn.Client, n)
	return crowd{
		add: func(ctx context.Context, i int) (err error) {
			if clients[i], err = conn.Dial(system(), address, conn.ClientConfig{}); err != nil {
				return err
			}
			return ping(ctx, clients[i], i)
		},
		use:    func(ctx context.Context, i int) error { return ping(ctx, clients[i], i) },
		remove: func(ctx context.Context, i int) error { return clients[i].Shutdown(ctx) },
	}, err
}

// services share one server and one client, which start with the last of them.
func services(n int) (crowd, error) {
	all := make([]*dispatch.Service, n)
	var client *conn.Client
	use := func(ctx context.Context, i int) error {
		return identify(ctx, dispatch.Named(client, strconv.Itoa(i)), strconv.Itoa(i))
	}
	return crowd{
		add: func(ctx context.Context, i int) (err error) {
			all[i], err = dispatch.Pool(system(), dispatch.Spec{Name: strconv.Itoa(i)}, answerAs(strconv.Itoa(i)))
			if err != nil || i < n-1 {
				return err
			}
			client, _, err = connect(all...)
			for ; i >= 0 && err == nil; i-- {
				err = use(ctx, i)
			}
			return err
		},
		use:    use,
		remove: func(ctx context.Context, i int) error { return all[i].Shutdown(ctx) },
	}, nil
}

// keys are the live actors of one remote service.
func keys(int) (crowd, error) {
	ended := make(chan string, 1)
	service, err := dispatch.Keyed(system(), dispatch.Spec{}, func(in *dispatch.Instance) (dispatch.Routes, error) {
		in.Defer(func() { ended <- in.Key() })
		return dispatch.Routes{answerAs(in.Key()), leave.Handle(func(context.Context, struct{}) (struct{}, error) {
			in.After(0, func(context.Context) error { return actor.Done })
			return struct{}{}, nil
		})}, nil
	}, whoAreYou, leave)
	if err != nil {
		return crowd{}, err
	}
	client, _, err := connect(service)
	use := func(ctx context.Context, i int) error {
		return identify(ctx, dispatch.Key(client, strconv.Itoa(i)), strconv.Itoa(i))
	}
	return crowd{add: use, use: use, remove: func(ctx context.Context, i int) error {
		if _, err := leave.Call(ctx, dispatch.Key(client, strconv.Itoa(i)), struct{}{}); err != nil {
			return err
		}
		select {
		case key := <-ended:
			return expect(key, strconv.Itoa(i), nil)
		case <-time.After(harness.CallTimeout):
			return fmt.Errorf("the actor of key %d did not end", i)
		}
	}}, err
}

// streams are open duplexes on one connection, each with a handler that waits.
func streams(n int) (crowd, error) {
	service, err := dispatch.Pool(system(), dispatch.Spec{}, echoNumbers.Handle(
		func(ctx context.Context, in *dispatch.Receiver[int], out *dispatch.Sender[int]) error {
			for {
				i, err := in.Recv(ctx)
				if errors.Is(err, io.EOF) {
					return nil
				}
				if err == nil {
					err = out.Send(ctx, i)
				}
				if err != nil {
					return err
				}
			}
		}))
	if err != nil {
		return crowd{}, err
	}
	client, _, err := connect(service)
	outs, ins := make([]*dispatch.Sender[int], n), make([]*dispatch.Receiver[int], n)
	return crowd{
		add: func(ctx context.Context, i int) (err error) {
			outs[i], ins[i], err = echoNumbers.Open(ctx, client)
			return err
		},
		use: func(ctx context.Context, i int) error {
			if err := outs[i].Send(ctx, i); err != nil {
				return err
			}
			got, err := ins[i].Recv(ctx)
			return expect(got, i, err)
		},
		remove: func(ctx context.Context, i int) error {
			outs[i].Close(nil)
			_, err := ins[i].Recv(ctx)
			return expect(err, io.EOF, nil)
		},
	}, err
}

// names each have one provider in a remote registry. To use one is to ask for its address.
func names(n int) (crowd, error) {
	reg, _, err := startRegistry()
	bindings := make([]*registry.Binding, n)
	address := func(i int) string { return fmt.Sprint("127.0.0.1:", 20000+i) } // nobody dials these
	return crowd{
		add: func(ctx context.Context, i int) (err error) {
			bindings[i], err = registry.Bind(ctx, system(), reg, strconv.Itoa(i), address(i))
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
			return expect(got[0], address(i), nil)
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
	service, err := dispatch.Pool(system(), dispatch.Spec{}, echoNumber.Handle(same))
	if err != nil {
		return crowd{}, err
	}
	proxy, err := registry.Lookup(system(), url+"/"+registeredName, registry.Config{})
	servers, bindings := make([]*conn.Server, n), make([]*registry.Binding, n)
	return crowd{
		add: func(ctx context.Context, i int) (err error) {
			if servers[i], err = conn.Listen(system(), harness.Loopback, conn.ServerConfig{}, service); err != nil {
				return err
			}
			if bindings[i], err = registry.Bind(ctx, system(), reg, registeredName, servers[i].Addr().String()); err != nil {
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

// children are the actors of one supervisor.
func children(n int) (crowd, error) {
	parent, err := actor.Supervise(system(), actor.Spec{})
	refs := make([]actor.Ref[actor.Reply[int]], n)
	return crowd{
		add: func(_ context.Context, i int) (err error) {
			refs[i], err = actor.Spawn(parent, actor.Spec{}, func(*actor.Context[actor.Reply[int]]) (actor.Receive[actor.Reply[int]], error) {
				return func(_ context.Context, r actor.Reply[int]) error { r.Send(i); return nil }, nil
			})
			return err
		},
		use: func(ctx context.Context, i int) error {
			got, err := actor.Ask(ctx, refs[i], func(r actor.Reply[int]) actor.Reply[int] { return r })
			return expect(got, i, err)
		},
		remove: func(ctx context.Context, i int) error { return refs[i].Stop(ctx) },
	}, err
}

// timers wait in one actor. To use one is to replace it, once a further timer has fired.
func timers(n int) (crowd, error) {
	type task func(*actor.Scope)
	owner, err := actor.Spawn(system(), actor.Spec{}, func(c *actor.Context[task]) (actor.Receive[task], error) {
		return func(_ context.Context, t task) error { t(c.Scope); return nil }, nil
	})
	onTurn := func(do func(s *actor.Scope, i int, done func())) step {
		return func(ctx context.Context, i int) error {
			got, err := actor.Ask(ctx, owner, func(r actor.Reply[int]) task {
				return func(s *actor.Scope) { do(s, i, func() { r.Send(i) }) }
			})
			return expect(got, i, err)
		}
	}
	cancels := make([]func(), n)
	set := func(s *actor.Scope, i int, done func()) {
		cancels[i] = s.After(time.Hour, func(context.Context) error { return errors.New("a timer fired early") })
		done()
	}
	return crowd{
		add: onTurn(set),
		use: onTurn(func(s *actor.Scope, i int, done func()) {
			s.After(0, func(context.Context) error { cancels[i](); set(s, i, done); return nil })
		}),
		remove: onTurn(func(_ *actor.Scope, i int, done func()) { cancels[i](); done() }),
	}, err
}
