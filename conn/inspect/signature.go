package inspect

import (
	"fmt"
	"reflect"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
	"github.com/stagecoach/stagecoach/internal/syntax"
)

// Signature is one method of one service, as a server describes it.
type Signature struct {
	Service  string // its Spec.Name
	Protocol string
	Version  int
	Name     string
	Shape    dispatch.Shape
	Lane     string
	// Keyed methods need dispatch.Key. Builtin ones are this package's.
	Idempotent, AtMostOnce, Keyed, Builtin bool
	Request, Response                      Message
}

func (s Signature) String() string { return s.Protocol + "." + s.Name }

// Message is the shape of a request, a response or a stream's item.
type Message struct {
	Codec string
	// Types starts with the message's own type. They refer to each other by index,
	// so a type may contain itself.
	Types []Type
	// Schema is the codec's own description, if it has a method
	// Schema(reflect.Type) (name string, schema []byte). For protobuf it is a
	// FileDescriptorSet.
	Schema []byte `json:",omitempty"`
}

func describe(offered *bridge.Table) (list []Signature) {
	for _, e := range offered.Endpoints() {
		if !e.Builtin() {
			s := SignatureOf(e.Signature())
			s.Service, s.Keyed = e.Service().Spec().Name, e.Service().Keyed()
			list = append(list, s)
		}
	}
	for _, sig := range builtins() {
		if _, err := offered.Find(bridge.Route(sig, "")); err != nil {
			s := SignatureOf(sig)
			s.Builtin = true
			list = append(list, s)
		}
	}
	return list
}

// SignatureOf describes a declaration as a server would, less what only its service knows.
func SignatureOf(sig *dispatch.Signature) Signature {
	return Signature{
		Protocol: sig.Protocol.Name, Version: sig.Protocol.Version, Name: sig.Name, Shape: sig.Shape,
		Lane: sig.Lane.String(), Idempotent: sig.Idempotent, AtMostOnce: sig.AtMostOnce,
		Request:  messageOf(sig.Request, sig.RequestCodec, sig.Protocol.Codec),
		Response: messageOf(sig.Response, sig.ResponseCodec, sig.Protocol.Codec),
	}
}

// messageOf describes t as Opaque where it cannot do better, even if the codec
// panics, so that one method cannot hide the others.
func messageOf(t reflect.Type, name string, c codec.Codec) (m Message) {
	m = Message{Codec: name, Types: []Type{{Kind: Opaque, Name: t.String()}}}
	defer func() { _ = recover() }()
	if c == nil {
		c = codec.CBOR
	}
	if own, ok := c.(casesCodec); ok {
		w := typeWalk{format: syntax.CBOR, codec: own, seen: make(map[reflect.Type]int)}
		if c.Name() == syntax.JSON.String() {
			w.format = syntax.JSON
		}
		w.add(t)
		m.Types = w.types
	} else if c, ok := c.(schemaCodec); ok {
		m.Types[0].Name, m.Schema = c.Schema(t)
	}
	return m
}

// casesCodec is CBOR or JSON, with the sum types that have been declared for it.
type casesCodec interface {
	Cases(reflect.Type) map[string]reflect.Type
}

type schemaCodec interface {
	Schema(reflect.Type) (name string, schema []byte)
}

func schemaByName(offered *bridge.Table, name string) ([]byte, error) {
	for _, e := range offered.Endpoints() {
		c, ok := e.Signature().Protocol.Codec.(interface{ SchemaByName(string) []byte })
		if !ok {
			continue
		}
		if schema := c.SchemaByName(name); schema != nil {
			return schema, nil
		}
	}
	return nil, fmt.Errorf("%w: the server knows no type %.200q", dispatch.Invalid, name)
}
