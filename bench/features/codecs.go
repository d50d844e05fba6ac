package features

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/fxamacker/cbor/v2"
	"google.golang.org/protobuf/proto"

	"github.com/stagecoach/stagecoach/bench/echo"
	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/codec/protobuf"
	"github.com/stagecoach/stagecoach/conn/hadoop/writable"
	"github.com/stagecoach/stagecoach/dispatch"
)

// An encoding is a codec, and the order in the type that it carries.
type encoding[T any] struct {
	name  string
	codec codec.Codec
	echo  dispatch.Method[T, T]
	from  func(order) T
	equal func(a, b T) bool
}

func newEncoding[T any](name string, c codec.Codec, from func(order) T, equal func(a, b T) bool) encoding[T] {
	return encoding[T]{name, c, echoOf[T](c), from, equal}
}

// These are declared as a program's would be: before the generated code's init has run.
var (
	inCBOR     = newEncoding("cbor", codec.CBOR, order.whole, sameOrder)
	inJSON     = newEncoding("json", codec.JSON, order.whole, sameOrder)
	inProtobuf = newEncoding("protobuf", protobuf.Codec, order.proto, func(a, b *OrderProto) bool { return proto.Equal(a, b) })
	inWritable = newEncoding("writable", writable.Codec, func(o order) []line { return o.Lines }, sameLines)
	inSum      = newEncoding("sum", codec.Sum(nil, map[string]part{"line": line{}, "customer": customer{}}), order.parts, sameParts)
	inAny      = newEncoding("any", codec.CBOR, order.untyped, sameUntyped)
)

func codecEntries(l load) []harness.Entry {
	exact, _ := cbor.EncOptions{Time: cbor.TimeRFC3339Nano}.EncMode() // these options are valid
	return []harness.Entry{
		inCBOR.library(l, roundTrip(exact.Marshal, cbor.Unmarshal)), inCBOR.alone(l), inCBOR.tcp(l), inCBOR.http(l),
		inJSON.library(l, roundTrip(json.Marshal, json.Unmarshal)), inJSON.alone(l), inJSON.tcp(l), inJSON.http(l),
		inProtobuf.library(l, protoRoundTrip), inProtobuf.alone(l), inProtobuf.tcp(l), inProtobuf.http(l),
		inWritable.alone(l), inWritable.tcp(l),
		inSum.alone(l), inSum.tcp(l),
		inAny.alone(l), inAny.tcp(l),
	}
}

func roundTrip(marshal func(any) ([]byte, error), unmarshal func([]byte, any) error) func(order) (order, error) {
	return func(o order) (back order, err error) {
		data, err := marshal(o)
		if err == nil {
			err = unmarshal(data, &back)
		}
		return back, err
	}
}

func protoRoundTrip(o *OrderProto) (*OrderProto, error) {
	back := new(OrderProto)
	data, err := proto.Marshal(o)
	if err == nil {
		err = proto.Unmarshal(data, back)
	}
	return back, err
}

// library measures trip, a round trip in the library under the codec.
func (e encoding[T]) library(l load, trip func(T) (T, error)) harness.Entry {
	entry := row(l, e.name+" library", noService, inProcess, func(r *harness.Round, size int, _ dispatch.Target) error {
		return e.repeat(r, size, trip)
	})
	entry.Floor = true
	return entry
}

func (e encoding[T]) alone(l load) harness.Entry {
	return row(l, e.name+" codec", noService, inProcess, func(r *harness.Round, size int, _ dispatch.Target) error {
		body, err := codec.For[T](e.codec)
		if err != nil {
			return err
		}
		var data []byte
		return e.repeat(r, size, func(v T) (_ T, err error) {
			if data, err = body.Append(data[:0], v); err != nil {
				return v, err
			}
			return body.Decode(data)
		})
	})
}

func (e encoding[T]) repeat(r *harness.Round, size int, trip func(T) (T, error)) error {
	sent := e.from(newOrder(size))
	return r.Batches(max(100_000/size, 1), harness.Repeat(func() error {
		got, err := trip(sent)
		return e.check(got, sent, err)
	}))
}

func (e encoding[T]) tcp(l load) harness.Entry { return echoOrders(l, e, "TCP", overTCP, e.echo.Call) }

// http sends JSON, which package web converts to the method's encoding.
func (e encoding[T]) http(l load) harness.Entry {
	return echoOrders(l, e, "HTTP", overWeb[T, T](connectJSON, e.echo), post)
}

func echoOrders[T, C any](l load, e encoding[T], name string, w way[C], call func(context.Context, C, T) (T, error)) harness.Entry {
	return row(l, e.name+" "+name, echoPool(e.echo), w, func(r *harness.Round, size int, c C) error {
		sent := e.from(newOrder(size))
		return r.Calls(slices.Repeat([]harness.Call{func(ctx context.Context) error {
			got, err := call(ctx, c, sent)
			return e.check(got, sent, err)
		}}, l.callers))
	})
}

func (e encoding[T]) check(got, sent T, err error) error {
	if err == nil && !e.equal(got, sent) {
		return echo.ErrWrongReply
	}
	return err
}
