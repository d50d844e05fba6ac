package features

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/bench/echo"
	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/bench/web"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/hadoop/writable"
	"github.com/stagecoach/stagecoach/dispatch"
)

var (
	crowdProtocol = dispatch.Protocol{Name: "Crowd", Version: 1}
	whoAreYou     = dispatch.NewMethod[struct{}, string](crowdProtocol, "who")
	leave         = dispatch.NewMethod[struct{}, struct{}](crowdProtocol, "leave")
	echoNumber    = dispatch.NewMethod[int, int](crowdProtocol, "echo")
	echoNumbers   = dispatch.NewDuplex[int, int](crowdProtocol, "echoes")
	echoInt32     = echoOf[int32](writable.Codec)
)

func ping(ctx context.Context, t dispatch.Target, i int) error {
	got, err := echoNumber.Call(ctx, t, i)
	return harness.Expect(got, i, err)
}

func identify(ctx context.Context, t dispatch.Target, want string) error {
	got, err := whoAreYou.Call(ctx, t, struct{}{})
	return harness.Expect(got, want, err)
}

func answerAs(name string) dispatch.Route {
	return whoAreYou.Handle(func(context.Context, struct{}) (string, error) { return name, nil })
}

func pingJava(ctx context.Context, t dispatch.Target, i int) error {
	got, err := echoInt32.Call(ctx, t, int32(i))
	return harness.Expect(got, int32(i), err)
}

func pingWeb(ctx context.Context, c webClient[int, int], i int) error {
	got, err := post(ctx, c, i)
	return harness.Expect(got, i, err)
}

func shutDown(ctx context.Context, t dispatch.Target) error { return t.(*conn.Client).Shutdown(ctx) }

func closeWeb(_ context.Context, c webClient[int, int]) error {
	c.transport.CloseIdleConnections()
	return nil
}

// connections are clients of one server.
func connections[C any](start starter, w way[C], use func(context.Context, C, int) error, end func(context.Context, C) error) func(int) (crowd, error) {
	return func(n int) (crowd, error) {
		server, err := w.startAndOffer(start, small.size)
		clients := make([]C, n)
		return crowd{
			add: func(ctx context.Context, i int) (err error) {
				if clients[i], err = w.dial(server); err != nil {
					return err
				}
				return use(ctx, clients[i], i)
			},
			use:    func(ctx context.Context, i int) error { return use(ctx, clients[i], i) },
			remove: func(ctx context.Context, i int) error { return end(ctx, clients[i]) },
		}, err
	}
}

func namedPool(i int) (*dispatch.Service, error) {
	return dispatch.Pool(harness.System(), dispatch.Spec{Name: strconv.Itoa(i)}, answerAs(strconv.Itoa(i)))
}

// serveHere returns a server that has no services yet, and a step that calls the namedPool i on it.
func serveHere() (*conn.Server, step, error) {
	server, err := conn.Listen(harness.System(), harness.Loopback, conn.ServerConfig{})
	if err != nil {
		return nil, nil, err
	}
	client, err := harness.Dial(harness.Endpoint{Addr: server.Addr().String()})
	return server, func(ctx context.Context, i int) error {
		return identify(ctx, dispatch.Named(client, strconv.Itoa(i)), strconv.Itoa(i))
	}, err
}

// services share one server, which gets them all at once.
func services(n int) (crowd, error) {
	all := make([]*dispatch.Service, n)
	server, use, err := serveHere()
	return crowd{
		add: func(ctx context.Context, i int) (err error) {
			all[i], err = namedPool(i)
			if err != nil || i < n-1 {
				return err
			}
			for err = server.Add(all...); i >= 0 && err == nil; i-- {
				err = use(ctx, i)
			}
			return err
		},
		use:    use,
		remove: func(ctx context.Context, i int) error { return all[i].Shutdown(ctx) },
	}, err
}

// addedServices join and leave a running server one by one.
func addedServices(n int) (crowd, error) {
	all := make([]*dispatch.Service, n)
	server, use, err := serveHere()
	return crowd{
		add: func(ctx context.Context, i int) (err error) {
			if all[i], err = namedPool(i); err != nil {
				return err
			}
			return errors.Join(server.Add(all[i]), use(ctx, i))
		},
		use: use,
		remove: func(ctx context.Context, i int) error {
			return errors.Join(server.Remove(all[i]), all[i].Shutdown(ctx))
		},
	}, err
}

// keys are the live actors of one remote service.
func keys(int) (crowd, error) {
	ended := make(chan string, 1)
	client, err := overTCP.reachHere(func(int) (*dispatch.Service, error) {
		return dispatch.Keyed(harness.System(), dispatch.Spec{}, func(in *dispatch.Instance) (dispatch.Routes, error) {
			in.Defer(func() { ended <- in.Key() })
			return dispatch.Routes{answerAs(in.Key()), leave.Handle(func(context.Context, struct{}) (struct{}, error) {
				in.After(0, func(context.Context) error { return actor.Done })
				return struct{}{}, nil
			})}, nil
		}, whoAreYou, leave)
	})
	use := func(ctx context.Context, i int) error {
		return identify(ctx, keyOf(client, i), strconv.Itoa(i))
	}
	return crowd{add: use, use: use, remove: func(ctx context.Context, i int) error {
		if _, err := leave.Call(ctx, keyOf(client, i), struct{}{}); err != nil {
			return err
		}
		select {
		case key := <-ended:
			return harness.Expect(key, strconv.Itoa(i), nil)
		case <-time.After(harness.CallTimeout):
			return fmt.Errorf("the actor of key %d did not end", i)
		}
	}}, err
}

func echoEach[T any](ctx context.Context, in *dispatch.Receiver[T], out *dispatch.Sender[T]) error {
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
}

// streams are open duplexes on one connection, each with a handler that waits.
func streams(n int) (crowd, error) {
	client, err := overTCP.reachHere(pool(echoNumbers.Handle(echoEach)))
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
			return harness.Expect(got, i, err)
		},
		remove: func(ctx context.Context, i int) error {
			outs[i].Close(nil)
			_, err := ins[i].Recv(ctx)
			return harness.Expect(err, io.EOF, nil)
		},
	}, err
}

// grpcStreams are the same from grpc-go's client, since net/http's takes 512 kB for each.
// A stream is known to be open once it has been used.
func grpcStreams(n int) (crowd, error) {
	echoes := dispatch.NewDuplex[*number, *number](protoFlow, "echoes")
	server, err := web.OfferPool(dispatch.Spec{}, echoes.Handle(echoEach))
	if err != nil {
		return crowd{}, err
	}
	client, err := echo.NewPlainGRPCClient(server.Addr)
	all := make([]grpc.ClientStream, n)
	use := func(_ context.Context, i int) error {
		var got number
		err := errors.Join(all[i].SendMsg(wrapperspb.Int64(int64(i))), all[i].RecvMsg(&got))
		return harness.Expect(got.Value, int64(i), err)
	}
	return crowd{
		add: func(ctx context.Context, i int) (err error) {
			if all[i], err = client.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, pathOf(echoes)); err != nil {
				return err
			}
			return use(ctx, i)
		},
		use: use,
		remove: func(_ context.Context, i int) error {
			err := all[i].CloseSend()
			return harness.Expect(all[i].RecvMsg(new(number)), io.EOF, err)
		},
	}, err
}
