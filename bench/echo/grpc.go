package echo

import (
	"context"
	"crypto/tls"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/mem"

	"github.com/stagecoach/stagecoach/bench/harness"
)

// GRPC is grpc-go's name in reports.
const GRPC = "grpc-go"

var grpcPeer = Peer{Name: GRPC, Serve: serveGRPC, Dial: dialGRPC}

const (
	// A static window is never the limit and needs no pings to estimate it. But it lets
	// large calls queue ahead of small ones, so mixed loads keep the dynamic default.
	grpcWindow     = 64 << 20
	grpcMaxMessage = 64 << 20
)

// grpcBuffer is large for one busy connection, and the default for many.
func grpcBuffer(s Setup) int {
	if s.Clients > 1 {
		return 32 << 10
	}
	return 256 << 10
}

// NewGRPCServer returns a server tuned for s. It reads messages into a
// *mem.Buffer, and sends a mem.Buffer or a *[]byte.
func NewGRPCServer(s Setup, config *tls.Config) *grpc.Server {
	options := []grpc.ServerOption{
		grpc.Creds(grpcCredentials(config)),
		grpc.ForceServerCodecV2(rawCodec{}),
		experimental.BufferPool(&grpcPool),
		grpc.NumStreamWorkers(grpcWorkers(s)),
		grpc.ReadBufferSize(grpcBuffer(s)),
		grpc.WriteBufferSize(grpcBuffer(s)),
		grpc.MaxRecvMsgSize(grpcMaxMessage),
	}
	if !s.Mixed {
		options = append(options, grpc.StaticStreamWindowSize(grpcWindow), grpc.StaticConnWindowSize(grpcWindow))
	}
	return grpc.NewServer(options...)
}

// grpcWorkers gives each call in flight a worker whose stack has already grown.
func grpcWorkers(s Setup) uint32 {
	return uint32(min(max(s.Clients, 1)*s.Callers, 1000)) + 1
}

// NewGRPCClient returns a client tuned for s. Its messages are *[]byte.
func NewGRPCClient(s Setup, e harness.Endpoint) (*grpc.ClientConn, error) {
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(grpcCredentials(e.TLS())),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(rawCodec{}), grpc.MaxCallRecvMsgSize(grpcMaxMessage)),
		experimental.WithBufferPool(&grpcPool),
		grpc.WithReadBufferSize(grpcBuffer(s)),
		grpc.WithWriteBufferSize(grpcBuffer(s)),
		grpc.WithDisableRetry(),
		grpc.WithNoProxy(),
	}
	if !s.Mixed {
		options = append(options, grpc.WithStaticStreamWindowSize(grpcWindow), grpc.WithStaticConnWindowSize(grpcWindow))
	}
	return grpc.NewClient("passthrough:///"+e.Addr, options...)
}

// NewPlainGRPCClient returns a client on grpc-go's defaults, apart from options.
func NewPlainGRPCClient(addr string, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	options = append(options, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	return grpc.NewClient("passthrough:///"+addr, options...)
}

func grpcCredentials(config *tls.Config) credentials.TransportCredentials {
	if config == nil {
		return insecure.NewCredentials()
	}
	return credentials.NewTLS(config)
}

func serveGRPC(s Setup, config *tls.Config) (harness.Endpoint, error) {
	echo := func(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		var body mem.Buffer
		if err := decode(&body); err != nil {
			return nil, err
		}
		s.work()
		return body, nil
	}
	server := NewGRPCServer(s, config)
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: "Echo",
		Methods:     []grpc.MethodDesc{{MethodName: "Echo", Handler: echo}},
	}, nil)
	return harness.Listen(server.Serve)
}

func dialGRPC(s Setup, e harness.Endpoint) (Client, error) {
	cc, err := NewGRPCClient(s, e)
	if err != nil {
		return nil, err
	}
	return func() (Caller, error) {
		var in, out []byte
		return func(ctx context.Context, request []byte) ([]byte, error) {
			in = request
			err := cc.Invoke(ctx, "/Echo/Echo", &in, &out)
			return out, err
		}, nil
	}, nil
}
