package main

import (
	"context"
	"errors"
	"io"
	"math/big"
	"net/netip"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/apipb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/codec/protobuf"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

type (
	point struct{ X, Y int8 }
	pair  struct {
		_    struct{} `cbor:",toarray"`
		A, B string
	}
	Common struct {
		ID uint64 `json:"id"`
	}
	everything struct {
		Common
		Low     int64
		Huge    *big.Int
		Ratio   float32
		Edge    []float64
		Blob    []byte
		Sum     [2]byte
		When    time.Time
		Wait    time.Duration
		ByID    map[int64]string
		ByPoint map[point]bool
		Host    netip.Addr
		Link    *url.URL
		Pair    pair
		Seven   bool   `cbor:"7,keyasint"`
		Hidden  string `cbor:"-"`
		Next    *everything
	}
	document struct {
		ID    int64          `json:"id"`
		Count int64          `json:"count,string"`
		Sum   [2]byte        `json:"sum"`
		Tags  map[int]string `json:"tags"`
	}
	// order is served under both CBOR and JSON.
	order struct {
		ID    int32
		Huge  *big.Int
		Note  string
		Ratio float64
		When  time.Time
		Wait  time.Duration
		Host  netip.Addr
		At    point
		Sizes map[uint8]int
	}
)

// undescribed is a codec that fails to describe its messages.
type undescribed struct{ codec.Codec }

func (undescribed) Name() string                         { return "odd" }
func (undescribed) Schema(reflect.Type) (string, []byte) { panic("no descriptor") }

const hostile = "\x1b[2J\u009b31m\u202e\r\nforged"

func protocol(name string) dispatch.Protocol { return dispatch.Protocol{Name: name, Version: 1} }

func echo[T any](p dispatch.Protocol, name string, seen chan<- any) dispatch.Route {
	return dispatch.NewMethod[T, T](p, name).Handle(func(_ context.Context, v T) (T, error) {
		select {
		case seen <- v:
		default:
		}
		return v, nil
	})
}

func answer(p dispatch.Protocol, name string, f func(context.Context) (string, error)) dispatch.Route {
	return dispatch.NewMethod[struct{}, string](p, name).Handle(func(ctx context.Context, _ struct{}) (string, error) { return f(ctx) })
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type fixture struct {
	sys  *actor.System
	addr string
	seen chan any // holds the first request that an echo got
}

func serve(t *testing.T) fixture {
	f, p := fixture{sys: actortest.NewSystem(t), seen: make(chan any, 1)}, protocol("Test")
	main := must(dispatch.Pool(f.sys, dispatch.Spec{},
		dispatch.NewMethod[string, string](protocol("HelloService"), "sayHello", dispatch.Idempotent).Handle(
			func(_ context.Context, name string) (string, error) { return "Hello " + name, nil }),
		echo[everything](p, "everything", f.seen), echo[[]byte](p, "bytes", f.seen), echo[int64](p, "int", f.seen),
		echo[document](dispatch.Protocol{Name: "JSON", Codec: codec.JSON}, "echo", f.seen),
		echo[*apipb.Method](dispatch.Protocol{Name: "Proto", Codec: protobuf.Codec}, "echo", f.seen),
		echo[*anypb.Any](dispatch.Protocol{Name: "Proto", Codec: protobuf.Codec}, "any", f.seen),
		echo[*timestamppb.Timestamp](dispatch.Protocol{Name: "Proto", Codec: protobuf.Codec}, "time", f.seen),
		echo[order](p, "order", f.seen), echo[order](dispatch.Protocol{Name: "JSON", Codec: codec.JSON}, "order", f.seen),
		echo[int](dispatch.Protocol{Name: "Odd", Codec: undescribed{codec.JSON}}, "echo", f.seen),
		answer(p, "hostile", func(context.Context) (string, error) { return hostile, nil }),
		answer(p, "fail", func(context.Context) (string, error) { return "", errors.New(hostile) }),
		answer(p, "header", func(ctx context.Context) (string, error) { return dispatch.InfoOf(ctx).Headers["a"], nil }),
		answer(p, "busy", func(context.Context) (string, error) { return "", dispatch.Overloaded }),
		answer(p, hostile, func(context.Context) (string, error) { return "", nil }),
		dispatch.NewMethod[struct{}, string](p, "never").HandleLater(func(context.Context, struct{}, actor.Reply[string]) {}),
		dispatch.NewStream[struct{}, int](p, "unopened").HandleLater(func(ctx context.Context, _ struct{}, _ *dispatch.Sender[int]) error {
			<-ctx.Done()
			return ctx.Err()
		}),
		dispatch.NewStream[int, point](p, "count").Handle(func(ctx context.Context, n int, out *dispatch.Sender[point]) error {
			for i := range n {
				if err := out.Send(ctx, point{X: int8(i)}); err != nil {
					return err
				}
			}
			return nil
		}),
		dispatch.NewDuplex[string, string](p, "shout").Handle(func(ctx context.Context, in *dispatch.Receiver[string], out *dispatch.Sender[string]) error {
			for {
				word, err := in.Recv(ctx)
				if err == nil {
					err = out.Send(ctx, strings.ToUpper(word))
				}
				if errors.Is(err, io.EOF) {
					return nil
				} else if err != nil {
					return err
				}
			}
		})))

	constant := func(text string, version int) dispatch.Route {
		return answer(dispatch.Protocol{Name: "Twin", Version: version}, "who", func(context.Context) (string, error) { return text, nil })
	}
	who := dispatch.NewMethod[struct{}, string](protocol("Keyed"), "who")
	keyed := must(dispatch.Keyed(f.sys, dispatch.Spec{}, func(in *dispatch.Instance) (dispatch.Routes, error) {
		return dispatch.Routes{who.Handle(func(context.Context, struct{}) (string, error) { return in.Key(), nil })}, nil
	}, who))
	server, err := conn.Listen(f.sys, "127.0.0.1:0", conn.ServerConfig{}, main, keyed,
		must(dispatch.Pool(f.sys, dispatch.Spec{Name: "left"}, constant("left 1", 1), constant("left 2", 2))),
		must(dispatch.Pool(f.sys, dispatch.Spec{Name: "right"}, constant("right 1", 1))))
	require.NoError(t, err)
	f.addr = server.Addr().String()
	return f
}

type result struct {
	code        int
	out, errors string
}

func cli(t *testing.T, stdin string, args ...string) result {
	var out, errs strings.Builder
	code := run(t.Context(), args, strings.NewReader(stdin), &out, &errs)
	return result{code, strings.TrimSuffix(out.String(), "\n"), errs.String()}
}

func (f fixture) call(t *testing.T, args ...string) result {
	return cli(t, "", append([]string{"call", "-json", f.addr}, args...)...)
}
