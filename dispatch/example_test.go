package dispatch_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

var (
	Hello    = dispatch.Protocol{Name: "HelloService", Version: 1}
	SayHello = dispatch.NewMethod[string, string](Hello, "sayHello", dispatch.Idempotent)
	Counter  = dispatch.Protocol{Name: "Counter", Version: 1}
	Incr     = dispatch.NewMethod[int, int](Counter, "incr")
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func Example() {
	ctx := context.Background()
	sys := actor.NewSystem(actor.Config{})

	// Stateless handlers run side by side.
	hello, err := dispatch.Pool(sys, dispatch.Spec{}, SayHello.Handle(
		func(ctx context.Context, name string) (string, error) { return "Hello " + name, nil }))
	check(err)

	// A service actor owns its state and takes one call at a time, in order.
	counter, err := dispatch.Spawn(sys, dispatch.Spec{}, func(*dispatch.Instance) (dispatch.Routes, error) {
		n := 0
		return dispatch.Routes{
			Incr.Handle(func(ctx context.Context, by int) (int, error) { n += by; return n, nil }),
		}, nil
	})
	check(err)

	srv, err := conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{}, hello, counter)
	check(err)
	peer, err := conn.Dial(sys, srv.Addr().String(), conn.ClientConfig{}) // connects on first use
	check(err)

	fmt.Println(Incr.Call(ctx, counter, 1)) // in process: nothing is encoded
	fmt.Println(Incr.Call(ctx, peer, 1))    // over the wire
	check(Incr.Send(ctx, peer, 1))          // one way
	fmt.Println(Incr.Call(ctx, peer, 0))
	fmt.Println(SayHello.Call(ctx, peer, "Jack"))

	check(srv.Shutdown(ctx))
	check(sys.Shutdown(ctx))
	// Output:
	// 1 <nil>
	// 2 <nil>
	// 3 <nil>
	// Hello Jack <nil>
}

func newCounter(*dispatch.Instance) (dispatch.Routes, error) {
	n := 0
	return dispatch.Routes{Incr.Handle(func(_ context.Context, by int) (int, error) {
		if n+by > 10 {
			return 0, Overflow{Room: 10 - n}
		}
		n += by
		return n, nil
	})}, nil
}

type Overflow struct{ Room int }

func (e Overflow) Error() string   { return fmt.Sprintf("there is room for %d", e.Room) }
func (Overflow) ErrorKind() string { return "counter.Overflow" }

// demo returns a system, and the function that ends it.
func demo() (context.Context, *actor.System, func()) {
	ctx, sys := context.Background(), actor.NewSystem(actor.Config{})
	return ctx, sys, func() { check(sys.Shutdown(ctx)) }
}

func ExampleNewMethod() {
	type Terms struct{ A, B int }
	calculator := dispatch.Protocol{Name: "Calculator", Version: 1}
	add := dispatch.NewMethod[Terms, int](calculator, "add", dispatch.Idempotent)
	fmt.Println(add.Signature(), add.Signature().RequestCodec)
	// Output: Calculator.add cbor
}

func ExamplePool() {
	ctx, sys, end := demo()
	defer end()

	hello, err := dispatch.Pool(sys, dispatch.Spec{Handlers: 20}, SayHello.Handle(
		func(_ context.Context, name string) (string, error) { return "Hello " + name, nil }))
	check(err)
	fmt.Println(SayHello.Call(ctx, hello, "Jack"))
	// Output: Hello Jack <nil>
}

func ExampleSpawn() {
	ctx, sys, end := demo()
	defer end()

	counter, err := dispatch.Spawn(sys, dispatch.Spec{}, func(*dispatch.Instance) (dispatch.Routes, error) {
		n := 0 // needs no lock, and starts afresh after a crash
		return dispatch.Routes{
			Incr.Handle(func(_ context.Context, by int) (int, error) { n += by; return n, nil }),
		}, nil
	})
	check(err)
	fmt.Println(Incr.Call(ctx, counter, 1))
	fmt.Println(Incr.Call(ctx, counter, 2))
	// Output:
	// 1 <nil>
	// 3 <nil>
}

func ExampleMethod_Call() {
	ctx, sys, end := demo()
	defer end()
	counter, err := dispatch.Spawn(sys, dispatch.Spec{}, newCounter)
	check(err)

	ctx, cancel := context.WithTimeout(ctx, 5*time.Second) // the handler's deadline too
	defer cancel()
	fmt.Println(Incr.Call(ctx, counter, 4))
	// Output: 4 <nil>
}

func ExampleMethod_Send() {
	ctx, sys, end := demo()
	defer end()
	counter, err := dispatch.Spawn(sys, dispatch.Spec{}, newCounter)
	check(err)

	check(Incr.Send(ctx, counter, 2)) // returns once it is queued
	check(Incr.Send(ctx, counter, 3))
	fmt.Println(Incr.Call(ctx, counter, 0)) // runs after both
	// Output: 5 <nil>
}

func ExampleOutcomeOf() {
	ctx, sys, end := demo()
	defer end()
	counter, err := dispatch.Spawn(sys, dispatch.Spec{}, newCounter)
	check(err)

	_, err = Incr.Call(ctx, counter, 11) // the handler returns an error
	fmt.Println(dispatch.OutcomeOf(err))

	check(counter.Shutdown(ctx))
	_, err = Incr.Call(ctx, counter, 1)
	fmt.Println(dispatch.OutcomeOf(err))
	// Output:
	// failed
	// not run
}

func ExampleKind() {
	ctx, sys, end := demo()
	defer end()

	const ErrStranger = dispatch.Kind("hello.Stranger")
	hello, err := dispatch.Pool(sys, dispatch.Spec{}, SayHello.Handle(
		func(_ context.Context, name string) (string, error) {
			return "", fmt.Errorf("%w: %w: %s", dispatch.Denied, ErrStranger, name) // a code and a kind
		}))
	check(err)
	_, err = SayHello.Call(ctx, hello, "Jack")
	fmt.Println(errors.Is(err, dispatch.Denied), errors.Is(err, ErrStranger))
	// Output: true true
}

func ExampleDeclared() {
	ctx, sys, end := demo()
	defer end()
	counter, err := dispatch.Spawn(sys, dispatch.Spec{}, newCounter)
	check(err)

	_, err = Incr.Call(ctx, counter, 11)
	if overflow, ok := errors.AsType[Overflow](err); ok {
		fmt.Println(overflow.Room, dispatch.OutcomeOf(err))
	}
	// Output: 10 failed
}

func ExampleKeyed() {
	ctx, sys, end := demo()
	defer end()

	counters, err := dispatch.Keyed(sys, dispatch.Spec{}, newCounter, Incr)
	check(err)
	for _, page := range []string{"home", "about", "home"} {
		n, err := Incr.Call(ctx, dispatch.Key(counters, page), 1)
		check(err)
		fmt.Println(page, n)
	}
	// Output:
	// home 1
	// about 1
	// home 2
}

func ExampleKey() {
	ctx, sys, end := demo()
	defer end()
	rooms, err := dispatch.Keyed(sys, dispatch.Spec{}, func(in *dispatch.Instance) (dispatch.Routes, error) {
		return dispatch.Routes{SayHello.Handle(func(_ context.Context, name string) (string, error) {
			return "Welcome to the " + in.Key() + ", " + name, nil
		})}, nil
	}, SayHello)
	check(err)

	fmt.Println(SayHello.Call(ctx, dispatch.Key(rooms, "lobby"), "Jack"))
	// Output: Welcome to the lobby, Jack <nil>
}

func ExampleNamed() {
	ctx, sys, end := demo()
	defer end()
	east, err := dispatch.Spawn(sys, dispatch.Spec{Name: "east"}, newCounter)
	check(err)
	west, err := dispatch.Spawn(sys, dispatch.Spec{Name: "west"}, newCounter)
	check(err)

	server, err := conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{}, east, west)
	check(err)
	client, err := conn.Dial(sys, server.Addr().String(), conn.ClientConfig{})
	check(err)
	fmt.Println(Incr.Call(ctx, dispatch.Named(client, "east"), 1)) // the service with that Spec.Name
	fmt.Println(Incr.Call(ctx, dispatch.Named(client, "west"), 5))
	// Output:
	// 1 <nil>
	// 5 <nil>
}

func ExampleWithHeader() {
	ctx, sys, end := demo()
	defer end()
	hello, err := dispatch.Pool(sys, dispatch.Spec{}, SayHello.Handle(
		func(ctx context.Context, name string) (string, error) {
			tenant := dispatch.InfoOf(ctx).Headers["tenant"] // in the handler
			return "Hello " + name + " of " + tenant, nil
		}))
	check(err)

	ctx = dispatch.WithHeader(ctx, "tenant", "blue") // at the caller
	fmt.Println(SayHello.Call(ctx, hello, "Jack"))
	// Output: Hello Jack of blue <nil>
}

func ExampleMethod_HandleLater() {
	ctx, sys, end := demo()
	defer end()
	counter, err := dispatch.Spawn(sys, dispatch.Spec{}, newCounter)
	check(err)

	front, err := dispatch.Spawn(sys, dispatch.Spec{}, func(in *dispatch.Instance) (dispatch.Routes, error) {
		return dispatch.Routes{SayHello.HandleLater(func(ctx context.Context, name string, reply actor.Reply[string]) {
			actor.Go(in.Scope,
				func(context.Context) (int, error) { return Incr.Call(ctx, counter, 1) },
				func(_ context.Context, n int, err error) error {
					if err != nil {
						reply.Fail(err)
					} else {
						reply.Send(fmt.Sprintf("Hello %s, visitor %d", name, n))
					}
					return nil
				})
		})}, nil
	})
	check(err)
	fmt.Println(SayHello.Call(ctx, front, "Jack"))
	// Output: Hello Jack, visitor 1 <nil>
}

func ExampleStream() {
	ctx, sys, end := demo()
	defer end()

	countdown := dispatch.NewStream[int, int](Counter, "countdown")
	service, err := dispatch.Pool(sys, dispatch.Spec{}, countdown.Handle(
		func(ctx context.Context, from int, out *dispatch.Sender[int]) error {
			for n := from; n > 0; n-- {
				if err := out.Send(ctx, n); err != nil {
					return err
				}
			}
			return nil
		}))
	check(err)

	in, err := countdown.Open(ctx, service, 3)
	check(err)
	for {
		n, err := in.Recv(ctx)
		if errors.Is(err, io.EOF) {
			break
		}
		check(err)
		fmt.Println(n)
	}
	// Output:
	// 3
	// 2
	// 1
}

func ExampleDuplex() {
	ctx, sys, end := demo()
	defer end()
	total := dispatch.NewDuplex[int, int](Counter, "total")
	service, err := dispatch.Pool(sys, dispatch.Spec{}, total.Handle(
		func(ctx context.Context, in *dispatch.Receiver[int], out *dispatch.Sender[int]) error {
			for sum := 0; ; {
				n, err := in.Recv(ctx)
				if errors.Is(err, io.EOF) {
					return out.Send(ctx, sum)
				} else if err != nil {
					return err
				}
				sum += n
			}
		}))
	check(err)

	out, in, err := total.Open(ctx, service)
	check(err)
	check(out.Send(ctx, 20))
	check(out.Send(ctx, 22))
	out.Close(nil)
	fmt.Println(in.Recv(ctx))
	// Output: 42 <nil>
}

func ExampleMonitor() {
	ctx, sys, end := demo()
	defer end()
	counter, err := dispatch.Spawn(sys, dispatch.Spec{}, newCounter)
	check(err)

	watch, err := dispatch.Monitor(ctx, counter, Counter)
	check(err)
	check(counter.Shutdown(ctx))
	<-watch.Done()
	fmt.Println(watch.Err())
	// Output: <nil>
}

func ExampleIntercept() {
	ctx, sys, end := demo()
	defer end()

	needTenant := func(ctx context.Context, info dispatch.Info, next func(context.Context) error) error {
		if info.Headers["tenant"] == "" {
			return errors.New("name a tenant")
		}
		return next(ctx)
	}
	counter, err := dispatch.Spawn(sys, dispatch.Spec{Interceptors: []dispatch.Interceptor{needTenant}}, newCounter)
	check(err)
	asTenant := dispatch.Intercept(counter, func(ctx context.Context, call *dispatch.Call, next dispatch.Target) error {
		call.SetHeader("tenant", "blue")
		return next.Do(ctx, call)
	})

	fmt.Println(Incr.Call(ctx, counter, 1))
	fmt.Println(Incr.Call(ctx, asTenant, 1))
	// Output:
	// 0 name a tenant (not run)
	// 1 <nil>
}
