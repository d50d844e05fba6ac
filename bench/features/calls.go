package features

import (
	"context"
	"fmt"
	"strconv"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stagecoach/stagecoach/bench/echo"
	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/codec/protobuf"
	"github.com/stagecoach/stagecoach/conn/hadoop"
	"github.com/stagecoach/stagecoach/conn/hadoop/writable"
	"github.com/stagecoach/stagecoach/conn/hbase"
	"github.com/stagecoach/stagecoach/dispatch"
)

type (
	blob  = wrapperspb.BytesValue
	cells = hbase.Cells[*blob]
)

var (
	echoBytes    = echoOf[[]byte](nil)
	echoBlob     = echoOf[*blob](protobuf.Codec)
	echoWritable = echoOf[[]byte](writable.Codec)
	echoCells    = echoOf[cells](hbase.Codec)

	echoPool = pool(echoBytes.Handle(same))
)

func echoOf[T any](c codec.Codec) dispatch.Method[T, T] {
	return dispatch.NewMethod[T, T](dispatch.Protocol{Name: "Echo", Version: 1, Codec: c}, "echo")
}

func same[T any](_ context.Context, v T) (T, error) { return v, nil }

func echoRoutes(*dispatch.Instance) (dispatch.Routes, error) {
	return dispatch.Routes{echoBytes.Handle(same)}, nil
}

func echoActor(int) (*dispatch.Service, error) {
	return dispatch.Spawn(system(), dispatch.Spec{}, echoRoutes)
}

func echoKeyed(int) (*dispatch.Service, error) {
	return dispatch.Keyed(system(), dispatch.Spec{}, echoRoutes, echoBytes)
}

type caller func(context.Context, dispatch.Target, []byte) ([]byte, error)

// callByKey goes round 97 keys, since each request starts with a counter.
func callByKey(ctx context.Context, t dispatch.Target, request []byte) ([]byte, error) {
	return echoBytes.Call(ctx, dispatch.Key(t, strconv.Itoa(int(request[0])%97)), request)
}

func callBlob(ctx context.Context, t dispatch.Target, request []byte) ([]byte, error) {
	reply, err := echoBlob.Call(ctx, t, wrapperspb.Bytes(request))
	return reply.GetValue(), err
}

func callCells(ctx context.Context, t dispatch.Target, request []byte) ([]byte, error) {
	reply, err := echoCells.Call(ctx, t, cells{Message: new(blob), Block: request})
	return reply.Block, err
}

func callEntries(l load) []harness.Entry {
	hbaseWire := hbase.Wire{Service: "Echo"}
	return []harness.Entry{
		l.echoes("local Pool", way{start: echoPool, local: true}, echoBytes.Call),
		l.echoes("local Spawn", way{start: echoActor, local: true}, echoBytes.Call),
		l.echoes("local Keyed", way{start: echoKeyed, local: true}, callByKey),
		l.echoes("TCP", way{start: echoPool}, echoBytes.Call),
		l.echoes("TCP Keyed", way{start: echoKeyed}, callByKey),
		l.echoes("look-up", way{start: echoPool, lookup: true}, echoBytes.Call),
		l.echoes("TLS", way{start: echoPool, tls: true}, echoBytes.Call),
		l.echoes("Unix", way{start: echoPool, unix: true}, echoBytes.Call),
		l.echoes("Hadoop protobuf", way{start: pool(echoBlob.Handle(same)), wire: hadoop.Wire{}}, callBlob),
		l.echoes("Hadoop Writable", way{start: pool(echoWritable.Handle(same)), wire: hadoop.Wire{}}, echoWritable.Call),
		l.echoes("HBase cells", way{start: pool(echoCells.Handle(same)), wire: hbaseWire}, callCells),
	}
}

func callersWorkload() harness.Workload {
	w := harness.Workload{
		Name: "callers", About: "echo calls of 300 B, from ten times the callers",
		Columns: []harness.Metric{harness.Rate, harness.P50, harness.P99, cpu, allocs},
	}
	for _, row := range []struct {
		name string
		way
	}{
		{"local Pool", way{start: echoPool, local: true}},
		{"local Spawn", way{start: echoActor, local: true}},
		{"TCP", way{start: echoPool}},
	} {
		for _, n := range []int{500, 5000} {
			w.Entries = append(w.Entries, load{size: small.size, callers: n}.echoes(fmt.Sprint(row.name, " ", n), row.way, echoBytes.Call))
		}
	}
	return w
}

func (l load) echoes(name string, w way, call caller) harness.Entry {
	return l.entry(name, w, func(r *harness.Round, size int) error {
		return w.use(r, size, func(t dispatch.Target) error {
			calls, err := echo.Client(func() (echo.Caller, error) {
				return func(ctx context.Context, request []byte) ([]byte, error) { return call(ctx, t, request) }, nil
			}).Checked(r.Count(l.callers), size)
			if err != nil {
				return err
			}
			return r.Calls(calls)
		})
	})
}
