package hadoop_test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/conntest/javapeer"
	"github.com/stagecoach/stagecoach/conn/hadoop"
	"github.com/stagecoach/stagecoach/conn/hadoop/writable"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/examples/hadoop/echo"
	"github.com/stagecoach/stagecoach/registry"
)

func TestJava(t *testing.T) {
	javapeer.Require(t)
	java, err := javapeer.Echo.Serve(javapeer.Quick, "-Dtokens=true", "server", "0") // it offers TOKEN and SIMPLE
	require.NoError(t, err)
	defer java.Close()

	t.Run("our client passes every scenario against Java's server", func(t *testing.T) {
		scenarios(t, java.Addr)
	})
	t.Run("Java's client sees no difference between the servers", func(t *testing.T) {
		callers := make(chan string, 16)
		srv := serve(t, actortest.NewSystem(t), conn.ServerConfig{Authorize: func(info dispatch.Info) error {
			if caller, ok := info.Headers[hadoop.CallerContext]; ok {
				callers <- caller
			}
			return nil
		}})
		_, port, _ := net.SplitHostPort(srv.Addr().String())
		want, got := javaClient(t, java.Port), javaClient(t, port)
		require.Len(t, want, 28)
		assert.Equal(t, "OK 3200", want["pb-threads"])
		assert.Equal(t, "OK 3200", want["w-threads"])
		assert.Equal(t, "ERR ERROR_APPLICATION java.io.FileNotFoundException: boom", want["pb-error"])

		// Hadoop 3.4.2 fails to build its own answer to this one.
		assert.Contains(t, want["pb-meta-versions"], "UninitializedMessageException")
		want["pb-meta-versions"] = `OK protocolVersions { rpcKind: "RPC_PROTOCOL_BUFFER" versions: 1 }`
		assert.Equal(t, want, got)
		require.Len(t, callers, 1)
		assert.Equal(t, "job-42", <-callers)
	})
	t.Run("our client follows the active one of two Java servers", func(t *testing.T) {
		other, err := javapeer.Echo.Serve(javapeer.Quick, "server", "0")
		require.NoError(t, err)
		defer other.Close()
		sys := actortest.NewSystem(t)
		become := func(s *javapeer.Server, role string) {
			_, err := echo.Say(t.Context(), dial(t, sys, s.Addr, conn.ClientConfig{}), "become:"+role)
			require.NoError(t, err)
		}
		either, err := registry.LookupIn(sys, registry.Fixed(java.Addr, other.Addr), "echo", registry.Config{Client: conn.ClientConfig{Wire: hadoop.Wire{}}})
		require.NoError(t, err)
		for _, pair := range [][2]*javapeer.Server{{java, other}, {other, java}, {java, other}} {
			active, standby := pair[0], pair[1]
			become(standby, "standby")
			become(active, "active")
			for range 5 {
				check(t, either, echo.Hello, new("port"), &active.Port)
			}
		}
		become(java, "standby")
		var waiting sync.WaitGroup // with no active server, a call waits for one
		waiting.Go(func() { check(t, either, echo.Hello, new("port"), &other.Port) })
		time.Sleep(200 * time.Millisecond)
		become(other, "active")
		waiting.Wait()
	})
}

// javaClient returns the result of each scenario. Of an error it keeps the code, the
// class, and the message if a handler chose it.
func javaClient(t *testing.T, port string) map[string]string {
	lines, err := javapeer.Echo.Run(t.Context(), javapeer.Quick, "client", "127.0.0.1", port)
	require.NoError(t, err)
	results := make(map[string]string)
	for _, line := range lines {
		name, result, _ := strings.Cut(strings.TrimSpace(line), " ")
		if strings.HasPrefix(result, "ERR") && !strings.HasSuffix(result, ": boom") && !strings.HasSuffix(result, ": not active") {
			result, _, _ = strings.Cut(result, ": ")
		}
		results[name] = result
	}
	return results
}

func TestOurClientPassesEveryScenarioAgainstOurServer(t *testing.T) {
	scenarios(t, serve(t, actortest.NewSystem(t), conn.ServerConfig{}).Addr().String())
}

func check[Req, Res any](t *testing.T, peer dispatch.Target, m dispatch.Method[Req, Res], req Req, want Res) {
	t.Helper()
	got, err := m.Call(t.Context(), peer, req)
	assert.NoError(t, err, m.Signature())
	assert.Equal(t, want, got, m.Signature())
}

// scenarios are those of Echo.java's client.
func scenarios(t *testing.T, address string) {
	ctx, sys := t.Context(), actortest.NewSystem(t)
	peer := dial(t, sys, address, conn.ClientConfig{Attempts: 2})
	say := func(ctx context.Context, s, want string) {
		t.Helper()
		got, err := echo.Say(ctx, peer, s)
		assert.NoError(t, err)
		assert.Equal(t, want, got)
	}
	big := strings.Repeat("x", 200_000)
	say(ctx, "hello", "hello")
	say(ctx, big, big)
	say(ctx, "whoami", "alice (auth:SIMPLE)")
	say(dispatch.WithHeader(ctx, hadoop.CallerContext, "job-42"), "hello", "hello")
	_, err := echo.Say(ctx, dial(t, sys, address, conn.ClientConfig{PeerTimeout: 2 * time.Second}), "sleep:1000") // long enough for pings
	assert.NoError(t, err)

	check(t, peer, echo.Hello, new("hello"), new("hello"))
	check(t, peer, echo.Hello, nil, nil)
	check(t, peer, echo.Hello, new("\x00é😀"), new("\x00é😀"))
	check(t, peer, echo.Hello, new(strings.Repeat("€", writable.MaxString)), new(strings.Repeat("€", writable.MaxString)))
	check(t, peer, echo.Nothing, struct{}{}, struct{}{})
	check(t, peer, echo.Add, echo.Terms{A: 2, B: -5}, -3)
	check(t, peer, echo.Bytes, []byte{1, 255}, []byte{1, 255})
	check(t, peer, echo.Strings, []string{"a", ""}, []string{"a", ""})
	check(t, peer, echo.Text, writable.Text(big+"😀"), writable.Text(big+"😀"))
	check(t, peer, echo.Next, 41, 42)
	check(t, peer, echo.Describe,
		echo.Sundries{Boolean: true, Byte: -1, Char: 'A', Short: -2, Float: 1.5, Double: -2.25, Rows: [][]int64{{1, -1}, {}}, Unit: "DAYS"},
		"true -1 A -2 1.5 -2.25 [[1 -1] []] DAYS")
	_, err = echo.Hello.Call(ctx, peer, new(big[:30_000]))
	assertError(t, err, dispatch.Invalid, dispatch.NotRun, "use writable.Text")

	check(t, peer, hadoop.GetProtocolVersion, hadoop.VersionQuery{Protocol: echo.Writable.Name, ClientVersion: 1}, 1)
	signature, err := hadoop.GetProtocolSignature.Call(ctx, peer, hadoop.SignatureQuery{Protocol: echo.Writable.Name, ClientVersion: 1})
	assert.NoError(t, err)
	assert.EqualValues(t, 1, signature.Version)
	for _, c := range []struct {
		class  string
		method dispatch.Declaration
		want   bool
	}{
		{"Echo$Pb", echo.Refresh, true}, {"Echo$Hello", echo.Describe, true}, {"Echo$Hello", echo.Nothing, true},
		{"Echo$Hello", dispatch.NewMethod[int32, int32](echo.Writable, "add"), false},
	} {
		got, err := hadoop.Supports(ctx, peer, c.class, c.method)
		assert.NoError(t, err)
		assert.Equal(t, c.want, got, c.method.Signature())
	}

	pb := func(protocol string, version int, method, s string) error {
		p := dispatch.Protocol{Name: protocol, Version: version, Codec: echo.Protobuf.Codec}
		m := dispatch.NewMethod[echo.Request, echo.Response](p, method)
		_, err := m.Call(ctx, peer, echo.Request(s))
		return err
	}
	w := func(protocol string, version int, method, s string) error {
		_, err := dispatch.NewMethod[string, string](dispatch.Protocol{Name: protocol, Version: version, Codec: writable.Codec}, method).Call(ctx, peer, s)
		return err
	}
	const ipc = "org.apache.hadoop.ipc."
	for _, c := range []struct {
		err     error
		code    dispatch.Code
		outcome dispatch.Outcome
		class   dispatch.Kind
	}{
		{pb("echo.Echo", 1, "refresh", "fail"), dispatch.Application, dispatch.Failed, echo.ErrNotFound},
		{pb("echo.Echo", 1, "refresh", "standby"), dispatch.Unavailable, dispatch.NotRun, hadoop.ErrStandby},
		{pb("echo.Echo", 1, "nope", ""), dispatch.UnknownMethod, dispatch.NotRun, ipc + "RpcNoSuchMethodException"},
		{pb("echo.Missing", 1, "refresh", ""), dispatch.UnknownService, dispatch.NotRun, ipc + "RpcNoSuchProtocolException"},
		{pb("echo.Echo", 2, "refresh", ""), dispatch.UnknownVersion, dispatch.NotRun, ipc + "RPC$VersionMismatch"},
		{w("echo.HelloService", 1, "hello", "fail"), dispatch.Application, dispatch.Failed, echo.ErrNotFound},
		{w("echo.HelloService", 1, "nope", ""), dispatch.Application, dispatch.Failed, "java.io.IOException"},
		{w("echo.Missing", 1, "hello", ""), dispatch.UnknownService, dispatch.NotRun, ipc + "RpcServerException"},
		{w("echo.HelloService", 2, "hello", ""), dispatch.UnknownVersion, dispatch.NotRun, ipc + "RPC$VersionMismatch"},
	} {
		assertError(t, c.err, c.code, c.outcome, string(c.class))
		assert.ErrorIs(t, c.err, c.class)
	}
	assert.EqualError(t, pb("echo.Echo", 1, "refresh", "fail"), "java.io.FileNotFoundException: boom")

	var callers sync.WaitGroup
	for i := range 64 {
		callers.Go(func() {
			for j := range 20 {
				s := fmt.Sprint(i, " ", j)
				say(ctx, s, s)
				check(t, peer, echo.Hello, &s, &s)
			}
		})
	}
	callers.Wait()
}
