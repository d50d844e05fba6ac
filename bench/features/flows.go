package features

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/stagecoach/stagecoach/bench/echo"
	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/dispatch"
)

var (
	flow = dispatch.Protocol{Name: "Flow", Version: 1}
	put  = dispatch.NewMethod[[]byte, struct{}](flow, "put")
	// tally returns how many puts have come in the right order since the last tally.
	tally = dispatch.NewMethod[struct{}, int](flow, "tally")
	feed  = dispatch.NewStream[int, []byte](flow, "feed")
)

// series returns items that both processes can make, each unlike its neighbours.
func series(size int) func(i int) []byte {
	const period = 7
	all := echo.Payload(1, size+period)
	return func(i int) []byte { return all[i%period:][:size] }
}

func sink(size int) (*dispatch.Service, error) {
	return dispatch.Spawn(system(), dispatch.Spec{}, func(*dispatch.Instance) (dispatch.Routes, error) {
		item, n := series(size), 0
		return dispatch.Routes{
			put.Handle(func(_ context.Context, got []byte) (struct{}, error) {
				if !bytes.Equal(got, item(n)) {
					return struct{}{}, errWrong
				}
				n++
				return struct{}{}, nil
			}),
			tally.Handle(func(context.Context, struct{}) (count int, _ error) { count, n = n, 0; return count, nil }),
		}, nil
	})
}

func source(size int) (*dispatch.Service, error) {
	item := series(size)
	return dispatch.Pool(system(), dispatch.Spec{}, feed.Handle(
		func(ctx context.Context, n int, out *dispatch.Sender[[]byte]) (err error) {
			for i := 0; i < n && err == nil; i++ {
				err = out.Send(ctx, item(i))
			}
			return err
		}))
}

func sendAll(ctx context.Context, t dispatch.Target, item func(int) []byte, n int) error {
	for i := range n {
		if err := put.Send(ctx, t, item(i)); err != nil {
			return err
		}
	}
	got, err := tally.Call(ctx, t, struct{}{})
	return expect(got, n, err)
}

func readAll(ctx context.Context, t dispatch.Target, item func(int) []byte, n int) error {
	in, err := feed.Open(ctx, t, n)
	for i := 0; err == nil; i++ {
		var got []byte
		if got, err = in.Recv(ctx); errors.Is(err, io.EOF) {
			return expect(i, n, nil)
		} else if err == nil && !bytes.Equal(got, item(i)) {
			return errWrong
		}
	}
	return err
}

func flowEntries(l load) []harness.Entry {
	row := func(name string, w way, move func(context.Context, dispatch.Target, func(int) []byte, int) error) harness.Entry {
		return l.entry(name, w, func(r *harness.Round, size int) error {
			item := series(size)
			return w.use(r, size, func(t dispatch.Target) error {
				return r.Batches(min(20_000, 60_000_000/l.size), func(n int) error {
					return harness.Call(func(ctx context.Context) error { return move(ctx, t, item, n) }).Once()
				})
			})
		})
	}
	return []harness.Entry{
		row("local send", way{start: sink, local: true}, sendAll),
		row("TCP send", way{start: sink}, sendAll),
		row("local stream", way{start: source, local: true}, readAll),
		row("TCP stream", way{start: source}, readAll),
	}
}
