package actors

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/stagecoach/stagecoach/bench/echo"
	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

// openStream asks for n items. After the last, receive returns io.EOF.
type openStream func(ctx context.Context, n int) (receive func() ([]byte, error), err error)

// feed is a cycle of items that both processes can make, and that nobody changes.
type feed [7][]byte

func newFeed(size int) *feed {
	var f feed
	for i := range f {
		f[i] = echo.Payload(uint64(i), size)
	}
	return &f
}

func (f *feed) item(i int) *[]byte { return &f[i%len(f)] }

func streamEntries(size, perStream int) []harness.Entry {
	entry := func(peer string, serve func(*feed) (harness.Endpoint, error), dial func(harness.Endpoint) (openStream, error)) harness.Entry {
		start := func() (harness.Endpoint, error) { return serve(newFeed(size)) }
		return harness.Served(peer, start, func(r *harness.Round, server *harness.Server) error {
			open, err := dial(server.Endpoint)
			if err != nil {
				return err
			}
			items := newFeed(size)
			return r.Batches(perStream, func(n int) error { return items.read(open, n) })
		})
	}
	return []harness.Entry{entry(harness.Subject, serveFeed, dialFeed), entry(echo.GRPC, serveGRPCFeed, dialGRPCFeed)}
}

func (f *feed) read(open openStream, n int) error {
	ctx, cancel := context.WithTimeout(context.Background(), harness.CallTimeout)
	defer cancel()
	receive, err := open(ctx, n)
	if err != nil {
		return err
	}
	for i := 0; ; i++ {
		item, err := receive()
		switch {
		case errors.Is(err, io.EOF):
			return harness.Expect(i, n, nil)
		case err != nil:
			return err
		case !bytes.Equal(item, *f.item(i)):
			return fmt.Errorf("item %d differs from the one sent", i)
		}
	}
}

var feedStream = dispatch.NewStream[int, []byte](dispatch.Protocol{Name: "Feed", Version: 1}, "feed")

func serveFeed(items *feed) (harness.Endpoint, error) {
	return harness.OfferPool(conn.ServerConfig{}, feedStream.Handle(
		func(ctx context.Context, n int, out *dispatch.Sender[[]byte]) (err error) {
			for i := 0; i < n && err == nil; i++ {
				err = out.Send(ctx, *items.item(i))
			}
			return err
		}))
}

func dialFeed(e harness.Endpoint) (openStream, error) {
	client, err := harness.Dial(e)
	return func(ctx context.Context, n int) (func() ([]byte, error), error) {
		in, err := feedStream.Open(ctx, client, n)
		return func() ([]byte, error) {
			in.Release() // as grpc-go's side reuses its buffer
			return in.Recv(ctx)
		}, err
	}, err
}
