package actors

import (
	"context"
	"slices"

	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

func init() {
	streamLibraries = slices.Insert(streamLibraries, 0,
		streamLibrary{name: harness.Subject, serve: serveStagecoachFeed, dial: dialStagecoachFeed})
}

var feedStream = dispatch.NewStream[int, []byte](dispatch.Protocol{Name: "Feed", Version: 1}, "feed")

func serveStagecoachFeed(items *feed) (string, error) {
	service, err := dispatch.Pool(system(), dispatch.Spec{}, feedStream.Handle(
		func(ctx context.Context, n int, out *dispatch.Sender[[]byte]) error {
			for i := range n {
				if err := out.Send(ctx, *items.item(i)); err != nil {
					return err
				}
			}
			return nil
		}))
	if err != nil {
		return "", err
	}
	server, err := conn.Listen(system(), harness.Loopback, conn.ServerConfig{}, service)
	if err != nil {
		return "", err
	}
	return server.Addr().String(), nil
}

func dialStagecoachFeed(e harness.Endpoint) (openStream, error) {
	client, err := conn.Dial(system(), e.Addr, conn.ClientConfig{})
	return func(ctx context.Context, n int) (func() ([]byte, error), error) {
		in, err := feedStream.Open(ctx, client, n)
		return func() ([]byte, error) {
			in.Release() // as grpc-go's side reuses its buffer
			return in.Recv(ctx)
		}, err
	}, err
}
