package web

import (
	"compress/gzip"
	"context"
	"io"
	"net/http"
	"strings"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/stagecoach/stagecoach/conn/internal/socket"
)

// format is what a request's content type says.
type format struct {
	json      bool // else protobuf
	enveloped bool // each message has a prefix of 5 bytes; else the body is the one message
	grpc      bool // the status goes in HTTP trailers
}

var formats = map[string]format{
	"application/json":           {json: true},
	"application/proto":          {},
	"application/connect+json":   {enveloped: true, json: true},
	"application/connect+proto":  {enveloped: true},
	"application/grpc-web":       {enveloped: true},
	"application/grpc-web+json":  {enveloped: true, json: true},
	"application/grpc-web+proto": {enveloped: true},
	"application/grpc":           {enveloped: true, grpc: true},
	"application/grpc+json":      {enveloped: true, grpc: true, json: true},
	"application/grpc+proto":     {enveloped: true, grpc: true},
}

func mediaType(r *http.Request) string {
	name, _, _ := strings.Cut(header(r, "Content-Type"), ";")
	return strings.ToLower(strings.TrimSpace(name))
}

func formatOf(r *http.Request) (f format, known bool) {
	f, known = formats[mediaType(r)]
	return f, known
}

// protocols is package connect's handlers, which serve all methods alike: they
// only frame bytes, and find their call in the context.
type protocols struct {
	bare, enveloped http.Handler
}

// compressAbove spares small replies the cost of gzip, which browsers always accept.
const compressAbove = 1 << 10

// newCompressor uses the quickest level, since the default one can cost several times the rest of a call.
func newCompressor() connect.Compressor {
	w, _ := gzip.NewWriterLevel(io.Discard, gzip.BestSpeed) // the level is valid
	return w
}

func newProtocols(buffers socket.Buffers) protocols {
	const procedure = "/any/method"
	options := connect.WithHandlerOptions(
		connect.WithCodec(bytesCodec{"proto", buffers}),
		connect.WithCodec(bytesCodec{"json", buffers}),
		connect.WithCompression("gzip",
			func() connect.Decompressor { return new(stillCompressed) },
			newCompressor),
		connect.WithCompressMinBytes(compressAbove),
		connect.WithRequestGate(func(ctx context.Context, _ connect.Spec, _ connect.Peer, _ http.Header) (context.Context, error) {
			c := callOf(ctx)
			return ctx, c.errorFor(c.begin(ctx))
		}),
	)
	unary := func(ctx context.Context, request *message) (*message, error) {
		c := callOf(ctx)
		response, err := c.unary(ctx, *request)
		return &response, c.errorFor(err)
	}
	// Enveloped calls of every shape look alike on the wire. connect's handler for a
	// duplex would refuse HTTP/1.1, so this one takes the stream from an interceptor.
	unreached := func(context.Context, *connect.Request[message], *connect.ServerStream[message]) error { return nil }
	return protocols{
		bare:      connect.NewUnaryHandlerSimple(procedure, unary, options),
		enveloped: connect.NewServerStreamHandler(procedure, unreached, options, connect.WithInterceptors(takeStream{})),
	}
}

// serve takes over r, which must be a copy.
func (p protocols) serve(c *call, r *http.Request) {
	r.Body = &c.body
	if name := mediaType(r); name != header(r, "Content-Type") {
		r.Header.Set("Content-Type", name)
	}
	delete(r.Header, "Grpc-Accept-Encoding") // as gRPC's servers do, compress only for a client that does
	if c.format.enveloped {
		p.enveloped.ServeHTTP(&c.response, r)
	} else {
		p.bare.ServeHTTP(&c.response, r)
	}
	c.response.finish()
}

// takeStream gives a call its stream in place of the handler.
type takeStream struct{ connect.Interceptor }

func (takeStream) WrapStreamingHandler(connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, stream connect.StreamingHandlerConn) error {
		c := callOf(ctx)
		return c.errorFor(c.enveloped(ctx, stream))
	}
}

// message is JSON or protobuf as it travels.
type message []byte

// bytesCodec copies messages, since connect reuses its buffers.
type bytesCodec struct {
	name    string
	buffers socket.Buffers
}

func (c bytesCodec) Name() string                  { return c.name }
func (c bytesCodec) Marshal(v any) ([]byte, error) { return c.MarshalAppend(nil, v) }

func (bytesCodec) MarshalAppend(buf []byte, v any) ([]byte, error) {
	if m, ok := v.(*message); ok {
		return append(buf, *m...), nil
	}
	return proto.MarshalOptions{}.MarshalAppend(buf, v.(proto.Message)) // the status of an error
}

func (c bytesCodec) Unmarshal(data []byte, into any) error {
	var buf []byte
	if len(data) > socket.LargeFrame {
		buf = c.buffers.Get(len(data))
	}
	*into.(*message) = append(buf, data...)
	return nil
}

// stillCompressed leaves gzip to body.inflate. connect would inflate a message outside
// the budget, and go on to its end even when it is over the limit.
type stillCompressed struct{ io.Reader }

func (*stillCompressed) Close() error { return nil }

func (s *stillCompressed) Reset(source io.Reader) error {
	s.Reader = source
	return nil
}
