package echo

import (
	"context"
	"crypto/tls"
	"net"
	"net/rpc"

	"github.com/stagecoach/stagecoach/bench/harness"
)

const netRPC = "net/rpc"

var netRPCPeer = Peer{Name: netRPC, Serve: serveNetRPC, Dial: dialNetRPC}

type netRPCEcho struct{ setup Setup }

func (e *netRPCEcho) Echo(request []byte, reply *[]byte) error {
	e.setup.work()
	*reply = request
	return nil
}

func serveNetRPC(s Setup, _ *tls.Config) (harness.Endpoint, error) {
	server := rpc.NewServer()
	if err := server.RegisterName("Echo", &netRPCEcho{s}); err != nil {
		return harness.Endpoint{}, err
	}
	return harness.AcceptEach(func(c net.Conn) { server.ServeConn(c) })
}

func dialNetRPC(_ Setup, e harness.Endpoint) (Client, error) {
	client, err := rpc.Dial("tcp", e.Addr)
	if err != nil {
		return nil, err
	}
	return func() (Caller, error) {
		var in, out []byte
		done := make(chan *rpc.Call, 1) // safe to reuse: a caller stops at its first error
		return func(ctx context.Context, request []byte) ([]byte, error) {
			in = request
			client.Go("Echo.Echo", &in, &out, done)
			select {
			case call := <-done:
				return out, call.Error
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}, nil
	}, nil
}
