package features

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stagecoach/stagecoach/bench/echo"
	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/codec/protobuf"
	"github.com/stagecoach/stagecoach/dispatch"
)

type number = wrapperspb.Int64Value

var (
	flow = dispatch.Protocol{Name: "Flow", Version: 1}
	put  = dispatch.NewMethod[[]byte, struct{}](flow, "put")
	// tally returns how many puts have come in the right order since the last tally.
	tally = dispatch.NewMethod[struct{}, int](flow, "tally")
	feed  = dispatch.NewStream[int, []byte](flow, "feed")

	protoFlow = dispatch.Protocol{Name: "ProtoFlow", Version: 1, Codec: protobuf.Codec}
	feedBlobs = dispatch.NewStream[*number, *blob](protoFlow, "feed")
	// upload answers with the number of its items.
	upload = dispatch.NewDuplex[*blob, *number](protoFlow, "upload")
)

func flowEntries(l load) []harness.Entry {
	batch := min(20_000, 60_000_000/l.size)
	slowBatch := batch / 10 // for a way that takes a commit or a write for each item
	return []harness.Entry{
		moves(l, "local send", batch, sink, inProcess, sendAll),
		moves(l, "TCP send", batch, sink, overTCP, sendAll),
		moves(l, "look-up send", batch, sink, byName, sendAll),
		moves(l, "durable send", min(slowBatch, 200), durable, byShard, onKey(sendAll)),

		moves(l, "local stream", batch, source, inProcess, readAll),
		moves(l, "TCP stream", batch, source, overTCP, readAll),
		moves(l, "durable stream", slowBatch, durable, byShard, onKey(readAll)),
		moves(l, "gRPC stream", slowBatch, source, overWeb[number, blob](grpcProto, feedBlobs), readBlobs),
		moves(l, "gRPC-Web stream", slowBatch, source, overWeb[number, blob](grpcWebProto, feedBlobs), readBlobs),
		moves(l, "JSON stream", slowBatch, source, overWeb[int, []byte](connectJSON, feed), readJSON),

		moves(l, "TCP upload", batch, source, overTCP, uploadAll),
		moves(l, "gRPC upload", slowBatch, source, overWeb[blob, number](grpcProto, upload), uploadBlobs),
	}
}

// A mover passes n items through c, and checks that they all arrived.
type mover[C any] = func(ctx context.Context, c C, item items, n int) error

func moves[C any](l load, name string, batch int, start starter, w way[C], move mover[C]) harness.Entry {
	return row(l, name, start, w, func(r *harness.Round, size int, c C) error {
		item := series(size)
		return r.Batches(batch, func(n int) error {
			return harness.Call(func(ctx context.Context) error { return move(ctx, c, item, n) }).Once()
		})
	})
}

// items is a series that both processes can make, in which each is unlike its neighbours.
type items func(i int) []byte

func series(size int) items {
	const period = 7
	all := echo.Payload(1, size+period)
	return func(i int) []byte { return all[i%period:][:size] }
}

// write sends the first n items.
func (item items) write(n int, send func([]byte) error) (err error) {
	for i := 0; i < n && err == nil; i++ {
		err = send(item(i))
	}
	return err
}

// read checks and counts what receive returns, up to io.EOF.
func (item items) read(receive func() ([]byte, error)) (int, error) {
	for n := 0; ; n++ {
		got, err := receive()
		switch {
		case errors.Is(err, io.EOF):
			return n, nil
		case err != nil:
			return n, err
		case !bytes.Equal(got, item(n)):
			return n, echo.ErrWrongReply
		}
	}
}

func (item items) feed(ctx context.Context, n int, out *dispatch.Sender[[]byte]) error {
	return item.write(n, func(b []byte) error { return out.Send(ctx, b) })
}

// sinkRoutes keep their count in n.
func sinkRoutes(item items, n *int) dispatch.Routes {
	return dispatch.Routes{
		put.Handle(func(_ context.Context, got []byte) (struct{}, error) {
			if !bytes.Equal(got, item(*n)) {
				return struct{}{}, echo.ErrWrongReply
			}
			*n++
			return struct{}{}, nil
		}),
		tally.Handle(func(context.Context, struct{}) (count int, _ error) { count, *n = *n, 0; return count, nil }),
	}
}

func sink(size int) (*dispatch.Service, error) {
	return dispatch.Spawn(harness.System(), dispatch.Spec{}, func(*dispatch.Instance) (dispatch.Routes, error) {
		return sinkRoutes(series(size), new(int)), nil
	})
}

func source(size int) (*dispatch.Service, error) {
	item := series(size)
	return dispatch.Pool(harness.System(), dispatch.Spec{},
		feed.Handle(item.feed),
		feedBlobs.Handle(func(ctx context.Context, n *number, out *dispatch.Sender[*blob]) error {
			return item.write(int(n.Value), func(b []byte) error { return out.Send(ctx, wrapperspb.Bytes(b)) })
		}),
		upload.Handle(func(ctx context.Context, in *dispatch.Receiver[*blob], out *dispatch.Sender[*number]) error {
			n, err := item.read(func() ([]byte, error) {
				got, err := in.Recv(ctx)
				return got.GetValue(), err
			})
			if err != nil {
				return err
			}
			return out.Send(ctx, wrapperspb.Int64(int64(n)))
		}))
}

func onKey(move mover[dispatch.Target]) mover[dispatch.Target] {
	return func(ctx context.Context, t dispatch.Target, item items, n int) error {
		return move(ctx, keyOf(t, 0), item, n)
	}
}

func sendAll(ctx context.Context, t dispatch.Target, item items, n int) error {
	if err := item.write(n, func(b []byte) error { return put.Send(ctx, t, b) }); err != nil {
		return err
	}
	got, err := tally.Call(ctx, t, struct{}{})
	return harness.Expect(got, n, err)
}

func readAll(ctx context.Context, t dispatch.Target, item items, n int) error {
	in, err := feed.Open(ctx, t, n)
	if err != nil {
		return err
	}
	got, err := item.read(func() ([]byte, error) { return in.Recv(ctx) })
	return harness.Expect(got, n, err)
}

func readBlobs(ctx context.Context, c webClient[number, blob], item items, n int) error {
	got, err := readWeb(ctx, c, wrapperspb.Int64(int64(n)), item, (*blob).GetValue)
	return harness.Expect(got, n, err)
}

func readJSON(ctx context.Context, c webClient[int, []byte], item items, n int) error {
	got, err := readWeb(ctx, c, &n, item, func(b *[]byte) []byte { return *b })
	return harness.Expect(got, n, err)
}

func readWeb[Req, Item any](ctx context.Context, c webClient[Req, Item], request *Req, item items, content func(*Item) []byte) (int, error) {
	in, err := c.CallServerStream(ctx, connect.NewRequest(request))
	if err != nil {
		return 0, err
	}
	defer in.Close()
	return item.read(func() ([]byte, error) {
		if !in.Receive() {
			return nil, cmp.Or(in.Err(), io.EOF)
		}
		return content(in.Msg()), nil
	})
}

func uploadAll(ctx context.Context, t dispatch.Target, item items, n int) error {
	out, in, err := upload.Open(ctx, t)
	if err != nil {
		return err
	}
	out.Close(item.write(n, func(b []byte) error { return out.Send(ctx, wrapperspb.Bytes(b)) }))
	got, err := in.Recv(ctx)
	return harness.Expect(got.GetValue(), int64(n), err)
}

func uploadBlobs(ctx context.Context, c webClient[blob, number], item items, n int) error {
	out := c.CallClientStream(ctx)
	sendErr := item.write(n, func(b []byte) error { return out.Send(wrapperspb.Bytes(b)) })
	got, err := out.CloseAndReceive()
	if err != nil {
		return err
	}
	return harness.Expect(got.Msg.Value, int64(n), sendErr)
}
