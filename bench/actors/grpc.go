package actors

import (
	"cmp"
	"context"
	"strconv"

	"google.golang.org/grpc"

	"github.com/stagecoach/stagecoach/bench/echo"
	"github.com/stagecoach/stagecoach/bench/harness"
)

func serveGRPCFeed(items *feed) (harness.Endpoint, error) {
	send := func(_ any, stream grpc.ServerStream) error {
		var request []byte
		if err := stream.RecvMsg(&request); err != nil {
			return err
		}
		n, err := strconv.Atoi(string(request))
		for i := 0; i < n && err == nil; i++ {
			err = stream.SendMsg(items.item(i))
		}
		return err
	}
	server := echo.NewGRPCServer(echo.Setup{Callers: 1}, nil)
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: "Feed",
		Streams:     []grpc.StreamDesc{{StreamName: "Feed", Handler: send, ServerStreams: true}},
	}, nil)
	return harness.Listen(server.Serve)
}

func dialGRPCFeed(e harness.Endpoint) (openStream, error) {
	cc, err := echo.NewGRPCClient(echo.Setup{Callers: 1}, e)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, n int) (func() ([]byte, error), error) {
		stream, err := cc.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, "/Feed/Feed")
		if err != nil {
			return nil, err
		}
		request := []byte(strconv.Itoa(n))
		var item []byte
		return func() ([]byte, error) {
			err := stream.RecvMsg(&item)
			return item, err
		}, cmp.Or(stream.SendMsg(&request), stream.CloseSend())
	}, nil
}
