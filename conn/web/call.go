package web

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/server"
	"github.com/stagecoach/stagecoach/conn/internal/socket"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
	"github.com/stagecoach/stagecoach/internal/chans"
)

// call is one HTTP request. Its goroutine owns it, except that the reader of a duplex
// owns the body.
type call struct {
	handler  *handler
	request  *http.Request
	format   format
	route    codec.Route
	body     body
	response response

	// begin sets these.
	exchange *server.Exchange
	mapping  *mapping // nil for protobuf, which passes as it is

	spent [2][]byte // the request and the reply of a call that has succeeded
}

type callKey struct{}

func callOf(ctx context.Context) *call { return ctx.Value(callKey{}).(*call) }

func newCall(h *handler, w http.ResponseWriter, r *http.Request, f format) *call {
	c := &call{handler: h, request: r, format: f, route: routeOf(r)}
	c.response = response{ResponseWriter: w, control: http.NewResponseController(w), grpc: f.grpc}
	c.body = body{call: c, limit: h.server.MaxBody()}
	// An HTTP server's own time-outs take the place of ours.
	own, _ := r.Context().Value(http.ServerContextKey).(*http.Server)
	if own == nil || own.ReadTimeout <= 0 {
		c.body.patience = h.server.StallLimit()
	}
	if own == nil || own.WriteTimeout <= 0 {
		c.response.patience = h.server.StallLimit()
	}
	return c
}

// begin runs before any of the body is read.
func (c *call) begin(ctx context.Context) *dispatch.Error {
	c.body.ctx = ctx
	request, err := requestOf(c.request, c.route)
	if err != nil {
		return err
	}
	c.exchange, err = c.handler.server.Begin(ctx, callerOf(c.request), request)
	if err != nil {
		err.Message = strings.Replace(err.Message, "use dispatch.Key", "send the header "+keyHeader, 1)
		return err
	}
	switch sig := c.exchange.Signature(); {
	case sig.Shape != dispatch.Unary && !c.format.enveloped:
		return invalid("%v is a %s; use a gRPC, gRPC-Web or Connect client, or Content-Type: application/connect+json", sig, sig.Shape)
	case c.format.json:
		c.mapping, err = c.handler.mappings.of(sig)
	case !isProtobuf(sig):
		return invalid("%v has no protobuf messages; call it with JSON", sig)
	}
	return err
}

func isProtobuf(sig *dispatch.Signature) bool {
	return sig.RequestCodec == "protobuf" && sig.ResponseCodec == "protobuf"
}

func (c *call) end() {
	if c.exchange != nil {
		c.exchange.End()
	}
	for _, buf := range c.spent {
		if len(buf) > socket.LargeFrame {
			c.handler.server.Buffers().Put(buf)
		}
	}
}

func (c *call) unary(ctx context.Context, request message) (message, *dispatch.Error) {
	body, err := c.bodyOf(request)
	if err != nil {
		return nil, err
	}
	body, err = c.exchange.Call(ctx, body)
	if err != nil {
		return nil, err
	}
	if c.mapping == nil { // no protobuf message refers to the bytes that it came from
		c.spent = [...][]byte{request, body}
	}
	return c.messageOf(body, dispatch.Failed)
}

// enveloped serves a method of any shape.
func (c *call) enveloped(ctx context.Context, stream connect.StreamingHandlerConn) *dispatch.Error {
	shape := c.exchange.Signature().Shape
	if shape == dispatch.TwoWay {
		return c.duplex(ctx, stream)
	}
	request, err := c.receiveOnly(stream)
	if err != nil {
		return err
	}
	if shape == dispatch.Unary {
		response, err := c.unary(ctx, request)
		if err != nil {
			return err
		}
		return send(stream, &response)
	}
	body, err := c.bodyOf(request)
	if err != nil {
		return err
	}
	if err := c.exchange.Open(ctx, body); err != nil {
		return err
	}
	return c.sendItems(ctx, stream)
}

// receive returns the next message, or false at the end of the request.
func (c *call) receive(stream connect.StreamingHandlerConn) (m message, ok bool, _ *dispatch.Error) {
	switch err := stream.Receive(&m); {
	case c.body.failure != nil:
		return nil, false, c.body.failure
	case errors.Is(err, io.EOF):
		return nil, false, nil
	case err != nil:
		return nil, false, invalid("a message is malformed: %v", err)
	}
	return m, true, nil
}

func (c *call) receiveOnly(stream connect.StreamingHandlerConn) (message, *dispatch.Error) {
	request, first, err := c.receive(stream)
	if err != nil {
		return nil, err
	}
	_, second, err := c.receive(stream)
	if err == nil && (!first || second) {
		err = invalid("%v takes exactly one message", c.exchange.Signature())
	}
	return request, err
}

func send(stream connect.StreamingHandlerConn, m any) *dispatch.Error {
	if err := stream.Send(m); err != nil {
		return dispatch.Errorf(dispatch.Canceled, dispatch.Unknown, "writing a message: %v", err)
	}
	return nil
}

// sendItems writes an open stream's items until it ends. It flushes once for all that
// were waiting.
func (c *call) sendItems(ctx context.Context, stream connect.StreamingHandlerConn) *dispatch.Error {
	c.response.patience = 0 // a caller may take its time over items
	if err := send(stream, nil); err != nil {
		return err
	}
	for {
		c.response.flush()
		items, more, final := c.exchange.Next(ctx)
		for _, item := range items {
			m, err := c.messageOf(item, dispatch.Unknown)
			if err == nil {
				err = send(stream, &m)
			}
			if err != nil {
				return err
			}
		}
		if !more {
			return final
		}
	}
}

func (c *call) duplex(ctx context.Context, stream connect.StreamingHandlerConn) *dispatch.Error {
	if c.request.ProtoMajor < 2 {
		if c.response.control.EnableFullDuplex() != nil {
			return invalid("%v is a duplex, which needs HTTP/2 here", c.exchange.Signature())
		}
		c.response.Header().Set("Connection", "close") // an interrupted read spoils the connection
	}
	if err := c.exchange.Open(ctx, nil); err != nil {
		return err
	}

	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	finished := make(chan struct{})
	read := func(ctx context.Context) {
		defer close(finished)
		c.body.ctx = ctx
		if err := c.feedItems(ctx, stream); err != nil && ctx.Err() == nil {
			abort(bridge.WithOutcome(err, dispatch.Unknown))
		}
	}
	stop, err := c.exchange.StartReader(read, func() {
		if !chans.IsClosed(finished) {
			c.interruptRead()
		}
	})
	if err != nil {
		return err
	}
	defer stop()

	err = c.sendItems(ctx, stream)
	if cause, aborted := errors.AsType[*dispatch.Error](context.Cause(ctx)); aborted && err != nil {
		return cause
	}
	return err
}

// feedItems gives the handler of a duplex the caller's items, as it makes room for them.
func (c *call) feedItems(ctx context.Context, stream connect.StreamingHandlerConn) *dispatch.Error {
	for ctx.Err() == nil {
		m, ok, err := c.receive(stream)
		if err != nil {
			return err
		}
		if !ok {
			c.exchange.CloseSend()
			break
		}
		body, err := c.bodyOf(m)
		if err != nil {
			return err
		}
		if open := c.exchange.Send(ctx, body); !open {
			break
		}
	}
	return nil
}

func (c *call) interruptRead() {
	if c.request.ProtoMajor < 2 {
		_ = c.response.control.SetReadDeadline(time.Now()) // it works wherever full duplex does
	} else {
		c.request.Body.Close()
	}
}

// bodyOf turns a caller's message into the body of a request or an item.
func (c *call) bodyOf(m message) ([]byte, *dispatch.Error) {
	plain, err := c.body.inflate(m)
	if err != nil || c.mapping == nil {
		return plain, err
	}
	return c.mapping.encode(plain, &c.body)
}

// messageOf is the reverse, for a response or an item.
func (c *call) messageOf(body []byte, outcome dispatch.Outcome) (message, *dispatch.Error) {
	if c.mapping == nil {
		return body, nil
	}
	text, err := c.mapping.response.Decode(body)
	if err != nil {
		return nil, dispatch.Errorf(dispatch.Internal, outcome, "%v ran, but its response has no JSON form: %v", c.exchange.Signature(), err)
	}
	return text, nil
}
