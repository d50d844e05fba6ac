package overload

import (
	"context"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stagecoach/stagecoach/bench/echo"
	"github.com/stagecoach/stagecoach/bench/harness"
)

var grpcPeer = peer{echo.GRPC, serveGRPC, dialGRPC}

func serveGRPC(handlers int, methods map[string]method) (harness.Endpoint, error) {
	var described []grpc.MethodDesc
	for name, f := range methods {
		if name == work && handlers > 0 {
			f = limited(handlers, f)
		}
		described = append(described, grpcBytesMethod(name, f))
	}
	return offerGRPC(described...)
}

// limited puts f behind a semaphore, which a call leaves when its deadline passes.
func limited(handlers int, f method) method {
	busy := make(chan struct{}, handlers)
	return func(ctx context.Context, request []byte) ([]byte, error) {
		select {
		case busy <- struct{}{}:
			defer func() { <-busy }()
			return f(ctx, request)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func offerGRPC(methods ...grpc.MethodDesc) (harness.Endpoint, error) {
	server := grpc.NewServer()
	server.RegisterService(&grpc.ServiceDesc{ServiceName: "Load", Methods: methods}, nil)
	return harness.Listen(server.Serve)
}

func grpcBytesMethod(name string, f method) grpc.MethodDesc {
	return grpcMethod(name, func(ctx context.Context, request *wrapperspb.BytesValue) ([]byte, error) {
		return f(ctx, request.Value)
	})
}

func grpcMethod[Req any](name string, f func(context.Context, *Req) ([]byte, error)) grpc.MethodDesc {
	return grpc.MethodDesc{MethodName: name, Handler: func(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		request := new(Req)
		if err := decode(request); err != nil {
			return nil, err
		}
		response, err := f(ctx, request)
		return wrapperspb.Bytes(response), err
	}}
}

func newGRPCClient(addr string, through dialer) (*grpc.ClientConn, error) {
	return echo.NewPlainGRPCClient(addr, grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) {
		return through(ctx, "tcp", addr)
	}))
}

func dialGRPC(addr string, through dialer) (client, error) {
	cc, err := newGRPCClient(addr, through)
	return func(ctx context.Context, method string, request []byte) ([]byte, error) {
		var response wrapperspb.BytesValue
		err := cc.Invoke(ctx, "/Load/"+method, wrapperspb.Bytes(request), &response)
		return response.Value, err
	}, err
}
