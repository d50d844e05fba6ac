package hadoop_test

import (
	"bytes"
	"context"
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
	"github.com/stagecoach/stagecoach/conn/internal/javarpc"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/examples/hadoop/echo"
	"github.com/stagecoach/stagecoach/registry"
)

func replyHeader(id int32, status uint64) []byte {
	return javarpc.AppendInt(javarpc.AppendInt(nil, 1, uint64(uint32(id))), 2, status)
}

func saslReply(message []byte) []byte {
	return frame(javarpc.Delimit(replyHeader(-33, 0), 0), javarpc.Delimit(bytes.Clone(message), 0))
}

func failure(id int32, status, detail uint64, class, message string) []byte {
	h := javarpc.AppendBytes(javarpc.AppendBytes(replyHeader(id, status), 4, class), 5, message)
	return frame(javarpc.Delimit(javarpc.AppendInt(h, 6, detail), 0))
}

// greet plays the server's part of the handshake, and returns the id of the first call.
func greet(t *testing.T, c net.Conn) int32 {
	_, _ = io.CopyN(io.Discard, c, 7)
	header(t, c)
	_, _ = c.Write(saslReply(javarpc.AppendInt(nil, 2, 0)))
	header(t, c)
	id := header(t, c).Find(3)
	return id.Signed()
}

func sayTo(t *testing.T, server func(net.Conn)) error {
	address := script(t, server)
	_, err := echo.Say(t.Context(), dial(t, actortest.NewSystem(t), address, conn.ClientConfig{Attempts: 1}), "hello")
	return err
}

func TestServersThatCannotBeUsedAreExplained(t *testing.T) {
	answerOf := func(name string) []byte { _, b := capture(t, name); return b }
	offers := javarpc.AppendInt(nil, 2, 1)
	for _, method := range []string{"TOKEN", "KERBEROS"} {
		offers = javarpc.AppendBytes(offers, 4, javarpc.AppendBytes(nil, 1, method))
	}
	for _, c := range []struct {
		answer []byte
		code   dispatch.Code
		text   string
	}{
		{saslReply(offers), dispatch.Unauthenticated, `demands one of ["TOKEN" "KERBEROS"]`},
		{answerOf("sasl-simple-refused"), dispatch.Unauthenticated, "SIMPLE authentication is not enabled"},
		{answerOf("ipc-version-8"), dispatch.Invalid, "version of Hadoop IPC other than 9"},
		{answerOf("ipc-version-10"), dispatch.Invalid, "cannot communicate"},
		{answerOf("http-get"), dispatch.Invalid, "HTTP port"},
		{frame([]byte("junk")), dispatch.Invalid, "does not speak Hadoop IPC"},
	} {
		err := sayTo(t, func(server net.Conn) { _, _ = server.Write(c.answer) })
		assertError(t, err, c.code, dispatch.NotRun, c.text)
	}
}

func TestJavasFatalBackOffIsAnOverloadOfThatCall(t *testing.T) {
	_, answer := capture(t, "backoff")
	h := header(t, bytes.NewReader(answer))
	require.EqualValues(t, 2, h.Find(2).Int)
	err := sayTo(t, func(c net.Conn) {
		_, _ = c.Write(failure(greet(t, c), 2, h.Find(6).Int, string(h.Find(4).Bytes), string(h.Find(5).Bytes)))
	})
	assertError(t, err, dispatch.Overloaded, dispatch.NotRun, "Server too busy")
}

func TestOtherFatalErrorsLeaveCallsInDoubt(t *testing.T) {
	err := sayTo(t, func(c net.Conn) {
		greet(t, c)
		_, _ = c.Write(failure(-1, 2, 13, "java.io.IOException", "garbled"))
	})
	assertError(t, err, dispatch.Invalid, dispatch.Unknown, "garbled")
}

func TestAHugeStackTraceIsAnOrdinaryError(t *testing.T) {
	err := sayTo(t, func(c net.Conn) {
		_, _ = c.Write(failure(greet(t, c), 1, 1, "java.lang.StackOverflowError", "deep"+strings.Repeat("\n\tat a.B.c(B.java:1)", 10_000)))
	})
	assert.EqualError(t, err, "java.lang.StackOverflowError: deep")
}

func TestAWaitingClientPingsAndExpectsNoAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := conntest.NewNetwork(t)
		address := scriptOn(t, network.Listen("127.0.0.1:0"), func(c net.Conn) {
			id := greet(t, c)
			for range 6 { // longer than PeerTimeout
				ping := header(t, c).Find(3)
				assert.EqualValues(t, -4, ping.Signed())
			}
			_, _ = c.Write(frame(javarpc.Delimit(replyHeader(id, 0), 0), []byte{0}))
		})
		_, err := echo.Say(t.Context(), dial(t, actortest.NewSystem(t), address, conn.ClientConfig{Dialer: network.Dial, Attempts: 1}), "hello")
		assert.NoError(t, err)
	})
}

func TestWhatHadoopLacksIsRefused(t *testing.T) {
	ctx, sys := t.Context(), actortest.NewSystem(t)
	address := serve(t, sys, conn.ServerConfig{}).Addr().String()
	peer := dial(t, sys, address, conn.ClientConfig{})
	errOf := func(_ any, err error) error { return err }
	for text, err := range map[string]error{
		"no one-way sends": ask.Send(ctx, peer, ""),
		"no streams":       errOf(dispatch.NewStream[string, string](bank, "watch").Open(ctx, peer, "")),
		"no keys":          errOf(ask.Call(ctx, dispatch.Key(peer, "k"), "")),
		"no service names": errOf(ask.Call(ctx, dispatch.Named(peer, "n"), "")),
		`header "tenant"`:  errOf(ask.Call(dispatch.WithHeader(ctx, "tenant", "t"), peer, "")),
		"raw bodies":       errOf(dispatch.NewMethod[string, string](dispatch.Protocol{Name: "p"}, "m").Call(ctx, peer, "")),
	} {
		assertError(t, err, dispatch.Invalid, dispatch.NotRun, text)
	}
	_, err := ask.Call(dispatch.WithHeader(ctx, hadoop.CallerContext, strings.Repeat("x", 70_000)), peer, "")
	assertError(t, err, dispatch.TooLarge, dispatch.NotRun, "names and headers")
	_, err = ask.Call(ctx, dial(t, sys, address, conn.ClientConfig{Token: func(context.Context) (string, error) { return "t", nil }}), "")
	assertError(t, err, dispatch.Unauthenticated, dispatch.NotRun, "use Wire.Security")
}

func TestAStandbySendsCallsToTheNextAddress(t *testing.T) {
	sys := actortest.NewSystem(t)
	var active, refused atomic.Int32
	var addresses []string
	for i := range int32(2) {
		addresses = append(addresses, serve(t, sys, conn.ServerConfig{}, deposit.Handle(func(context.Context, string) (string, error) {
			if active.Load() != i {
				refused.Add(1)
				return "", hadoop.ErrStandby
			}
			return string('a' + i), nil
		})).Addr().String())
	}
	either, err := registry.LookupIn(sys, registry.Fixed(addresses...), "bank", registry.Config{Client: conn.ClientConfig{Wire: hadoop.Wire{}}})
	require.NoError(t, err)
	for _, i := range []int32{0, 1, 0} {
		active.Store(i)
		for range 5 {
			check(t, either, deposit, "", string('a'+i))
		}
	}
	assert.Positive(t, refused.Load())
}

// bubble runs a service and a client on fake time.
func bubble(t *testing.T, spec dispatch.Spec, route dispatch.Route) (*conntest.Network, *conn.Server, *conn.Client) {
	sys, network := actortest.NewSystem(t), conntest.NewNetwork(t)
	service, err := dispatch.Spawn(sys, spec, func(*dispatch.Instance) (dispatch.Routes, error) { return dispatch.Routes{route}, nil })
	require.NoError(t, err)
	srv, err := conn.Serve(sys, network.Listen("127.0.0.1:0"), conn.ServerConfig{Wires: []conn.Wire{hadoop.Wire{}}}, service)
	require.NoError(t, err)
	return network, srv, dial(t, sys, srv.Addr().String(), conn.ClientConfig{Dialer: network.Dial})
}

func slowly(runs *atomic.Int32) func(context.Context, string) (string, error) {
	return func(_ context.Context, s string) (string, error) {
		runs.Add(1)
		time.Sleep(time.Second)
		return s, nil
	}
}

func TestALostReplyComesFromTheRetryCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs atomic.Int32
		network, _, peer := bubble(t, dispatch.Spec{}, deposit.Handle(slowly(&runs)))
		time.AfterFunc(time.Second/2, func() { network.Cut(); network.Heal() })
		check(t, peer, deposit, "once", "once")
		assert.EqualValues(t, 1, runs.Load())
	})
}

func TestAFullQueueIsABackOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs atomic.Int32
		_, _, peer := bubble(t, dispatch.Spec{Queue: 1}, ask.Handle(slowly(&runs)))
		errs := make(chan error)
		for range 20 {
			go func() { _, err := ask.Call(t.Context(), peer, ""); errs <- err }()
		}
		answered := 0
		for range 20 {
			if err := <-errs; err == nil {
				answered++
			} else {
				assertError(t, err, dispatch.Overloaded, dispatch.NotRun, string(hadoop.ErrRetriable))
			}
		}
		assert.Less(t, answered, 20)
		assert.EqualValues(t, answered, runs.Load())
	})
}

func TestShutdownAnswersCallsInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, srv, peer := bubble(t, dispatch.Spec{}, ask.Handle(slowly(new(atomic.Int32))))
		stopped := make(chan error)
		time.AfterFunc(time.Second/2, func() { stopped <- srv.Shutdown(t.Context()) })
		check(t, peer, ask, "last", "last")
		assert.NoError(t, <-stopped)
	})
}

func TestAnIdleConnectionIsClosedAndDialledAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, srv, peer := bubble(t, dispatch.Spec{}, ask.Handle(slowly(new(atomic.Int32))))
		open := func() int {
			stats, err := srv.Stats(t.Context())
			require.NoError(t, err)
			return len(stats.Connections)
		}
		check(t, peer, ask, "a", "a")
		require.Equal(t, 1, open())
		time.Sleep(time.Hour)
		require.Zero(t, open())
		check(t, peer, ask, "b", "b")
		require.Equal(t, 1, open())
	})
}
