package hbase

import (
	"errors"
	"maps"
	"math"
	"time"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/javarpc"
	"github.com/stagecoach/stagecoach/conn/internal/wire"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

// HBase's priorities.
const (
	replicationPriority = 5
	priorityThreshold   = 10
	highPriority        = 200
)

type serverSession struct {
	service string
	headers map[string]string // of each call; nil if the client takes no cell blocks

	// Only the reader touches these.
	offered *bridge.Table
	version int               // the highest on offer
	codecs  map[string]string // by method
	routes  javarpc.Routes
}

func newServerSession(offered *bridge.Table, h connectionHeader) *serverSession {
	s := &serverSession{service: h.service}
	if h.cellCodec != "" {
		s.headers = map[string]string{CellCodecHeader: h.cellCodec}
	}
	s.offer(offered)
	return s
}

// offer starts afresh with the services of a table.
func (s *serverSession) offer(offered *bridge.Table) {
	s.offered, s.version, s.codecs, s.routes = offered, math.MinInt, make(map[string]string), javarpc.Routes{}
	for _, e := range offered.Endpoints() {
		sig := e.Signature()
		if sig.Protocol.Name != s.service || sig.Protocol.Version < s.version {
			continue
		}
		if sig.Protocol.Version > s.version {
			clear(s.codecs)
		}
		s.version, s.codecs[sig.Name] = sig.Protocol.Version, sig.RequestCodec
	}
}

func (*serverSession) Features() wire.Features { return 0 }

func (*serverSession) Check(*codec.Frame) *dispatch.Error { return nil }

// Refusal implements wire.Refuser.
func (*serverSession) Refusal(f *codec.Fault) bool { return javarpc.Refusal(f, ofCall) }

func (s *serverSession) Decode(data []byte, size int, f *codec.Frame) (int, error) {
	message, rest, err := javarpc.Delimited(data)
	if err != nil {
		return 0, err
	}
	var method []byte
	var hasRequest bool
	var block uint32
	attributes := make(map[string]string)
	h := javarpc.Read(message)
	for h.Next() {
		switch h.Num {
		case 1:
			f.ID = uint64(uint32(h.Int))
		case 3:
			method = h.Bytes
		case 4:
			hasRequest = h.Int != 0
		case 5:
			block = uint32(h.Nested().Find(1).Int)
		case 6:
			f.Lane = uint8(laneOf(int32(h.Int)))
		case 7:
			f.Timeout = time.Duration(max(int32(h.Int), 0)) * time.Millisecond
		case 8:
			attributes[string(h.Nested().Find(1).Bytes)] = string(h.Nested().Find(2).Bytes)
		}
	}
	if h.Err != nil {
		return 0, h.Err
	}
	if len(attributes) > codec.MaxHeaders {
		return 0, errors.New("a request has too many attributes")
	}

	f.Kind, f.Route, f.Headers = codec.Call, s.route(method), s.headers
	delete(attributes, CellCodecHeader)
	if len(attributes) > 0 {
		f.Headers = make(map[string]string)
		maps.Copy(f.Headers, attributes)
		maps.Copy(f.Headers, s.headers)
	}
	isProtobuf := f.Route.Codec == javarpc.Protobuf
	switch {
	case !hasRequest:
		f.Fault = bridge.ToFault(javarpc.Refuse("the request has no parameter"))
		return len(data) - len(rest), nil
	case block > 0 && isProtobuf && s.codecs[f.Route.Method] != "":
		f.Fault = bridge.ToFault(javarpc.Refuse("%w", errCells))
	}
	return bodyStart(data, rest, size, block, isProtobuf)
}

func (s *serverSession) route(method []byte) *codec.Route {
	if latest := s.offered.Latest(); latest != s.offered {
		s.offer(latest)
	}
	if r := s.routes[string(method)]; r != nil {
		return r
	}
	r := &codec.Route{Protocol: s.service, Version: s.version, Method: string(method), Codec: javarpc.Protobuf}
	if s.codecs[r.Method] == cellsName {
		r.Codec = cellsName
	}
	return s.routes.Keep(method, r)
}

func laneOf(priority int32) dispatch.Lane {
	switch {
	case priority > priorityThreshold:
		return dispatch.Priority
	case priority == replicationPriority:
		return dispatch.Replication
	}
	return dispatch.Normal
}

func (s *serverSession) Append(buf []byte, f *codec.Frame) (out, body []byte) {
	switch id := int32(f.ID); {
	case f.Kind == codec.GoAway && f.Fault != nil:
		return appendException(buf, noID, exception{fatalConnection, f.Fault.Message, true}), nil
	case f.Kind != codec.Reply:
		return buf, nil
	case f.Fault != nil:
		return appendException(buf, id, exceptionOf(f.Fault)), nil
	case s.headers == nil && blockSize(f) > 0:
		return appendException(buf, id, exception{string(ErrDoNotRetry), "the response has a cell block, and this client named no codec for one", true}), nil
	}
	buf, start := javarpc.Begin(buf)
	return endFrame(javarpc.AppendInt(buf, 1, f.ID), start, 3, f)
}
