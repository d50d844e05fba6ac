package features

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/fxamacker/cbor/v2"
	"google.golang.org/protobuf/proto"

	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/codec/protobuf"
	"github.com/stagecoach/stagecoach/conn/hadoop/writable"
	"github.com/stagecoach/stagecoach/dispatch"
)

// An encoding is a codec, and the order in the type that it carries.
type encoding[T any] struct {
	codec codec.Codec
	echo  dispatch.Method[T, T]
	from  func(order) T
	equal func(a, b T) bool
	// bare is a round trip in the library under the codec, if there is one.
	bare func(T) (T, error)
}

var (
	echoOrder = echoOf[order](codec.CBOR)
	// This is declared as a program's would be: before the generated code's init has run.
	echoProto = echoOf[*OrderProto](protobuf.Codec)
)

func codecEntries(l load) []harness.Entry {
	whole := func(o order) order { return o }
	exact, _ := cbor.EncOptions{Time: cbor.TimeRFC3339Nano}.EncMode() // these options are valid
	return slices.Concat(
		encoding[order]{codec.CBOR, echoOrder, whole, sameOrder, roundTrip(exact.Marshal, cbor.Unmarshal)}.entries(l),
		encoding[order]{codec.JSON, echoOf[order](codec.JSON), whole, sameOrder, roundTrip(json.Marshal, json.Unmarshal)}.entries(l),
		encoding[*OrderProto]{protobuf.Codec, echoProto, order.proto, func(a, b *OrderProto) bool { return proto.Equal(a, b) }, protoRoundTrip}.entries(l),
		encoding[[]line]{writable.Codec, echoOf[[]line](writable.Codec), func(o order) []line { return o.Lines }, sameLines, nil}.entries(l),
	)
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

func (e encoding[T]) entries(l load) []harness.Entry {
	name, w := e.codec.Name(), way{start: pool(e.echo.Handle(same))}
	var entries []harness.Entry
	if e.bare != nil {
		entries = append(entries, l.entry(name+" library", w, func(r *harness.Round, size int) error {
			return e.repeat(r, size, e.bare)
		}))
		entries[0].Floor = true
	}
	return append(entries,
		l.entry(name+" codec", w, e.inProcess),
		l.entry(name+" TCP", w, func(r *harness.Round, size int) error {
			sent := e.from(newOrder(size))
			return w.use(r, size, func(t dispatch.Target) error {
				return r.Calls(slices.Repeat([]harness.Call{func(ctx context.Context) error {
					got, err := e.echo.Call(ctx, t, sent)
					return e.check(got, sent, err)
				}}, l.callers))
			})
		}))
}

func (e encoding[T]) inProcess(r *harness.Round, size int) error {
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
}

func (e encoding[T]) repeat(r *harness.Round, size int, trip func(T) (T, error)) error {
	sent := e.from(newOrder(size))
	return r.Batches(max(100_000/size, 1), func(n int) (err error) {
		for ; n > 0 && err == nil; n-- {
			var got T
			got, err = trip(sent)
			err = e.check(got, sent, err)
		}
		return err
	})
}

func (e encoding[T]) check(got, sent T, err error) error {
	if err == nil && !e.equal(got, sent) {
		return errWrong
	}
	return err
}
