package actors

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/stagecoach/stagecoach/bench/echo"
	"github.com/stagecoach/stagecoach/bench/harness"
)

// streamLibrary serves streams of as many items as the client asks for.
type streamLibrary struct {
	name  string
	serve func(items *feed) (addr string, err error)
	dial  func(harness.Endpoint) (openStream, error)
}

// openStream asks for n items. After the last, receive returns io.EOF.
type openStream func(ctx context.Context, n int) (receive func() ([]byte, error), err error)

var streamLibraries = []streamLibrary{grpcStreams}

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
	var entries []harness.Entry
	for _, l := range streamLibraries {
		entries = append(entries, harness.Entry{
			Peer: l.name,
			Serve: func(string) (harness.Endpoint, error) {
				addr, err := l.serve(newFeed(size))
				return harness.Endpoint{Addr: addr}, err
			},
			Run: func(r *harness.Round) error {
				server, err := r.StartServer("")
				if err != nil {
					return err
				}
				open, err := l.dial(server.Endpoint)
				if err != nil {
					return err
				}
				items := newFeed(size)
				return r.Batches(perStream, func(n int) error { return items.read(open, n) })
			},
		})
	}
	return entries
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
			return expect("the number of items", i, n)
		case err != nil:
			return err
		case !bytes.Equal(item, *f.item(i)):
			return fmt.Errorf("item %d differs from the one sent", i)
		}
	}
}
