package dispatch

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/stagecoach/stagecoach/codec"
)

// Protocol is a named, versioned set of methods. A caller and a service must
// agree on the version exactly; a service may handle several.
type Protocol struct {
	Name    string
	Version int
	// Codec encodes the bodies. By default []byte and string travel as they
	// are, and other values as CBOR.
	Codec codec.Codec
}

// Signature is the declaration of a method or a stream, without its Go types.
// It is shared and never changed.
type Signature struct {
	Protocol   Protocol
	Name       string
	Shape      Shape
	Idempotent bool
	AtMostOnce bool
	Lane       Lane
	// Request and Response are what goes to the service and what comes back: for
	// a stream, its items.
	Request, Response reflect.Type
	// RequestCodec and ResponseCodec name their encodings.
	RequestCodec, ResponseCodec string

	route       codec.Route
	decodedSize func(request []byte) int
	unusable    error // why it cannot cross a wire
}

func (s *Signature) String() string { return s.Protocol.Name + "." + s.Name }

// routeAt returns the method's address at the named service.
func (s *Signature) routeAt(service string) codec.Route {
	r := s.route
	r.Service = service
	return r
}

// Shape says how many messages go each way.
type Shape string

const (
	Unary    Shape = "method" // one request, one response
	Streamed Shape = "stream" // one request, many responses
	TwoWay   Shape = "duplex" // many each way
)

// Declaration is a Method, a Stream or a Duplex.
type Declaration interface {
	Signature() *Signature
}

// Option qualifies a method: Idempotent, AtMostOnce, or a Lane.
type Option interface {
	apply(*Signature)
}

type repeat uint8

const (
	// Idempotent says that running twice does no harm, so a call whose outcome
	// is unknown may be repeated.
	Idempotent repeat = iota
	// AtMostOnce makes the service remember each result for a while. A call
	// whose reply was lost is then repeated safely: it gets the first result, or
	// stays Unknown, and never runs twice.
	AtMostOnce
)

func (r repeat) apply(s *Signature) {
	s.Idempotent, s.AtMostOnce = r == Idempotent, r == AtMostOnce
}

// Lane is a class of calls with its own queue, and in a Pool its own handlers,
// so that a flood in one lane holds up no other. Order holds within a lane.
type Lane uint8

const (
	Normal Lane = iota
	Priority
	Replication
	lanes = iota
)

func (l Lane) apply(s *Signature) { s.Lane = l.known() }

func (l Lane) known() Lane {
	if l >= lanes {
		return Normal
	}
	return l
}

func (l Lane) String() string { return [lanes]string{"normal", "priority", "replication"}[l.known()] }

// declaration is what methods and streams share.
type declaration[Req, Res any] struct {
	sig *Signature
	req codec.Body[Req]
	res codec.Body[Res]
}

func declare[Req, Res any](p Protocol, name string, shape Shape, options []Option) *declaration[Req, Res] {
	req, reqErr := codec.For[Req](p.Codec)
	res, resErr := codec.For[Res](p.Codec)
	sig := &Signature{
		Protocol: p, Name: name, Shape: shape,
		Request: reflect.TypeFor[Req](), Response: reflect.TypeFor[Res](),
		RequestCodec: req.Name(), ResponseCodec: res.Name(),
		route:       codec.Route{Protocol: p.Name, Version: p.Version, Method: name, Codec: req.Name()},
		decodedSize: req.DecodedSize,
	}
	if res.Name() != req.Name() {
		sig.route.Codec += "/" + res.Name()
	}
	if err := errors.Join(reqErr, resErr); err != nil {
		sig.unusable = fmt.Errorf("%v works only in process: %w", sig, err)
	}
	for _, o := range options {
		o.apply(sig)
	}
	return &declaration[Req, Res]{sig, req, res}
}

// Signature returns the declaration without its Go types.
func (d *declaration[Req, Res]) Signature() *Signature { return d.sig }
