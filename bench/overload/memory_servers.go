package overload

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"runtime"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stagecoach/stagecoach/bench/echo"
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

func (h *holder) reply() []byte {
	reply := bytes.Repeat([]byte{1}, replySize)
	h.hold(reply)
	return reply
}

func (h *holder) tally() []byte { return binary.LittleEndian.AppendUint64(nil, uint64(h.runs.Load())) }

func serveMemory(string) (harness.Endpoint, error) {
	var h holder
	var server atomic.Pointer[conn.Server]
	observed, observedErr := dispatch.Pool(system(), dispatch.Spec{},
		declared[heap].Handle(func(context.Context, []byte) ([]byte, error) { return liveHeap(nil), nil }),
		declared[tally].Handle(func(context.Context, []byte) ([]byte, error) { return h.tally(), nil }),
		declared[probe].Handle(func(ctx context.Context, _ []byte) ([]byte, error) {
			stats, err := server.Load().Stats(ctx)
			return binary.LittleEndian.AppendUint64(nil, uint64(stats.BudgetUsed)), err
		}))
	loaded, loadedErr := dispatch.Pool(system(), dispatch.Spec{},
		fetch.Handle(func(context.Context, []byte) ([]byte, error) { return h.reply(), nil }),
		store.Handle(func(_ context.Context, body []byte) (int, error) { return len(body), nil }),
		putRows.Handle(func(_ context.Context, rows []row) (int, error) { h.hold(rows); return len(rows), nil }),
		putFiles.Handle(func(_ context.Context, set *fileSet) (*fileSet, error) { h.hold(set); return new(fileSet), nil }),
		stall.Handle(func(ctx context.Context, body []byte) (int, error) { <-ctx.Done(); return len(body), nil }),
		deaf.HandleLater(func(context.Context, *dispatch.Receiver[[]byte], *dispatch.Sender[int]) error { return nil }))
	slow, slowErr := dispatch.Spawn(system(), dispatch.Spec{}, func(*dispatch.Instance) (dispatch.Routes, error) {
		return dispatch.Routes{audit.Handle(func(_ context.Context, body []byte) (struct{}, error) { h.hold(body); return struct{}{}, nil })}, nil
	})
	if err := errors.Join(observedErr, loadedErr, slowErr); err != nil {
		return harness.Endpoint{}, err
	}
	s, err := conn.Listen(system(), harness.Loopback, conn.ServerConfig{}, observed, loaded, slow)
	if err != nil {
		return harness.Endpoint{}, err
	}
	server.Store(s)
	return harness.Endpoint{Addr: s.Addr().String()}, nil
}

func serveMemoryGRPC(string) (harness.Endpoint, error) {
	var h holder
	server := grpc.NewServer()
	server.RegisterService(&grpc.ServiceDesc{ServiceName: "Load", Methods: []grpc.MethodDesc{
		grpcMethod(heap, func(*wrapperspb.BytesValue) []byte { return liveHeap(nil) }),
		grpcMethod(tally, func(*wrapperspb.BytesValue) []byte { return h.tally() }),
		grpcMethod("fetch", func(*wrapperspb.BytesValue) []byte { return h.reply() }),
		grpcMethod("files", func(set *fileSet) []byte { h.hold(set); return nil }),
	}}, nil)
	addr, err := echo.Listen(server.Serve)
	return harness.Endpoint{Addr: addr}, err
}

func grpcMethod[Req any](name string, f func(*Req) []byte) grpc.MethodDesc {
	return grpc.MethodDesc{MethodName: name, Handler: func(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		request := new(Req)
		if err := decode(request); err != nil {
			return nil, err
		}
		return wrapperspb.Bytes(f(request)), nil
	}}
}
