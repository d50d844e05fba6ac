package faultrun

import (
	"bytes"
	"reflect"

	"github.com/stagecoach/stagecoach/dispatch"
)

// The calls again, for the callers that need protobuf: those on the Java wires, and some over HTTP.
var (
	protoProtocol   = dispatch.Protocol{Name: "ProtoTrial", Version: 1, Codec: opaque{}}
	protoPlain      = dispatch.NewMethod[[]byte, []byte](protoProtocol, "plain")
	protoIdempotent = dispatch.NewMethod[[]byte, []byte](protoProtocol, "idempotent", dispatch.Idempotent)
	protoOnce       = dispatch.NewMethod[[]byte, []byte](protoProtocol, "once", dispatch.AtMostOnce)
	protoLater      = dispatch.NewMethod[[]byte, []byte](protoProtocol, "later")
	protoLaterOnce  = dispatch.NewMethod[[]byte, []byte](protoProtocol, "laterOnce", dispatch.AtMostOnce)
)

// opaque passes bytes off as protobuf messages, which no wire looks into.
type opaque struct{}

func (opaque) Name() string                             { return "protobuf" }
func (opaque) Check(reflect.Type) error                 { return nil }
func (opaque) Append(buf []byte, v any) ([]byte, error) { return append(buf, v.([]byte)...), nil }

func (opaque) Decode(data []byte, into any) error {
	*into.(*[]byte) = bytes.Clone(data) // no protobuf message refers to the bytes that it came from
	return nil
}

func (h *handlers) protoRoutes() dispatch.Routes {
	return dispatch.Routes{
		protoPlain.Handle(h.now), protoIdempotent.Handle(h.now), protoOnce.Handle(h.now),
		protoLater.HandleLater(h.later), protoLaterOnce.HandleLater(h.later),
	}
}
