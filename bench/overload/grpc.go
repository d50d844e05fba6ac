package overload

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stagecoach/stagecoach/bench/echo"
)

var grpcPeer = peer{echo.GRPC, serveGRPC, serveGRPCPool, dialGRPC}

func serveGRPC(methods map[string]handler) (string, error) {
	return serveGRPCPool(handlers, asMethods(methods))
}

// serveGRPCPool limits work with a semaphore, which a call leaves when its deadline passes.
func serveGRPCPool(handlers int, methods map[string]method) (string, error) {
	busy := make(chan struct{}, handlers)
	service := grpc.ServiceDesc{ServiceName: "Load"}
	for name, f := range methods {
		handle := func(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
			var request wrapperspb.BytesValue
			if err := decode(&request); err != nil {
				return nil, err
			}
			if name == work && handlers > 0 {
				select {
				case busy <- struct{}{}:
					defer func() { <-busy }()
				case <-ctx.Done():
					return nil, ctx.Err()
				}
			}
			response, err := f(ctx, request.Value)
			return wrapperspb.Bytes(response), err
		}
		service.Methods = append(service.Methods, grpc.MethodDesc{MethodName: name, Handler: handle})
	}
	server := grpc.NewServer()
	server.RegisterService(&service, nil)
	return echo.Listen(server.Serve)
}

func dialGRPC(addr string, through dialer) (client, error) {
	cc, err := grpc.NewClient("passthrough:///"+addr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithContextDialer(through))
	return func(ctx context.Context, method string, request []byte) ([]byte, error) {
		var response wrapperspb.BytesValue
		err := cc.Invoke(ctx, "/Load/"+method, wrapperspb.Bytes(request), &response)
		return response.Value, err
	}, err
}
