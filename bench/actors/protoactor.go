package actors

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync"

	proto "github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/remote"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stagecoach/stagecoach/bench/harness"
)

const protoActor = "protoactor"

var protoLibrary = library{name: protoActor, spawn: spawnProto, ring: protoRing}

// protoSystem has the default settings, but logs only warnings.
var protoSystem = sync.OnceValue(func() *proto.ActorSystem {
	return proto.NewActorSystem(proto.WithLoggerFactory(func(*proto.ActorSystem) *slog.Logger {
		return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	}))
})

// Messages are shared pointers, so that none is allocated or boxed for a send.
var (
	protoSend  = wrapperspb.Bool(false)
	protoAsk   = wrapperspb.Bool(true)
	protoProps = proto.PropsFromProducer(func() proto.Actor { return new(protoCount) })
)

type protoCount struct{ count int64 }

func (a *protoCount) Receive(c proto.Context) {
	if asked, ok := c.Message().(*wrapperspb.BoolValue); ok {
		a.count++
		if asked.Value {
			c.Respond(wrapperspb.Int64(a.count))
		}
	}
}

type protoCounter struct {
	root *proto.RootContext
	pid  *proto.PID
}

func spawnProto(context.Context) (localCounter, error) {
	root := protoSystem().Root
	return &protoCounter{root, root.Spawn(protoProps)}, nil
}

func (c *protoCounter) send(context.Context) error {
	c.root.Send(c.pid, protoSend)
	return nil
}

// ask has a time-out, since that is Proto.Actor's only way out of a wait.
func (c *protoCounter) ask(context.Context) (int, error) {
	reply, err := c.root.RequestFuture(c.pid, protoAsk, harness.CallTimeout).Result()
	if err != nil {
		return 0, err
	}
	count, ok := reply.(*wrapperspb.Int64Value)
	if !ok {
		return 0, fmt.Errorf("the reply is a %T, want a count", reply)
	}
	return int(count.Value), nil
}

func (c *protoCounter) stop(context.Context) error { return c.root.StopFuture(c.pid).Wait() }

func protoRing(_ context.Context, size int, hops chan<- int) (func(token) error, error) {
	root := protoSystem().Root
	ring := make([]*proto.PID, size)
	for i := range ring {
		next := &ring[(i+1)%size]
		ring[i] = root.Spawn(proto.PropsFromFunc(func(c proto.Context) {
			t, ok := c.Message().(*token)
			switch {
			case !ok:
			case t.left == 0:
				hops <- t.hops
			default:
				*t = token{t.left - 1, t.hops + 1}
				c.Send(*next, t)
			}
		}))
	}
	return func(t token) error { root.Send(ring[0], &t); return nil }, nil
}

// startProtoRemote is for both sides: replies come back on a connection of their own.
func startProtoRemote() *proto.ActorSystem {
	remote.NewRemote(protoSystem(), remote.Configure("127.0.0.1", 0)).Start()
	return protoSystem()
}

func serveProto() (harness.Endpoint, error) {
	system := startProtoRemote()
	_, err := system.Root.SpawnNamed(protoProps, "counter")
	return harness.Endpoint{Addr: system.Address()}, err
}

func dialProto(e harness.Endpoint) (counter, error) {
	return &protoCounter{startProtoRemote().Root, proto.NewPID(e.Addr, "counter")}, nil
}
