package echo

import (
	"context"
	"crypto/tls"
	"net"

	"storj.io/drpc"
	"storj.io/drpc/drpcconn"
	"storj.io/drpc/drpcmanager"
	"storj.io/drpc/drpcserver"
	"storj.io/drpc/drpcstream"

	"github.com/stagecoach/stagecoach/bench/harness"
)

// A drpc connection carries one call at a time, so each caller has its own.
var drpcPeer = Peer{Name: "drpc", Serve: serveDRPC, Dial: dialDRPC}

// drpcOptions lets a whole call go out in one frame and one write.
func drpcOptions(s Setup) drpcmanager.Options {
	return drpcmanager.Options{WriterBufferSize: s.Size + 1024, Stream: drpcstream.Options{SplitSize: -1}}
}

// drpcBytes encodes a *[]byte as itself.
type drpcBytes struct{}

func (drpcBytes) Marshal(m drpc.Message) ([]byte, error) { return *m.(*[]byte), nil }

func (drpcBytes) MarshalAppend(buf []byte, m drpc.Message) ([]byte, error) {
	return append(buf, *m.(*[]byte)...), nil
}

func (drpcBytes) Unmarshal(buf []byte, m drpc.Message) error {
	body := m.(*[]byte)
	*body = append((*body)[:0], buf...)
	return nil
}

// drpcEcho serves one connection, with one buffer.
type drpcEcho struct {
	setup Setup
	body  []byte
}

func (e *drpcEcho) HandleRPC(stream drpc.Stream, _ string) error {
	if err := stream.MsgRecv(&e.body, drpcBytes{}); err != nil {
		return err
	}
	e.setup.work()
	// The reply goes out with the end of the stream, in one write.
	stream.(*drpcstream.Stream).SetManualFlush(true)
	return stream.MsgSend(&e.body, drpcBytes{})
}

func serveDRPC(s Setup, _ *tls.Config) (harness.Endpoint, error) {
	return harness.AcceptEach(func(c net.Conn) {
		server := drpcserver.NewWithOptions(&drpcEcho{setup: s}, drpcserver.Options{Manager: drpcOptions(s)})
		_ = server.ServeOne(context.Background(), c) // the client reports any failure
	})
}

func dialDRPC(s Setup, e harness.Endpoint) (Client, error) {
	return func() (Caller, error) {
		c, err := net.Dial("tcp", e.Addr)
		if err != nil {
			return nil, err
		}
		client := drpcconn.NewWithOptions(c, drpcconn.Options{Manager: drpcOptions(s)})
		var in, out []byte
		return func(ctx context.Context, request []byte) ([]byte, error) {
			in = request
			err := client.Invoke(ctx, "/Echo/Echo", drpcBytes{}, &in, &out)
			return out, err
		}, nil
	}, nil
}
