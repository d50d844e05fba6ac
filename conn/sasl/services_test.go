package sasl_test

import (
	"context"

	"github.com/stagecoach/stagecoach/conn/hadoop/writable"
	"github.com/stagecoach/stagecoach/conn/internal/javarpc"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/examples/hadoop/echo"
	"github.com/stagecoach/stagecoach/examples/hadoop/fields"
)

// These are the other services that Secured.java calls.

type (
	taskStatus struct {
		Map    *mapStatus
		Reduce *reduceStatus
	}
	progress     int32
	mapStatus    struct{ progress }
	reduceStatus struct{ progress }
)

func (taskStatus) JavaSuperclass() string         { return "Secured$TaskStatus" }
func (mapStatus) JavaClass() string               { return "Secured$MapStatus" }
func (reduceStatus) JavaClass() string            { return "Secured$ReduceStatus" }
func (p *progress) Write(o *writable.Output)      { o.Int32(int32(*p)) }
func (p *progress) ReadFields(in *writable.Input) { *p = progress(in.Int32()) }

var advance = dispatch.NewMethod[taskStatus, taskStatus](dispatch.Protocol{Name: "echo.Tasks", Version: 1, Codec: writable.Codec}, "advance")

func advanceTask(_ context.Context, s taskStatus) (taskStatus, error) {
	if s.Map != nil {
		s.Map.progress++
	}
	if s.Reduce != nil {
		s.Reduce.progress++
	}
	return s, nil
}

// message is a protobuf message that is sent as it is, and not read.
type message []byte

func (m message) Append(buf []byte) []byte { return append(buf, m...) }
func (*message) Set(fields.Field) error    { return nil }

func (m message) with(num byte, v []byte) message    { return javarpc.AppendBytes(m, num, v) }
func (m message) withInt(num byte, v uint64) message { return javarpc.AppendInt(m, num, v) }

func first(v []byte) message { return message{}.with(1, v) }

// metaTable is the least of a region server: it hosts hbase:meta on that port,
// and each row there has the caller's name.
func metaTable(port int) []dispatch.Route {
	route := func(service, method string, answer func(context.Context) message) dispatch.Route {
		m := dispatch.NewMethod[message, message](dispatch.Protocol{Name: service, Codec: fields.Codec}, method)
		return m.Handle(func(ctx context.Context, _ message) (message, error) { return answer(ctx), nil })
	}
	return []dispatch.Route{
		route("ClientMetaService", "GetClusterId", func(context.Context) message { return first([]byte("cluster-1")) }),
		route("ClientMetaService", "GetMetaRegionLocations", func(context.Context) message {
			region := message{}.withInt(1, 1).with(2, first([]byte("hbase")).with(2, []byte("meta")))
			server := first([]byte("localhost")).withInt(2, uint64(port)).withInt(3, 1)
			return first(first(region).with(2, server).withInt(3, 0))
		}),
		route("ClientService", "Get", func(ctx context.Context) message {
			user, _ := echo.Act(ctx, "whoami")
			cell := first([]byte("row")).with(2, []byte("f")).withInt(5, 4).with(6, []byte(user))
			return first(first(cell))
		}),
	}
}
