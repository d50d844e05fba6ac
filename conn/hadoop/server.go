package hadoop

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/hadoop/writable"
	"github.com/stagecoach/stagecoach/conn/internal/javarpc"
	"github.com/stagecoach/stagecoach/conn/internal/wire"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

const (
	writableCodec   = "writable"
	writableVersion = 2 // of the engine
)

type serverSession struct {
	client   []byte
	meta     meta
	refusals refusals

	protobufs, writables javarpc.Routes // only the reader touches them
}

func newServerSession(client []byte, m meta) *serverSession {
	return &serverSession{client, m, newRefusals(), javarpc.Routes{}, javarpc.Routes{}}
}

func (*serverSession) Features() wire.Features { return wire.Replays | wire.Answers }

func (*serverSession) Check(*codec.Frame) *dispatch.Error { return nil }

// Refusal implements wire.Refuser.
func (*serverSession) Refusal(f *codec.Fault) bool { return javarpc.Refusal(f, byClass) }

func (s *serverSession) Decode(data []byte, size int, f *codec.Frame) (int, error) {
	var h requestHeader
	rest, err := h.parse(data)
	switch {
	case err != nil:
	case h.id == pingID:
		f.Kind = codec.Skip
		return len(data) - len(rest), nil
	case h.id < 0:
		err = fmt.Errorf("the call id %d has no place after the handshake", h.id)
	case h.kind == kindProtobuf:
		f.Route, rest, err = s.protobufRoute(rest, size-len(data))
	case h.kind == kindWritable:
		f.Route, rest, err = s.writableRoute(rest)
	default:
		err = fmt.Errorf("there is no engine of kind %d", h.kind)
	}
	if err != nil {
		return 0, err
	}

	f.Kind, f.ID, f.Attempt = codec.Call, uint64(h.id), uint32(max(h.retries, 0))
	if h.retries > 0 && s.atMostOnce(f.Route) && !s.refusals.precede(attempt{h.id, h.retries}) {
		f.Flags = codec.Replay
	}
	if h.caller != nil {
		f.Headers = parseCaller(h.caller)
	}
	switch {
	case len(h.client) > 0 && len(s.client) > 0 && !bytes.Equal(h.client, s.client):
		f.Fault = bridge.ToFault(javarpc.Refuse("the call's client id is not that of its connection"))
	case !isMeta(f.Route):
	case size > maxQuestion:
		f.Fault = bridge.ToFault(javarpc.Refuse("a question of %d bytes is over the limit of %d", size, maxQuestion))
	default:
		f.Kind = codec.Reply
		f.Body, f.Fault = s.meta.answer(f.Route, rest)
		rest = nil
	}
	return len(data) - len(rest), nil
}

func (s *serverSession) atMostOnce(r *codec.Route) bool {
	e, err := s.meta.offered.Latest().Find(*r)
	return err == nil && e.Signature().AtMostOnce
}

// protobufRoute reads a RequestHeaderProto, and the length of the request after it.
// The frame goes on for unread bytes after data.
func (s *serverSession) protobufRoute(data []byte, unread int) (*codec.Route, []byte, error) {
	name, rest, err := javarpc.Delimited(data)
	if err != nil {
		return nil, nil, err
	}
	prefix, err := javarpc.BodyPrefix(rest, len(rest)+unread)
	if r := s.protobufs[string(name)]; r != nil || err != nil {
		return r, rest[prefix:], err
	}
	r, f := &codec.Route{Codec: javarpc.Protobuf}, javarpc.Read(name)
	for f.Next() {
		switch f.Num {
		case 1:
			r.Method = string(f.Bytes)
		case 2:
			r.Protocol = string(f.Bytes)
		case 3:
			r.Version = int(f.Int)
		}
	}
	return s.protobufs.Keep(name, r), rest[prefix:], f.Err
}

// writableRoute reads an Invocation up to the count of its arguments.
func (s *serverSession) writableRoute(data []byte) (*codec.Route, []byte, error) {
	in := writable.Input{Buf: data}
	if v := in.Int64(); v != writableVersion && in.Err == nil {
		return nil, nil, fmt.Errorf("the Writable engine has version %d here, not %d", writableVersion, v)
	}
	names := in
	in.Bytes(int(uint16(in.Int16())))
	in.Bytes(int(uint16(in.Int16())))
	in.Int64()
	name := data[:len(data)-len(in.Buf)]
	in.Int32() // a hash of the methods, which Java ignores too
	if errors.Is(in.Err, io.ErrUnexpectedEOF) {
		return nil, nil, codec.ErrShort
	}
	r := s.writables[string(name)]
	if r == nil {
		r = s.writables.Keep(name, &codec.Route{Protocol: names.UTF8(), Method: names.UTF8(), Version: int(names.Int64()), Codec: writableCodec})
	}
	return r, in.Buf, names.Err
}

func parseCaller(message []byte) map[string]string {
	headers := make(map[string]string)
	for f := javarpc.Read(message); f.Next(); {
		switch f.Num {
		case 1:
			headers[CallerContext] = string(f.Bytes)
		case 2:
			headers[CallerSignature] = string(f.Bytes)
		}
	}
	return headers
}

func (s *serverSession) Append(buf []byte, f *codec.Frame) (out, body []byte) {
	if f.Kind == codec.GoAway && f.Fault != nil {
		return appendFatal(buf, noID, exception{fatalHeader, serverException, f.Fault.Message}), nil
	}
	if f.Kind != codec.Reply {
		return buf, nil
	}
	var e exception
	id, retries := int32(f.ID), int32(f.Attempt)
	isWritable := f.Route != nil && f.Route.Codec == writableCodec
	switch {
	case f.Fault != nil:
		e = exceptionOf(f.Fault, isWritable)
		if dispatch.Outcome(f.Fault.Outcome) == dispatch.NotRun || s.Refusal(f.Fault) {
			s.refusals.add(attempt{id, retries})
		}
	case isWritable:
		var whole bool
		body, whole = writable.Result(f.Body)
		if !whole {
			e = exception{errorSerializing, serverException, "the result has several fields; make it a writable.Value"}
		}
	default:
		body = f.Body
	}
	buf, start := javarpc.Begin(buf)
	if e.class != "" {
		return javarpc.End(appendReplyHeader(buf, id, statusError, e, s.client, retries), start, nil), nil
	}
	buf = appendReplyHeader(buf, id, statusSuccess, e, s.client, retries)
	if !isWritable {
		buf = binary.AppendUvarint(buf, uint64(len(body)))
	}
	return javarpc.End(buf, start, body), body
}
