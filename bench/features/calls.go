package features

import (
	"context"
	"fmt"
	"strconv"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stagecoach/stagecoach/bench/echo"
	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/bench/realm"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/codec/protobuf"
	"github.com/stagecoach/stagecoach/conn/hadoop/writable"
	"github.com/stagecoach/stagecoach/conn/hbase"
	"github.com/stagecoach/stagecoach/dispatch"
)

type (
	blob  = wrapperspb.BytesValue
	cells = hbase.Cells[*blob]
)

const echoProtocol = "Echo"

var (
	echoBytes    = echoOf[[]byte](nil)
	echoOnce     = echoOf[[]byte](nil, dispatch.AtMostOnce)
	echoBlob     = echoOf[*blob](protobuf.Codec)
	echoWritable = echoOf[[]byte](writable.Codec)
	echoCells    = echoOf[cells](hbase.Codec)
)

func echoOf[T any](c codec.Codec, options ...dispatch.Option) dispatch.Method[T, T] {
	return dispatch.NewMethod[T, T](dispatch.Protocol{Name: echoProtocol, Version: 1, Codec: c}, "echo", options...)
}

func same[T any](_ context.Context, v T) (T, error) { return v, nil }

func echoPool[T any](m dispatch.Method[T, T]) starter { return pool(m.Handle(same)) }

func echoRoutes(*dispatch.Instance) (dispatch.Routes, error) {
	return dispatch.Routes{echoBytes.Handle(same)}, nil
}

func echoActor(int) (*dispatch.Service, error) {
	return dispatch.Spawn(harness.System(), dispatch.Spec{}, echoRoutes)
}

func echoKeyed(int) (*dispatch.Service, error) {
	return dispatch.Keyed(harness.System(), dispatch.Spec{}, echoRoutes, echoBytes)
}

func callEntries(l load) []harness.Entry {
	return append([]harness.Entry{
		asks(l, "local Ask", 0),
		asks(l, "local Forward", 1),
		echoes(l, "local Pool", echoPool(echoBytes), inProcess, echoBytes.Call),
		echoes(l, "local Spawn", echoActor, inProcess, echoBytes.Call),
		echoes(l, "local Keyed", echoKeyed, inProcess, byKey(echoBytes)),
		echoes(l, "TCP", echoPool(echoBytes), overTCP, echoBytes.Call),
		echoes(l, "TCP AtMostOnce", echoPool(echoOnce), overTCP, echoOnce.Call),
		echoes(l, "TCP Keyed", echoKeyed, overTCP, byKey(echoBytes)),
		echoes(l, "look-up", echoPool(echoBytes), byName, echoBytes.Call),
		echoes(l, "TLS", echoPool(echoBytes), overTLS, echoBytes.Call),
		echoes(l, "Unix", echoPool(echoBytes), overUnix, echoBytes.Call),

		echoes(l, "gRPC", echoPool(echoBlob), overWeb[blob, blob](grpcProto, echoBlob), postBlob),
		echoes(l, "gRPC-Web", echoPool(echoBlob), overWeb[blob, blob](grpcWebProto, echoBlob), postBlob),
		echoes(l, "Connect", echoPool(echoBlob), overWeb[blob, blob](connectProto, echoBlob), postBlob),
		echoes(l, "JSON", echoPool(echoBytes), overWeb[[]byte, []byte](connectJSON, echoBytes), post),

		echoes(l, "local durable", durable, inProcess, byKey(keep)),
		echoes(l, "TCP durable", durable, overTCP, byKey(keep)),
		echoes(l, "look-up durable", durable, byShard, byKey(keep)),
		echoes(l, "JSON durable", durable, overWeb[[]byte, []byte](connectJSON, keep), postByKey),

		echoes(l, "Hadoop protobuf", echoPool(echoBlob), onHadoop, callBlob),
		echoes(l, "Hadoop Writable", echoPool(echoWritable), onHadoop, echoWritable.Call),
		echoes(l, "HBase cells", echoPool(echoCells), onHBase, callCells),
		echoes(l, "Hadoop token", echoPool(echoBlob), onHadoopToken, callBlob),
	}, realm.Around(
		echoes(l, "Hadoop Kerberos", echoPool(echoBlob), onHadoopKerberos, callBlob),
		echoes(l, "Hadoop Kerberos signed", echoPool(echoBlob), onHadoopSigned, callBlob),
		echoes(l, "HBase Kerberos", echoPool(echoCells), onHBaseKerberos, callCells),
	)...)
}

func callersWorkload() harness.Workload {
	w := harness.Workload{
		Name: "callers", About: "echo calls of 300 B, from ten times the callers",
		Columns: []harness.Metric{harness.Rate, harness.P50, harness.P99, cpu, allocs},
	}
	for _, name := range []string{"local Forward", "local Pool", "local Spawn", "TCP", "gRPC", "look-up durable", "Hadoop Kerberos"} {
		for _, n := range []int{500, 5000} {
			for _, e := range callEntries(load{size: small.size, callers: n}) {
				if e.Peer == name {
					e.Peer = fmt.Sprint(name, " ", n)
					w.Entries = append(w.Entries, e)
				}
			}
		}
	}
	return w
}

type caller[C any] = func(context.Context, C, []byte) ([]byte, error)

func echoes[C any](l load, name string, start starter, w way[C], call caller[C]) harness.Entry {
	return row(l, name, start, w, func(r *harness.Round, size int, c C) error {
		send := echo.Caller(func(ctx context.Context, request []byte) ([]byte, error) { return call(ctx, c, request) })
		return r.Calls(send.Checked(r.Count(l.callers), size))
	})
}

// keyFor goes round 97 keys, since each request starts with a counter.
func keyFor(request []byte) string { return strconv.Itoa(int(request[0]) % 97) }

func byKey(m dispatch.Method[[]byte, []byte]) caller[dispatch.Target] {
	return func(ctx context.Context, t dispatch.Target, request []byte) ([]byte, error) {
		return m.Call(ctx, dispatch.Key(t, keyFor(request)), request)
	}
}

func callBlob(ctx context.Context, t dispatch.Target, request []byte) ([]byte, error) {
	reply, err := echoBlob.Call(ctx, t, wrapperspb.Bytes(request))
	return reply.GetValue(), err
}

func callCells(ctx context.Context, t dispatch.Target, request []byte) ([]byte, error) {
	reply, err := echoCells.Call(ctx, t, cells{Message: new(blob), Block: request})
	return reply.Block, err
}

func post[T any](ctx context.Context, c webClient[T, T], request T) (T, error) {
	reply, err := c.call(ctx, "", &request)
	return *reply, err
}

func postByKey(ctx context.Context, c webClient[[]byte, []byte], request []byte) ([]byte, error) {
	reply, err := c.call(ctx, keyFor(request), &request)
	return *reply, err
}

func postBlob(ctx context.Context, c webClient[blob, blob], request []byte) ([]byte, error) {
	reply, err := c.call(ctx, "", wrapperspb.Bytes(request))
	return reply.Value, err
}
