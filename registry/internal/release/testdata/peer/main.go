// Peer is a program written for the first release. The test builds it with that
// release and with today's code, and has the two talk.
//
//	peer serve               serves the service and a registry, and prints its address
//	peer bind REGISTRY       also binds the service there
//	peer stand REGISTRY      also stands for election there
//	peer check TARGET        uses every kind of method at an address or a registry's URL
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"reflect"
	"strings"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
	"github.com/stagecoach/stagecoach/registry/zookeeper"
)

type Order struct {
	ID     [16]byte
	Placed time.Time
	Note   *string
	Lines  []Line
	Labels map[string]float64
}

type Line struct {
	SKU   string `json:"sku"`
	Count int    `json:"count,omitempty"`
}

type Shortage struct{ Missing int }

func (s Shortage) Error() string   { return fmt.Sprint(s.Missing, " are missing") }
func (Shortage) ErrorKind() string { return "shop.Shortage" }

var (
	shop   = dispatch.Protocol{Name: "Shop", Version: 1}
	echo   = dispatch.NewMethod[[]byte, []byte](shop, "echo", dispatch.Idempotent)
	order  = dispatch.NewMethod[Order, Order](shop, "order", dispatch.AtMostOnce)
	refuse = dispatch.NewMethod[int, int](shop, "refuse")
	fail   = dispatch.NewMethod[uint8, int](shop, "fail", dispatch.Idempotent)
	count  = dispatch.NewStream[int, []byte](shop, "count")
	mirror = dispatch.NewDuplex[[]byte, []byte](shop, "mirror")
	next   = dispatch.NewMethod[int, int](dispatch.Protocol{Name: "Sequence", Version: 1}, "next")
)

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	sys := actor.NewSystem(actor.Config{Observe: func(e actor.Event) {
		expect(e.Kind != actor.DeadLetter, "a dead letter: %v", e.Err)
	}})
	if os.Args[1] == "check" {
		check(ctx, reach(sys, os.Args[2]))
	} else {
		serve(ctx, sys)
		must(io.Copy(io.Discard, os.Stdin))
	}
	must(0, sys.Shutdown(context.Background()))
}

func serve(ctx context.Context, sys *actor.System) {
	pool := must(dispatch.Pool(sys, dispatch.Spec{},
		echo.Handle(func(_ context.Context, b []byte) ([]byte, error) { return b, nil }),
		order.Handle(func(_ context.Context, o Order) (Order, error) { return o, nil }),
		refuse.Handle(func(_ context.Context, n int) (int, error) { return 0, Shortage{n} }),
		fail.Handle(func(_ context.Context, code uint8) (int, error) {
			return 0, fmt.Errorf("%w: %w", dispatch.Code(code), Shortage{7})
		}),
		count.Handle(func(ctx context.Context, n int, out *dispatch.Sender[[]byte]) (err error) {
			for i := 0; i < n && err == nil; i++ {
				err = out.Send(ctx, item(i))
			}
			return err
		}),
		mirror.Handle(func(ctx context.Context, in *dispatch.Receiver[[]byte], out *dispatch.Sender[[]byte]) error {
			for {
				b, err := in.Recv(ctx)
				if errors.Is(err, io.EOF) {
					return nil
				}
				if err := errors.Join(err, out.Send(ctx, b)); err != nil {
					return err
				}
			}
		})))
	sequences := must(dispatch.Keyed(sys, dispatch.Spec{}, func(*dispatch.Instance) (dispatch.Routes, error) {
		inOrder := 0
		return dispatch.Routes{next.Handle(func(_ context.Context, n int) (int, error) {
			if n == inOrder {
				inOrder++
			}
			return inOrder, nil
		})}, nil
	}, next))
	var election *zookeeper.Election
	if os.Args[1] == "stand" {
		election = must(zookeeper.Elect(sys, os.Args[2]+"/Shop", zookeeper.Config{}))
	}
	names := must(registry.Host(sys, registry.HostConfig{}))
	address := must(conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{}, pool, sequences, names)).Addr().String()
	switch os.Args[1] {
	case "bind":
		must(registry.Bind(ctx, sys, must(registry.Open(sys, os.Args[2], conn.ClientConfig{}, zookeeper.Config{})), "Shop", address))
	case "stand":
		must(0, election.Stand(ctx, address, func(context.Context, int64) error { return nil }))
	}
	fmt.Println(address)
}

func reach(sys *actor.System, target string) dispatch.Target {
	if strings.Contains(target, "://") {
		return must(registry.Lookup(sys, target+"/Shop", registry.Config{}, zookeeper.Config{}))
	}
	return must(conn.Dial(sys, target, conn.ClientConfig{}))
}

// item is mostly small, and now and then larger than a stream's first window.
func item(i int) []byte { return bytes.Repeat([]byte{byte(i)}, []int{10, 200_000}[i%1000/999]) }

func check(ctx context.Context, to dispatch.Target) {
	for _, size := range []int{0, 64, 40 << 10, 3 << 20} {
		sent := bytes.Repeat([]byte("abc"), size)[:size]
		expect(bytes.Equal(must(echo.Call(ctx, to, sent)), sent), "an echo of %d bytes changed", size)
	}
	sent := Order{[16]byte{1, 2}, time.Date(2024, 5, 6, 7, 8, 9, 10, time.UTC), new("é"), []Line{{"a", -1}, {"b", 0}}, map[string]float64{"x": 0.1}}
	got := must(order.Call(ctx, to, sent))
	expect(reflect.DeepEqual(got, sent), "%+v came back as %+v", sent, got)

	_, err := refuse.Call(ctx, to, 3)
	shortage, _ := errors.AsType[Shortage](err)
	expect(shortage.Missing == 3 && dispatch.OutcomeOf(err) == dispatch.Failed, "a declared error came back as %v", err)
	const notFound = 14 // which the first release has no name for
	_, err = fail.Call(ctx, to, notFound)
	expect(errors.Is(err, dispatch.Code(notFound)) && errors.Is(err, Shortage{}) && dispatch.OutcomeOf(err) == dispatch.Failed &&
		strings.HasSuffix(err.Error(), ": 7 are missing"), "a newer code came back as %v", err)
	_, err = dispatch.NewMethod[int, int](shop, "absent").Call(ctx, to, 0)
	expect(errors.Is(err, dispatch.UnknownMethod) && dispatch.OutcomeOf(err) == dispatch.NotRun, "an unknown method gave %v", err)

	const many = 20_000 // more than any window holds
	key := dispatch.Key(to, fmt.Sprint(os.Getpid()))
	for i := range many {
		must(0, next.Send(ctx, key, i))
	}
	expect(must(next.Call(ctx, key, -1)) == many, "sends were lost or reordered")

	read := func(in *dispatch.Receiver[[]byte]) {
		for i := range many {
			expect(bytes.Equal(must(in.Recv(ctx)), item(i)), "item %d changed", i)
		}
		_, err := in.Recv(ctx)
		expect(errors.Is(err, io.EOF), "a stream ended with %v", err)
	}
	read(must(count.Open(ctx, to, many)))
	out, in, err := mirror.Open(ctx, to)
	must(0, err)
	go func() {
		for i := range many {
			must(0, out.Send(ctx, item(i)))
		}
		out.Close(nil)
	}()
	read(in)
}

func expect(ok bool, format string, args ...any) {
	if !ok {
		log.Fatalf(format, args...)
	}
}

func must[T any](v T, err error) T {
	expect(err == nil, "%v", err)
	return v
}
