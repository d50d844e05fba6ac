package echo

import (
	"context"
	"crypto/tls"
	"net"

	"github.com/containerd/ttrpc"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stagecoach/stagecoach/bench/harness"
)

// ttrpc takes only protobuf messages, and has nothing to tune.
var ttrpcPeer = Peer{Name: "ttrpc", Serve: serveTTRPC, Dial: dialTTRPC}

func serveTTRPC(s Setup, _ *tls.Config) (harness.Endpoint, error) {
	server, err := ttrpc.NewServer()
	if err != nil {
		return harness.Endpoint{}, err
	}
	echo := func(_ context.Context, decode func(any) error) (any, error) {
		var body wrapperspb.BytesValue
		if err := decode(&body); err != nil {
			return nil, err
		}
		s.work()
		return &body, nil
	}
	server.RegisterService("Echo", &ttrpc.ServiceDesc{Methods: map[string]ttrpc.Method{"Echo": echo}})
	return harness.Listen(func(l net.Listener) error { return server.Serve(context.Background(), l) })
}

func dialTTRPC(_ Setup, e harness.Endpoint) (Client, error) {
	c, err := net.Dial("tcp", e.Addr)
	if err != nil {
		return nil, err
	}
	client := ttrpc.NewClient(c)
	return func() (Caller, error) {
		var in, out wrapperspb.BytesValue
		return func(ctx context.Context, request []byte) ([]byte, error) {
			in.Value = request
			err := client.Call(ctx, "Echo", "Echo", &in, &out)
			return out.Value, err
		}, nil
	}, nil
}
