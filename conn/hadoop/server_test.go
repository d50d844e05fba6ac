package hadoop_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/conntest"
	"github.com/stagecoach/stagecoach/conn/hadoop"
	"github.com/stagecoach/stagecoach/conn/hadoop/writable"
	"github.com/stagecoach/stagecoach/conn/hbase"
	"github.com/stagecoach/stagecoach/conn/internal/javarpc"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/examples/hadoop/echo"
)

func TestServerAnswersByteForByteAsJavaDid(t *testing.T) {
	srv := serve(t, actortest.NewSystem(t), conn.ServerConfig{})
	for _, name := range []string{"pb-ok", "w-ok", "pb-context", "pb-meta", "sasl-fallback-simple", "ipc-version-8", "ipc-version-10", "bad-auth-protocol"} {
		request, want := capture(t, name)
		got := make([]byte, len(want))
		_, err := io.ReadFull(connect(t, srv, request), got)
		assert.NoError(t, err, name)
		assert.Equal(t, want, got, name)
	}
}

func TestBreachesGetJavasFatalErrorAndAClose(t *testing.T) {
	srv := serve(t, actortest.NewSystem(t), conn.ServerConfig{})
	for _, name := range []string{"no-context", "no-rpcop"} {
		request, answer := capture(t, name)
		c := connect(t, srv, request)
		want, got := header(t, strings.NewReader(string(answer))), header(t, c)
		assert.Equal(t, want.Find(2).Int, got.Find(2).Int, name)
		assert.Equal(t, want.Find(4).Bytes, got.Find(4).Bytes, name)
		assert.Equal(t, want.Find(6).Int, got.Find(6).Int, name)
		_, err := c.Read(make([]byte, 1))
		assert.ErrorIs(t, err, io.EOF, name)
	}
}

func TestHTTPAndKerberosAreRefusedInWords(t *testing.T) {
	srv := serve(t, actortest.NewSystem(t), conn.ServerConfig{})
	get, _ := capture(t, "http-get")
	page, err := io.ReadAll(connect(t, srv, get))
	require.NoError(t, err)
	assert.Contains(t, string(page), "does not speak HTTP")

	initiate := javarpc.AppendBytes(javarpc.AppendInt(nil, 2, 2), 4, javarpc.AppendBytes(nil, 1, "KERBEROS"))
	h := header(t, connect(t, srv, append([]byte("hrpc\x09\x00\xdf"), frame(requestHeader(2, -33, -1), javarpc.Delimit(initiate, 0))...)))
	assert.EqualValues(t, 15, h.Find(6).Int)
	assert.Contains(t, string(h.Find(5).Bytes), "only SIMPLE")
}

func TestOnePortServesOneServiceOnThreeWires(t *testing.T) {
	sys := actortest.NewSystem(t)
	srv := serve(t, sys, conn.ServerConfig{})
	for _, wire := range []conn.Wire{conn.Native, hadoop.Wire{}, hbase.Wire{Service: echo.Protobuf.Name}} {
		got, err := echo.Say(t.Context(), dial(t, sys, srv.Addr().String(), conn.ClientConfig{Wire: wire}), "hello")
		require.NoError(t, err)
		assert.Equal(t, "hello", got)
	}
}

func TestTheUserIsAClaimAndNoIdentity(t *testing.T) {
	peer := pair(t, conn.ServerConfig{}, ask.Handle(func(ctx context.Context, _ string) (string, error) {
		info := dispatch.InfoOf(ctx)
		return fmt.Sprintf("%q %q %v", info.Peer.Claim, info.Peer.Identity, info.Headers), nil
	}))
	ctx := dispatch.WithHeader(dispatch.WithHeader(t.Context(), hadoop.CallerContext, "job"), hadoop.CallerSignature, "sig")
	got, err := ask.Call(ctx, peer, "")
	require.NoError(t, err)
	assert.Equal(t, `"alice" "" map[hadoop-caller-context:job hadoop-caller-signature:sig]`, got)
}

func TestHooksRefuseBeforeAnythingRuns(t *testing.T) {
	_, err := echo.Say(t.Context(), pair(t, conn.ServerConfig{
		Authenticate: func(context.Context, dispatch.Peer, string) (string, error) { return "", errors.New("who?") },
	}), "")
	assertError(t, err, dispatch.Unauthenticated, dispatch.NotRun, "who?")

	_, err = echo.Say(t.Context(), pair(t, conn.ServerConfig{Authorize: func(dispatch.Info) error { return errors.New("not you") }}), "")
	assertError(t, err, dispatch.Denied, dispatch.NotRun, "not you")
	assert.ErrorIs(t, err, hadoop.ErrAccessControl)
}

func TestAHandlerThatPassesOnARefusalHasStillRun(t *testing.T) {
	standby := pair(t, conn.ServerConfig{})
	local, err := dispatch.Pool(actortest.NewSystem(t), dispatch.Spec{},
		ask.Handle(func(context.Context, string) (string, error) { return "", hadoop.ErrStandby }))
	require.NoError(t, err)
	peer := pair(t, conn.ServerConfig{}, ask.Handle(func(ctx context.Context, s string) (string, error) {
		switch s {
		case "standby":
			return echo.Say(ctx, standby, s)
		case "local":
			return ask.Call(ctx, local, s)
		case "adopted":
			_, err := ask.Call(ctx, local, s)
			return "", fmt.Errorf("%w: %w", hadoop.ErrStandby, err)
		}
		return "", dispatch.Overloaded
	}))
	for _, s := range []string{"standby", "local", "overloaded"} {
		_, err := ask.Call(t.Context(), peer, s)
		assertError(t, err, dispatch.Application, dispatch.Failed, "java.io.IOException")
	}
	_, err = ask.Call(t.Context(), peer, "adopted")
	assertError(t, err, dispatch.Unavailable, dispatch.NotRun, "StandbyException")
}

func TestBodiesThatDoNotFitFailOnlyTheirCall(t *testing.T) {
	two := dispatch.NewMethod[string, echo.Terms](bank, "two")
	peer := pair(t, conn.ServerConfig{MaxFrame: 40_000},
		two.Handle(func(context.Context, string) (echo.Terms, error) { return echo.Terms{}, nil }),
		ask.Handle(func(context.Context, string) (string, error) { return strings.Repeat("x", writable.MaxString+1), nil }))
	ctx := t.Context()
	_, err := two.Call(ctx, peer, "")
	assertError(t, err, dispatch.Internal, dispatch.Failed, "several fields")
	_, err = ask.Call(ctx, peer, "")
	assertError(t, err, dispatch.Application, dispatch.Failed, "use writable.Text")
	_, err = dispatch.NewMethod[writable.Text, string](bank, "ask").Call(ctx, peer, "")
	assertError(t, err, dispatch.Invalid, dispatch.NotRun, "where a java.lang.String is declared")
	_, err = echo.Say(ctx, peer, strings.Repeat("x", 50_000))
	assertError(t, err, dispatch.Invalid, dispatch.NotRun, "over the receiver's limit")
	check(t, peer, echo.Next, 1, 2)
}

func requestHeader(kind uint64, id, retries int32) []byte {
	h := javarpc.AppendSigned(javarpc.AppendInt(javarpc.AppendInt(nil, 1, kind), 2, 0), 3, id)
	return javarpc.Delimit(javarpc.AppendSigned(javarpc.AppendBytes(h, 4, "0123456789abcdef"), 5, retries), 0)
}

// retrier is a client that counts its retries as Java does.
type retrier struct {
	*testing.T
	net.Conn
}

func newRetrier(t *testing.T, srv *conn.Server) retrier { return retrierAs(t, srv, "alice") }

func retrierAs(t *testing.T, srv *conn.Server, user string) retrier {
	return retrier{t, connect(t, srv, greetingOf(user))}
}

func greetingOf(user string) []byte {
	claim := javarpc.Delimit(javarpc.AppendBytes(nil, 2, javarpc.AppendBytes(nil, 1, user)), 0)
	return append([]byte("hrpc\x09\x00\x00"), frame(requestHeader(2, -3, -1), claim)...)
}

// try returns the class of the exception, or "".
func (r retrier) try(method string, id, retries int32) string {
	var o writable.Output
	o.Int64(2)
	o.UTF8(bank.Name)
	o.UTF8(method)
	o.Int64(1)
	o.Int32(0)
	invocation, err := writable.Codec.Append(o.Buf, "")
	require.NoError(r, err)
	_, err = r.Write(frame(requestHeader(1, id, retries), invocation))
	require.NoError(r, err)
	return string(header(r, r).Find(4).Bytes)
}

func TestRetryCountsNeverRunAnAtMostOnceCallTwice(t *testing.T) {
	var runs atomic.Int32
	count := func(context.Context, string) (string, error) { return fmt.Sprint(runs.Add(1)), nil }
	var busy atomic.Bool
	srv := serve(t, actortest.NewSystem(t), conn.ServerConfig{Authorize: func(dispatch.Info) error {
		if busy.Load() { // like a full budget, this comes before the retry cache
			return dispatch.Overloaded
		}
		return nil
	}}, deposit.Handle(count), ask.Handle(count))
	const doubt, backOff = "org.apache.hadoop.ipc.RpcServerException", string(hadoop.ErrRetriable)

	assert.Empty(t, newRetrier(t, srv).try("deposit", 1, 0))
	c := newRetrier(t, srv)
	assert.Empty(t, c.try("deposit", 1, 1), "a repeat on a new connection gets the first result")
	assert.Equal(t, doubt, c.try("deposit", 2, 1), "the first attempt may have run elsewhere")
	assert.EqualValues(t, 1, runs.Load())

	busy.Store(true)
	assert.Equal(t, backOff, c.try("deposit", 3, 0))
	assert.Equal(t, backOff, c.try("deposit", 3, 1))
	assert.Equal(t, backOff, c.try("deposit", 4, 1))
	busy.Store(false)
	assert.Empty(t, c.try("deposit", 3, 2), "every earlier attempt was refused")
	assert.Equal(t, doubt, c.try("deposit", 4, 2), "the first attempt was not seen")
	assert.Empty(t, c.try("ask", 5, 3), "for other methods the client decides")
	assert.EqualValues(t, 3, runs.Load())
}

func TestAServiceThatGuardsRepeatsRunsACallThatFailsOver(t *testing.T) {
	sys, seen := actortest.NewSystem(t), make(chan string, 8)
	start := func() *conn.Server {
		service, err := dispatch.Pool(sys, dispatch.Spec{GuardsRepeats: true}, deposit.Handle(func(ctx context.Context, _ string) (string, error) {
			info := dispatch.InfoOf(ctx)
			seen <- fmt.Sprint(info.Client, info.ID)
			return "", nil
		}))
		require.NoError(t, err)
		srv, err := conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{Wires: []conn.Wire{hadoop.Wire{}}}, service)
		require.NoError(t, err)
		return srv
	}
	first, second := start(), start()
	assert.Empty(t, newRetrier(t, first).try("deposit", 7, 0))
	assert.Empty(t, newRetrier(t, second).try("deposit", 7, 1))
	assert.Empty(t, newRetrier(t, second).try("deposit", 7, 2), "this one is answered from the cache")
	require.Len(t, seen, 2)
	call := <-seen
	assert.Contains(t, call, "0123456789abcdef")
	assert.Equal(t, call, <-seen, "the handlers can tell that it is the same call")
}

func TestAResultIsKeptForAsLongAsANameNodeKeepsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network, sys := conntest.NewNetwork(t), actortest.NewSystem(t)
		service, err := dispatch.Pool(sys, dispatch.Spec{}, deposit.Handle(func(context.Context, string) (string, error) { return "", nil }))
		require.NoError(t, err)
		srv, err := conn.Serve(sys, network.Listen("127.0.0.1:0"), conn.ServerConfig{Wires: []conn.Wire{hadoop.Wire{}}}, service)
		require.NoError(t, err)
		try := func(retries int32) string {
			c, err := network.Dial(t.Context(), "tcp", srv.Addr().String())
			require.NoError(t, err)
			defer c.Close()
			_, err = c.Write(greetingOf("alice"))
			require.NoError(t, err)
			return retrier{t, c}.try("deposit", 1, retries)
		}
		assert.Empty(t, try(0))
		time.Sleep(10*time.Minute - time.Second)
		assert.Empty(t, try(1))
		time.Sleep(3 * time.Minute)
		assert.Contains(t, try(2), "RpcServerException")
	})
}

func TestUsersOfOneClientIDDoNotShareResults(t *testing.T) {
	srv := serve(t, actortest.NewSystem(t), conn.ServerConfig{}, deposit.Handle(func(ctx context.Context, _ string) (string, error) {
		return "", dispatch.Kind(dispatch.InfoOf(ctx).Peer.Claim)
	}))
	assert.Equal(t, "alice", retrierAs(t, srv, "alice").try("deposit", 1, 0))
	assert.Equal(t, "bob", retrierAs(t, srv, "bob").try("deposit", 1, 0))
	assert.Equal(t, "alice", retrierAs(t, srv, "alice").try("deposit", 1, 1))
}

func TestAHandlersRefusalIsNotKeptAsTheResult(t *testing.T) {
	const broke = dispatch.Kind("bank.Broke")
	answers := make(chan error, 4)
	sys := actortest.NewSystem(t)
	srv := serve(t, sys, conn.ServerConfig{}, deposit.Handle(func(context.Context, string) (string, error) { return "", <-answers }))
	for _, refusal := range []dispatch.Kind{hadoop.ErrRetriable, hadoop.ErrStandby} {
		answers <- refusal
		answers <- refusal
		answers <- broke
		c := retrierAs(t, srv, string(refusal))
		require.EqualValues(t, refusal, c.try("deposit", 1, 0))
		require.EqualValues(t, refusal, c.try("deposit", 1, 1))
		c = retrierAs(t, srv, string(refusal))
		require.EqualValues(t, broke, c.try("deposit", 1, 2))
		require.EqualValues(t, broke, c.try("deposit", 1, 3), "any other error is kept")
	}

	answers <- hadoop.ErrRetriable
	answers <- nil
	check(t, dial(t, sys, srv.Addr().String(), conn.ClientConfig{}), deposit, "", "")
}

func TestARefusalThatAHandlerPassesOnIsKeptAsTheResult(t *testing.T) {
	sys, runs := actortest.NewSystem(t), make(chan struct{}, 2)
	local, err := dispatch.Pool(sys, dispatch.Spec{},
		ask.Handle(func(context.Context, string) (string, error) { return "", hadoop.ErrRetriable }))
	require.NoError(t, err)
	c := retrierAs(t, serve(t, sys, conn.ServerConfig{}, deposit.Handle(func(ctx context.Context, s string) (string, error) {
		runs <- struct{}{}
		return ask.Call(ctx, local, s)
	})), "alice")
	assert.Equal(t, "java.io.IOException", c.try("deposit", 1, 0))
	assert.Equal(t, "java.io.IOException", c.try("deposit", 1, 1))
	assert.Len(t, runs, 1)
}

func TestAnOverlongClientIDIsRefused(t *testing.T) {
	h := javarpc.AppendBytes(javarpc.AppendSigned(javarpc.AppendInt(nil, 2, 0), 3, -3), 4, strings.Repeat("x", 17))
	c := connect(t, serve(t, actortest.NewSystem(t), conn.ServerConfig{}), append([]byte("hrpc\x09\x00\x00"), frame(javarpc.Delimit(h, 0), []byte{0})...))
	assert.Contains(t, string(header(t, c).Find(5).Bytes), "17 bytes")
}

func TestHBasesRefusalByAHandlerIsNotKeptEither(t *testing.T) {
	sys := actortest.NewSystem(t)
	put := dispatch.NewMethod[echo.Request, echo.Request](dispatch.Protocol{Name: "table", Codec: echo.Protobuf.Codec}, "put", dispatch.AtMostOnce)
	var runs atomic.Int32
	srv := serve(t, sys, conn.ServerConfig{}, put.Handle(func(_ context.Context, r echo.Request) (echo.Request, error) {
		if runs.Add(1) == 1 {
			return "", hbase.ErrCallQueueTooBig
		}
		return r, nil
	}))
	check(t, dial(t, sys, srv.Addr().String(), conn.ClientConfig{Wire: hbase.Wire{Service: "table"}}), put, "row", "row")
}

func TestAFrameFarOverTheLimitEndsItsConnection(t *testing.T) {
	sys := actortest.NewSystem(t)
	address := serve(t, sys, conn.ServerConfig{MaxFrame: 40_000}).Addr().String()
	for _, wire := range []conn.Wire{hadoop.Wire{}, hbase.Wire{Service: echo.Protobuf.Name}} {
		peer := dial(t, sys, address, conn.ClientConfig{Wire: wire})
		_, err := echo.Say(t.Context(), peer, strings.Repeat("x", 200_000))
		assertError(t, err, dispatch.Invalid, dispatch.Unknown, "over the limit of 40000")
		_, err = echo.Say(t.Context(), peer, "hello")
		assert.NoError(t, err)
	}
}
