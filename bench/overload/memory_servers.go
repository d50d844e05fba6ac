package overload

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"runtime"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/codec/protobuf"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

type (
	fileSet = descriptorpb.FileDescriptorSet
	// row takes one byte of CBOR when it is empty, and 96 once decoded.
	row struct{ A, B, C, D, E, F string }
)

var (
	memoryProtocol = dispatch.Protocol{Name: "Memory", Version: 1}

	fetch    = dispatch.NewMethod[[]byte, []byte](memoryProtocol, "fetch")
	store    = dispatch.NewMethod[[]byte, int](memoryProtocol, "store")
	stall    = dispatch.NewMethod[[]byte, int](memoryProtocol, "stall")
	putRows  = dispatch.NewMethod[[]row, int](memoryProtocol, "put")
	deaf     = dispatch.NewDuplex[[]byte, int](memoryProtocol, "deaf")
	putFiles = dispatch.NewMethod[*fileSet, *fileSet](dispatch.Protocol{Name: "Files", Version: 1, Codec: protobuf.Codec}, "put")
	audit    = dispatch.NewMethod[[]byte, struct{}](dispatch.Protocol{Name: "Audit", Version: 1}, "log")
)

// holder is the work of the memory suite, which counts its runs.
type holder struct{ runs atomic.Int64 }

// hold keeps a value for 100 ms, as a handler that waits for a database would.
func (h *holder) hold(value any) {
	h.runs.Add(1)
	time.Sleep(100 * time.Millisecond)
	runtime.KeepAlive(value)
}

func (h *holder) reply(context.Context, []byte) ([]byte, error) {
	reply := bytes.Repeat([]byte{1}, replySize)
	h.hold(reply)
	return reply, nil
}

func (h *holder) tally(context.Context, []byte) ([]byte, error) {
	return binary.LittleEndian.AppendUint64(nil, uint64(h.runs.Load())), nil
}

func serveMemory() (harness.Endpoint, error) {
	var h holder
	var server atomic.Pointer[conn.Server]
	observed, observedErr := dispatch.Pool(harness.System(), dispatch.Spec{},
		declared[heap].Handle(liveHeap),
		declared[tally].Handle(h.tally),
		declared[probe].Handle(func(ctx context.Context, _ []byte) ([]byte, error) {
			stats, err := server.Load().Stats(ctx)
			return binary.LittleEndian.AppendUint64(nil, uint64(stats.BudgetUsed)), err
		}))
	loaded, loadedErr := dispatch.Pool(harness.System(), dispatch.Spec{},
		fetch.Handle(h.reply),
		store.Handle(func(_ context.Context, body []byte) (int, error) { return len(body), nil }),
		putRows.Handle(func(_ context.Context, rows []row) (int, error) { h.hold(rows); return len(rows), nil }),
		putFiles.Handle(func(_ context.Context, set *fileSet) (*fileSet, error) { h.hold(set); return new(fileSet), nil }),
		stall.Handle(func(ctx context.Context, body []byte) (int, error) { <-ctx.Done(); return len(body), nil }),
		deaf.HandleLater(func(context.Context, *dispatch.Receiver[[]byte], *dispatch.Sender[int]) error { return nil }))
	slow, slowErr := dispatch.Spawn(harness.System(), dispatch.Spec{}, func(*dispatch.Instance) (dispatch.Routes, error) {
		return dispatch.Routes{audit.Handle(func(_ context.Context, body []byte) (struct{}, error) { h.hold(body); return struct{}{}, nil })}, nil
	})
	if err := errors.Join(observedErr, loadedErr, slowErr); err != nil {
		return harness.Endpoint{}, err
	}
	s, err := conn.Listen(harness.System(), harness.Loopback, conn.ServerConfig{}, observed, loaded, slow)
	if err != nil {
		return harness.Endpoint{}, err
	}
	server.Store(s)
	return harness.Endpoint{Addr: s.Addr().String()}, nil
}

func serveMemoryGRPC() (harness.Endpoint, error) {
	var h holder
	return offerGRPC(
		grpcBytesMethod(heap, liveHeap),
		grpcBytesMethod(tally, h.tally),
		grpcBytesMethod("fetch", h.reply),
		grpcMethod("files", func(_ context.Context, set *fileSet) ([]byte, error) { h.hold(set); return nil, nil }))
}
