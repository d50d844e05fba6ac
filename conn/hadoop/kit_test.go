package hadoop_test

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/hadoop"
	"github.com/stagecoach/stagecoach/conn/hadoop/writable"
	"github.com/stagecoach/stagecoach/conn/hbase"
	"github.com/stagecoach/stagecoach/conn/internal/javarpc"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/examples/hadoop/echo"
)

var (
	bank    = dispatch.Protocol{Name: "bank", Version: 1, Codec: writable.Codec}
	ask     = dispatch.NewMethod[string, string](bank, "ask")
	deposit = dispatch.NewMethod[string, string](bank, "deposit", dispatch.AtMostOnce)
)

// serve offers the echo service and routes on all three wires.
func serve(t testing.TB, sys *actor.System, cfg conn.ServerConfig, routes ...dispatch.Route) *conn.Server {
	service, err := echo.Start(sys)
	require.NoError(t, err)
	services := []*dispatch.Service{service}
	if len(routes) > 0 {
		service, err := dispatch.Pool(sys, dispatch.Spec{}, routes...)
		require.NoError(t, err)
		services = append(services, service)
	}
	cfg.Wires = []conn.Wire{conn.Native, echo.Wire, hbase.Wire{}}
	srv, err := conn.Listen(sys, "127.0.0.1:0", cfg, services...)
	require.NoError(t, err)
	return srv
}

func dial(t testing.TB, sys *actor.System, address string, cfg conn.ClientConfig) *conn.Client {
	if cfg.Wire == nil {
		cfg.Wire = hadoop.Wire{User: "alice", Protocol: echo.Writable.Name}
	}
	peer, err := conn.Dial(sys, address, cfg)
	require.NoError(t, err)
	return peer
}

// pair returns a client, which does not retry, of a new server.
func pair(t testing.TB, cfg conn.ServerConfig, routes ...dispatch.Route) *conn.Client {
	sys := actortest.NewSystem(t)
	return dial(t, sys, serve(t, sys, cfg, routes...).Addr().String(), conn.ClientConfig{Attempts: 1})
}

func assertError(t testing.TB, err error, code dispatch.Code, outcome dispatch.Outcome, text string) {
	t.Helper()
	assert.ErrorIs(t, err, code)
	assert.Equal(t, outcome, dispatch.OutcomeOf(err), "%v", err)
	assert.ErrorContains(t, err, text)
}

// capture returns the bytes that passed between Hadoop 3.4.2's client and server.
func capture(t testing.TB, name string) (client, server []byte) {
	text, err := os.ReadFile("testdata/captures/" + name + ".txt")
	require.NoError(t, err)
	for line := range strings.Lines(string(text)) {
		words := strings.Fields(line)
		if len(words) < 2 || words[0] == "#" {
			continue
		}
		b, err := hex.DecodeString(words[1])
		require.NoError(t, err)
		if words[0] == "C" {
			client = append(client, b...)
		} else {
			server = append(server, b...)
		}
	}
	return client, server
}

func connect(t testing.TB, srv *conn.Server, greeting []byte) net.Conn {
	c, err := net.Dial("tcp", srv.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { c.Close() })
	require.NoError(t, c.SetDeadline(time.Now().Add(20*time.Second)))
	_, err = c.Write(greeting)
	require.NoError(t, err)
	return c
}

// script returns the address of a server that runs f on one connection.
func script(t testing.TB, f func(net.Conn)) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	return scriptOn(t, l, f)
}

func scriptOn(t testing.TB, l net.Listener, f func(net.Conn)) string {
	done := make(chan struct{})
	t.Cleanup(func() { l.Close(); <-done })
	go func() {
		defer close(done)
		if c, err := l.Accept(); err == nil {
			defer c.Close()
			_ = c.SetDeadline(time.Now().Add(20 * time.Second))
			f(c)
			_ = c.(interface{ CloseWrite() error }).CloseWrite()
			_, _ = io.Copy(io.Discard, c)
		}
	}()
	return l.Addr().String()
}

func frame(parts ...[]byte) []byte {
	content := bytes.Join(parts, nil)
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(content))), content...)
}

// header reads a frame, and returns its header.
func header(t testing.TB, r io.Reader) javarpc.Fields {
	data, err := javarpc.ReadFrame(r)
	assert.NoError(t, err)
	message, _, err := javarpc.Delimited(data)
	assert.NoError(t, err)
	return javarpc.Read(message)
}
