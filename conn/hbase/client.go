package hbase

import (
	"errors"
	"math"
	"time"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/javarpc"
	"github.com/stagecoach/stagecoach/conn/internal/wire"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

type clientSession struct {
	service string
	simple  bool // it has proved no identity
}

func (clientSession) Features() wire.Features { return 0 }

func (s clientSession) Check(f *codec.Frame) *dispatch.Error {
	switch r := f.Route; {
	case r.Protocol != s.service:
		return javarpc.Refuse("this HBase client is for %s; dial another for %s", s.service, r.Protocol)
	case r.Codec != javarpc.Protobuf && r.Codec != cellsName:
		return javarpc.Refuse("HBase RPC cannot carry %s bodies; give the protocol %s protobuf.Codec or hbase.Codec", r.Codec, r.Protocol)
	case len(f.Headers) > codec.MaxHeaders:
		return dispatch.Errorf(dispatch.TooLarge, dispatch.NotRun, "a request has %d headers, over the limit of %d", len(f.Headers), codec.MaxHeaders)
	}
	return javarpc.CheckCall("HBase RPC", f)
}

func (clientSession) Append(buf []byte, f *codec.Frame) (out, body []byte) {
	if f.Kind != codec.Call {
		return buf, nil
	}
	buf, start := javarpc.Begin(buf)
	buf = javarpc.AppendInt(buf, 1, uint64(javarpc.CallID(f)))
	buf = javarpc.AppendBytes(buf, 3, f.Route.Method)
	buf = javarpc.AppendInt(buf, 4, 1)
	switch dispatch.Lane(f.Lane) {
	case dispatch.Priority:
		buf = javarpc.AppendInt(buf, 6, highPriority)
	case dispatch.Replication:
		buf = javarpc.AppendInt(buf, 6, replicationPriority)
	}
	if f.Timeout > 0 { // rounded up, since 0 is without limit
		buf = javarpc.AppendInt(buf, 7, uint64(min((f.Timeout-1)/time.Millisecond+1, math.MaxInt32)))
	}
	for name, value := range f.Headers {
		buf = javarpc.AppendBytes(buf, 8, javarpc.AppendBytes(javarpc.AppendBytes(nil, 1, name), 2, value))
	}
	return endFrame(buf, start, 5, f)
}

func (s clientSession) Decode(data []byte, size int, f *codec.Frame) (int, error) {
	h, rest, err := javarpc.ReplyHeader(data, size)
	if err != nil {
		return 0, err
	}
	var id int32
	var block uint32
	var hasID, failed bool
	var exception javarpc.Fields
	for h.Next() {
		switch h.Num {
		case 1:
			id, hasID = int32(h.Int), true
		case 2:
			exception, failed = h.Nested(), true
		case 3:
			block = uint32(h.Nested().Find(1).Int)
		}
	}
	if h.Err != nil || !hasID {
		return 0, errors.New("this is not an HBase reply")
	}

	frameID, isProtobuf := javarpc.SplitID(id)
	f.Kind, f.ID = codec.Reply, frameID
	switch {
	case failed:
		f.Fault = s.faultOf(exception, id)
		if id == noID {
			f.Kind = codec.GoAway
		}
		return len(data) - len(rest), nil
	case block > 0 && isProtobuf:
		f.Fault = bridge.ToFault(dispatch.Errorf(dispatch.Internal, dispatch.Failed, "the method ran, but its response is unreadable: %w", errCells))
	}
	return bodyStart(data, rest, size, block, isProtobuf)
}
