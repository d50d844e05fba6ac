package conntest

import (
	"testing"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

// Remote returns a target that reaches services through a real client, wire and
// server, on a Network of their own. The client and the server are children of
// parent, and end with it.
func Remote(t testing.TB, parent actor.Parent, services ...*dispatch.Service) dispatch.Target {
	t.Helper()
	network := NewNetwork(t)
	server, err := conn.Serve(parent, network.Listen("127.0.0.1:0"), conn.ServerConfig{}, services...)
	if err != nil {
		t.Fatalf("conntest: %v", err)
	}
	client, err := conn.Dial(parent, server.Addr().String(), conn.ClientConfig{Dialer: network.Dial})
	if err != nil {
		t.Fatalf("conntest: %v", err)
	}
	return client
}
