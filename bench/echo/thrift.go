package echo

import (
	"cmp"
	"context"
	"crypto/tls"

	"github.com/apache/thrift/lib/go/thrift"

	"github.com/stagecoach/stagecoach/bench/harness"
)

// A Thrift connection carries one call at a time, so each caller has its own.
// It uses the binary protocol on a buffered transport, which copies least.
var thriftPeer = Peer{Name: "thrift", Serve: serveThrift, Dial: dialThrift}

// thriftBuffer lets a small call go out in one write. Large bodies bypass the buffer.
func thriftBuffer(s Setup) int { return min(s.Size+1024, 64<<10) }

// thriftBody is the arguments or the result of `binary echo(1: binary body)`.
type thriftBody struct {
	field int16 // 1 in arguments, 0 in a result
	bytes []byte
}

func (b *thriftBody) Write(ctx context.Context, p thrift.TProtocol) error {
	return cmp.Or(
		p.WriteStructBegin(ctx, "echo"),
		p.WriteFieldBegin(ctx, "body", thrift.STRING, b.field),
		p.WriteBinary(ctx, b.bytes),
		p.WriteFieldEnd(ctx),
		p.WriteFieldStop(ctx),
		p.WriteStructEnd(ctx),
	)
}

func (b *thriftBody) Read(ctx context.Context, p thrift.TProtocol) error {
	if _, err := p.ReadStructBegin(ctx); err != nil {
		return err
	}
	for {
		_, kind, field, err := p.ReadFieldBegin(ctx)
		switch {
		case err != nil:
			return err
		case kind == thrift.STOP:
			return p.ReadStructEnd(ctx)
		case kind == thrift.STRING && field == b.field:
			b.bytes, err = p.ReadBinary(ctx)
		default:
			err = p.Skip(ctx, kind)
		}
		if err = cmp.Or(err, p.ReadFieldEnd(ctx)); err != nil {
			return err
		}
	}
}

// thriftEcho does what a generated processor does, less the goroutine
// that one starts for each call to check that the client is still there.
type thriftEcho struct{ setup Setup }

func (thriftEcho) ProcessorMap() map[string]thrift.TProcessorFunction  { return nil }
func (thriftEcho) AddToProcessorMap(string, thrift.TProcessorFunction) {}

func (e thriftEcho) Process(ctx context.Context, in, out thrift.TProtocol) (bool, thrift.TException) {
	name, _, sequence, err := in.ReadMessageBegin(ctx)
	if err != nil {
		return false, thrift.WrapTException(err)
	}
	args := thriftBody{field: 1}
	if err := cmp.Or(args.Read(ctx, in), in.ReadMessageEnd(ctx)); err != nil {
		return false, thrift.WrapTException(err)
	}
	e.setup.work()
	result := thriftBody{bytes: args.bytes}
	err = cmp.Or(
		out.WriteMessageBegin(ctx, name, thrift.REPLY, sequence),
		result.Write(ctx, out),
		out.WriteMessageEnd(ctx),
		out.Flush(ctx),
	)
	return err == nil, thrift.WrapTException(err)
}

func serveThrift(s Setup, _ *tls.Config) (harness.Endpoint, error) {
	socket, err := thrift.NewTServerSocket(harness.Loopback)
	if err != nil {
		return harness.Endpoint{}, err
	}
	server := thrift.NewTSimpleServer4(thriftEcho{s}, socket,
		thrift.NewTBufferedTransportFactory(thriftBuffer(s)), thrift.NewTBinaryProtocolFactoryConf(nil))
	if err := server.Listen(); err != nil {
		return harness.Endpoint{}, err
	}
	go harness.MustRun(server.AcceptLoop)
	return harness.Endpoint{Addr: socket.Addr().String()}, nil
}

func dialThrift(s Setup, e harness.Endpoint) (Client, error) {
	return func() (Caller, error) {
		// Thrift looks at a context's deadline only when the socket times out.
		config := &thrift.TConfiguration{SocketTimeout: harness.CallTimeout}
		transport := thrift.NewTBufferedTransport(thrift.NewTSocketConf(e.Addr, config), thriftBuffer(s))
		if err := transport.Open(); err != nil {
			return nil, err
		}
		protocol := thrift.NewTBinaryProtocolConf(transport, config)
		client := thrift.NewTStandardClient(protocol, protocol)
		args, result := thriftBody{field: 1}, thriftBody{}
		return func(ctx context.Context, request []byte) ([]byte, error) {
			args.bytes = request
			_, err := client.Call(ctx, "echo", &args, &result)
			return result.bytes, err
		}, nil
	}, nil
}
