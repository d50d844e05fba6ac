package bridge

import (
	"context"
	"net"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/transport"
)

// Route returns a method's address at the named service.
func Route(method *dispatch.Signature, service string) codec.Route {
	return internals.Route(method, service)
}

// Encode returns the body of a call's request. buffer supplies the memory, given a
// hint of the size. A send keeps its body, so that a later Target gets the same
// bytes even if the sender has changed the request.
func Encode(call *dispatch.Call, buffer func(size int) []byte) ([]byte, *dispatch.Error) {
	return internals.Encode(call, buffer)
}

// Decode gives a call the body of its response.
func Decode(call *dispatch.Call, body []byte) *dispatch.Error { return internals.Decode(call, body) }

// FromHandlerOf reports whether ctx derives from that of a handler, a timer or a key's init in a
// service that has the protocol, in any version.
func FromHandlerOf(ctx context.Context, p dispatch.Protocol) bool {
	return internals.FromHandlerOf(ctx, p)
}

// OnSent has a client tell f the server's address, after each attempt of the call that
// went out on a connection. Copies of the call may do so at once.
func OnSent(call *dispatch.Call, f func(server net.Addr)) { *internals.OnSent(call) = f }

// Sent is the client's side of OnSent.
func Sent(call *dispatch.Call, on net.Conn) {
	if f := *internals.OnSent(call); f != nil && on != nil {
		f(on.RemoteAddr())
	}
}

// Letter describes a send as a dead letter.
func Letter(call *dispatch.Call) dispatch.Letter { return internals.Letter(call) }

// Stream returns the caller's end of the stream that call opens, or nil. A service
// in this process puts another in its place, so an interceptor asks after Do.
func Stream(call *dispatch.Call) *transport.StreamEnd { return internals.Stream(call) }

// EndStream ends a stream with err, or cleanly if that is nil.
func EndStream(end *transport.StreamEnd, err *dispatch.Error) {
	if err == nil {
		end.End(nil)
		return
	}
	end.End(err)
}

// StreamError returns the final error of a stream that is done, or nil for a clean end.
func StreamError(end *transport.StreamEnd) error { return internals.StreamError(end) }
