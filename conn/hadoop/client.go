package hadoop

import (
	"encoding/binary"
	"slices"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/hadoop/writable"
	"github.com/stagecoach/stagecoach/conn/internal/javarpc"
	"github.com/stagecoach/stagecoach/conn/internal/wire"
	"github.com/stagecoach/stagecoach/dispatch"
)

// allowedHeaders are those that Hadoop carries, and those of tracing, which a call
// can do without.
var allowedHeaders = []string{CallerContext, CallerSignature, "traceparent", "tracestate", "baggage"}

type clientSession struct{ client []byte }

func (*clientSession) Features() wire.Features { return wire.Replays }

func (*clientSession) Check(f *codec.Frame) *dispatch.Error {
	if c := f.Route.Codec; c != javarpc.Protobuf && c != writableCodec {
		return javarpc.Refuse("Hadoop IPC cannot carry %s bodies; give the protocol %s protobuf.Codec or writable.Codec", c, f.Route.Protocol)
	}
	for name := range f.Headers {
		if !slices.Contains(allowedHeaders, name) {
			return javarpc.Refuse("Hadoop IPC cannot carry the header %.100q; it has only hadoop.CallerContext and its signature", name)
		}
	}
	return javarpc.CheckCall("Hadoop IPC", f)
}

func (s *clientSession) Append(buf []byte, f *codec.Frame) (out, body []byte) {
	if f.Kind == codec.Ping {
		return appendControl(buf, pingID, s.client, nil), nil
	}
	if f.Kind != codec.Call {
		return buf, nil
	}
	h := requestHeader{kind: kindProtobuf, id: javarpc.CallID(f), client: s.client, caller: callerOf(f.Headers)}
	if f.Flags&codec.Replay != 0 { // after refusals alone, it is as good as a first attempt
		h.retries = int32(max(f.Attempt, 1))
	}
	buf, start := javarpc.Begin(buf)
	if r := f.Route; r.Codec == writableCodec {
		h.kind = kindWritable
		buf = appendInvocation(h.append(buf), r)
	} else {
		buf = binary.AppendUvarint(appendMethod(h.append(buf), r), uint64(len(f.Body)))
	}
	return javarpc.End(buf, start, f.Body), f.Body
}

func callerOf(headers map[string]string) []byte {
	caller, hasCaller := headers[CallerContext]
	signature, signed := headers[CallerSignature]
	if !hasCaller && !signed {
		return nil
	}
	message := javarpc.AppendBytes(nil, 1, caller)
	if signed {
		message = javarpc.AppendBytes(message, 2, signature)
	}
	return message
}

// appendMethod adds a RequestHeaderProto.
func appendMethod(buf []byte, r *codec.Route) []byte {
	start := len(buf)
	buf = javarpc.AppendBytes(buf, 1, r.Method)
	buf = javarpc.AppendBytes(buf, 2, r.Protocol)
	return javarpc.Delimit(javarpc.AppendInt(buf, 3, uint64(r.Version)), start)
}

// appendInvocation adds an Invocation up to the count of its arguments.
func appendInvocation(buf []byte, r *codec.Route) []byte {
	o := writable.Output{Buf: buf}
	o.Int64(writableVersion)
	o.UTF8(r.Protocol)
	o.UTF8(r.Method)
	o.Int64(int64(r.Version))
	o.Int32(0) // the hash of the methods, which servers ignore
	return o.Buf
}

func (*clientSession) Decode(data []byte, size int, f *codec.Frame) (int, error) {
	var h replyHeader
	rest, err := h.parse(data, size)
	if err != nil {
		return 0, err
	}
	header := len(data) - len(rest)
	id, isProtobuf := javarpc.SplitID(h.id)
	f.Kind, f.ID = codec.Reply, id
	if h.status == statusSuccess {
		if !isProtobuf {
			return header, nil
		}
		prefix, err := javarpc.BodyPrefix(rest, size-header)
		return header + prefix, err
	}

	// A fatal error that refuses one call is that call's, and the others then lose
	// their connection. One that refuses the handshake is that of all.
	f.Fault = h.fault()
	refusal := dispatch.Outcome(f.Fault.Outcome) == dispatch.NotRun
	if h.status != statusError && (h.id < 0 || !refusal) {
		f.Kind = codec.GoAway
		if h.detail != fatalUnauthorized {
			f.Fault.Outcome = uint8(dispatch.Unknown)
		}
	}
	return header, nil
}
