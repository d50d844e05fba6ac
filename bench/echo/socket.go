package echo

import (
	"context"
	"crypto/tls"
	"io"
	"net"

	"github.com/stagecoach/stagecoach/bench/harness"
)

// The floor: a connection for each caller, one write and one read on each
// side, and no framing. A library that batches its writes can beat it.
var socketPeer = Peer{Name: "socket", Floor: true, Serve: serveSocket, Dial: dialSocket}

func serveSocket(s Setup, _ *tls.Config) (harness.Endpoint, error) {
	return harness.AcceptEach(func(c net.Conn) {
		body := make([]byte, s.Size)
		for {
			if _, err := io.ReadFull(c, body); err != nil {
				break
			}
			s.work()
			if _, err := c.Write(body); err != nil {
				break
			}
		}
		_ = c.Close()
	})
}

func dialSocket(s Setup, e harness.Endpoint) (Client, error) {
	return func() (Caller, error) {
		c, err := net.Dial("tcp", e.Addr)
		if err != nil {
			return nil, err
		}
		reply := make([]byte, s.Size)
		return func(_ context.Context, request []byte) ([]byte, error) {
			if _, err := c.Write(request); err != nil {
				return nil, err
			}
			_, err := io.ReadFull(c, reply)
			return reply, err
		}, nil
	}, nil
}
