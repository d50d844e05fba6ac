package hbase_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/codec/protobuf"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/conntest"
	"github.com/stagecoach/stagecoach/conn/conntest/javapeer"
	"github.com/stagecoach/stagecoach/conn/hbase"
	"github.com/stagecoach/stagecoach/conn/internal/javarpc"
	"github.com/stagecoach/stagecoach/conn/internal/wiretest"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

type (
	text  = *wrapperspb.StringValue
	cells = hbase.Cells[text]
)

// The service of HBaseEcho.java.
var (
	plain     = dispatch.Protocol{Name: "EchoService", Codec: protobuf.Codec}
	withCells = dispatch.Protocol{Name: "EchoService", Codec: hbase.Codec}
	echo      = dispatch.NewMethod[text, text](plain, "Echo")
	busy      = dispatch.NewMethod[text, text](plain, "Busy")
	echoCells = dispatch.NewMethod[cells, cells](withCells, "Cells")

	wire = hbase.Wire{Service: "EchoService", User: "alice"}
	str  = wrapperspb.String
)

const errNotFound = dispatch.Kind("java.io.FileNotFoundException")

func act(ctx context.Context, s text) (text, error) {
	info := dispatch.InfoOf(ctx)
	switch s.Value {
	case "fail":
		return nil, fmt.Errorf("%w: boom", errNotFound)
	case "long":
		return nil, fmt.Errorf("%w: %s", errNotFound, strings.Repeat("x", 100_000))
	case "aborted":
		return nil, dispatch.Kind("org.apache.hadoop.hbase.regionserver.RegionServerAbortedException")
	case "final":
		return nil, errors.New("boom")
	case "whoami":
		return str(info.Peer.Claim + info.Peer.Identity), nil
	case "lane":
		return str(info.Lane.String()), nil
	case "minutes":
		deadline, _ := ctx.Deadline()
		return str(fmt.Sprintf("%.0f", time.Until(deadline).Minutes())), nil
	case "tenant":
		return str(info.Headers["tenant"]), nil
	}
	return s, nil
}

func service(t testing.TB) *dispatch.Service {
	s, err := dispatch.Pool(actortest.NewSystem(t), dispatch.Spec{}, echo.Handle(act), busy.Handle(act),
		echoCells.Handle(func(_ context.Context, c cells) (cells, error) {
			if c.Message.Value == "unasked" {
				c.Block = cell(1)
			}
			return c, nil
		}))
	require.NoError(t, err)
	return s
}

func serve(t *testing.T) string {
	s := service(t)
	srv, err := conn.Listen(actortest.NewSystem(t), "127.0.0.1:0", conn.ServerConfig{
		Wires: []conn.Wire{conn.Native, hbase.Wire{}},
		Lane:  func(info dispatch.Info) dispatch.Lane { return info.Lane },
		Authorize: func(info dispatch.Info) error {
			if info.Method == busy.Signature() {
				return dispatch.Overloaded
			}
			return nil
		},
	}, s)
	require.NoError(t, err)
	return srv.Addr().String()
}

func dial(t *testing.T, address string, wire conn.Wire) *conn.Client {
	peer, err := conn.Dial(actortest.NewSystem(t), address, conn.ClientConfig{Wire: wire, Attempts: 1})
	require.NoError(t, err)
	return peer
}

func assertError(t *testing.T, err error, code dispatch.Code, outcome dispatch.Outcome, text string) {
	t.Helper()
	assert.ErrorIs(t, err, code)
	assert.Equal(t, outcome, dispatch.OutcomeOf(err), "%v", err)
	assert.ErrorContains(t, err, text)
}

func sized(b []byte) []byte { return append(binary.BigEndian.AppendUint32(nil, uint32(len(b))), b...) }

// cell returns a put in KeyValueCodec.
func cell(valueSize int) []byte {
	const key = "\x00\x01r\x01fq\x00\x00\x00\x00\x00\x00\x00\x01\x04"
	sizes := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(len(key))), uint32(valueSize))
	return sized(append(append(sizes, key...), bytes.Repeat([]byte{7}, valueSize)...))
}

func TestJava(t *testing.T) {
	javapeer.Require(t)
	java, err := javapeer.HBaseEcho.Serve(javapeer.Quick, "server")
	require.NoError(t, err)
	defer java.Close()

	t.Run("our client passes every scenario against HBase's server", func(t *testing.T) { scenarios(t, java.Addr) })
	t.Run("HBase's client sees no difference between the servers", func(t *testing.T) {
		want, err := javapeer.HBaseEcho.Run(t.Context(), javapeer.Quick, "client", java.Port)
		require.NoError(t, err)
		require.Len(t, want, 15)
		require.Contains(t, want, "threads OK 640")
		_, port, _ := net.SplitHostPort(serve(t))
		got, err := javapeer.HBaseEcho.Run(t.Context(), javapeer.Quick, "client", port)
		require.NoError(t, err)

		// Asked for a service that it lacks, HBase's server closes without a word. Its client sees
		// an end or a reset, by whether the server had read the call.
		assert.Regexp(t, `^noservice ERR \S+$`, want[14])
		want[14] = "noservice ERR org.apache.hadoop.hbase.ipc.UnknownServiceException final=true overloaded=false"
		assert.Equal(t, want, got)
	})
}

func TestOurClientPassesEveryScenarioAgainstOurServer(t *testing.T) { scenarios(t, serve(t)) }

func scenarios(t *testing.T, address string) {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	defer cancel()
	peer := dial(t, address, wire)
	say := func(ctx context.Context, s, want string) {
		t.Helper()
		got, err := echo.Call(ctx, peer, str(s))
		assert.NoError(t, err)
		assert.Equal(t, want, got.GetValue())
	}
	big := strings.Repeat("x", 200_000)
	say(ctx, "", "")
	say(ctx, big, big)
	say(ctx, "whoami", "alice")
	say(ctx, "minutes", "10")
	say(dispatch.WithHeader(ctx, "tenant", "blue"), "tenant", "blue")
	for _, lane := range []dispatch.Lane{dispatch.Normal, dispatch.Priority, dispatch.Replication} {
		say(dispatch.WithLane(ctx, lane), "lane", lane.String())
	}
	for _, block := range [][]byte{nil, cell(3), append(cell(100_000), cell(0)...)} {
		got, err := echoCells.Call(ctx, peer, cells{Message: str("m"), Block: block})
		require.NoError(t, err)
		assert.Equal(t, "m", got.Message.Value)
		assert.Equal(t, block, got.Block)
	}

	_, err := echo.Call(ctx, peer, str("fail"))
	assert.EqualError(t, err, "java.io.FileNotFoundException: boom")
	_, err = echo.Call(ctx, peer, str("long"))
	assert.ErrorIs(t, err, errNotFound)
	_, err = echo.Call(ctx, peer, str("final"))
	assertError(t, err, dispatch.Application, dispatch.Failed, string(hbase.ErrDoNotRetry)+": boom")
	_, err = busy.Call(ctx, peer, str(""))
	assertError(t, err, dispatch.Overloaded, dispatch.NotRun, string(hbase.ErrCallQueueTooBig))
	_, err = dispatch.NewMethod[text, text](plain, "Nope").Call(ctx, peer, str(""))
	assert.ErrorIs(t, err, hbase.ErrDoNotRetry)
	_, err = dispatch.NewMethod[cells, text](withCells, "Cells").Call(ctx, peer, cells{Block: cell(1)})
	assertError(t, err, dispatch.Internal, dispatch.Failed, "use hbase.Codec and hbase.Cells")

	var callers sync.WaitGroup
	for i := range 64 {
		callers.Go(func() {
			for j := range 10 {
				say(ctx, fmt.Sprint(i, " ", j), fmt.Sprint(i, " ", j))
			}
		})
	}
	callers.Wait()
}

func TestCellsAreNeverDroppedSilently(t *testing.T) {
	address := serve(t)
	peer := dial(t, address, wire)
	_, err := dispatch.NewMethod[cells, cells](withCells, "Echo").Call(t.Context(), peer, cells{Block: cell(1)})
	assert.ErrorContains(t, err, "the method declares none")
	_, err = dispatch.NewMethod[text, text](plain, "Cells").Call(t.Context(), peer, str("unasked"))
	assertError(t, err, dispatch.Internal, dispatch.Failed, "the method declares none")
	assert.Contains(t, exchange(t, address, preamble, header(""), request("Cells", "unasked")), "named no codec")

	got, err := echoCells.Call(t.Context(), dial(t, address, conn.Native), cells{Block: cell(1)})
	require.NoError(t, err)
	assert.Equal(t, cell(1), got.Block)
}

func TestMistakesInAClientsWireAreExplained(t *testing.T) {
	address := serve(t)
	call := func(w hbase.Wire, protocol string) error {
		_, err := dispatch.NewMethod[text, text](dispatch.Protocol{Name: protocol, Codec: protobuf.Codec}, "Echo").Call(t.Context(), dial(t, address, w), str(""))
		return err
	}
	assertError(t, call(hbase.Wire{}, "EchoService"), dispatch.Invalid, dispatch.NotRun, "set hbase.Wire.Service")
	assertError(t, call(wire, "Other"), dispatch.Invalid, dispatch.NotRun, "dial another")
	assertError(t, call(hbase.Wire{Service: "Other"}, "Other"), dispatch.UnknownService, dispatch.NotRun, `no service "Other"`)
	assertError(t, call(hbase.Wire{Service: "EchoService", CellCodec: "X"}, "EchoService"), dispatch.Invalid, dispatch.NotRun, "UnsupportedCellCodec")
	assertError(t, echo.Send(t.Context(), dial(t, address, wire), str("")), dispatch.Invalid, dispatch.NotRun, "no one-way sends")
}

var preamble = []byte("HBas\x00\x50")

func header(more string) []byte {
	return sized(append(javarpc.AppendBytes(nil, 2, "EchoService"), more...))
}

func request(method, s string) []byte {
	h := javarpc.AppendInt(javarpc.AppendBytes(javarpc.AppendInt(nil, 1, 1), 3, method), 4, 1)
	return sized(append(javarpc.Delimit(h, 0), javarpc.Delimit(javarpc.AppendBytes(nil, 1, s), 0)...))
}

func connect(t *testing.T, address string, parts ...[]byte) net.Conn {
	c, err := net.Dial("tcp", address)
	require.NoError(t, err)
	t.Cleanup(func() { c.Close() })
	require.NoError(t, c.SetDeadline(time.Now().Add(20*time.Second)))
	_, err = c.Write(bytes.Join(parts, nil))
	require.NoError(t, err)
	return c
}

// exchange returns the first frame of the answer.
func exchange(t *testing.T, address string, parts ...[]byte) string {
	frame, err := javarpc.ReadFrame(connect(t, address, parts...))
	require.NoError(t, err)
	return string(frame)
}

func TestBadHandshakesGetHBasesExceptions(t *testing.T) {
	address := serve(t)
	assert.Contains(t, exchange(t, address, []byte("HBas\x01\x50")), "WrongVersionException")
	assert.Contains(t, exchange(t, address, []byte("HBas\x00\x07")), "BadAuthException")
	assert.Contains(t, exchange(t, address, preamble, header("\x22\x01x")), "UnsupportedCompressionCodecException")
	assert.Contains(t, exchange(t, address, preamble, []byte("\x7f\x00\x00\x00")), "over the limit")
	assert.Contains(t, exchange(t, address, preamble, header(""), sized([]byte("\x01\xff"))), "FatalConnectionException")
}

func TestAClientsFirstQuestionsAreAnswered(t *testing.T) {
	address := serve(t)
	assert.Regexp(t, `(?s)FatalConnectionException\x12.Expected HEADER=`, exchange(t, address, []byte("Regist")))
	c := connect(t, address, []byte("Securi"), preamble, header(""), request("Echo", "hello"))
	for _, want := range []string{"SecurityNotEnabledException", "hello"} {
		frame, err := javarpc.ReadFrame(c)
		require.NoError(t, err)
		assert.Contains(t, string(frame), want)
	}
}

func TestAClientCanDoWithoutCellBlocks(t *testing.T) {
	peer := dial(t, serve(t), hbase.Wire{Service: "EchoService", CellCodec: hbase.NoCellBlocks})
	_, err := echo.Call(t.Context(), peer, str("hello"))
	require.NoError(t, err)
	_, err = echoCells.Call(t.Context(), peer, cells{Message: str("unasked")})
	assert.ErrorContains(t, err, "this client named no codec")
}

func TestAnAbortedRegionServerHasNotRunTheCall(t *testing.T) {
	_, err := echo.Call(t.Context(), dial(t, serve(t), wire), str("aborted"))
	assertError(t, err, dispatch.Unavailable, dispatch.NotRun, "RegionServerAbortedException")
}

func TestASecureClientIsToldToGoSimple(t *testing.T) {
	c := connect(t, serve(t), []byte("HBas\x00\x52"), sized([]byte("token")), header(""), request("Echo", "hello"))
	var status [2]int32
	require.NoError(t, binary.Read(c, binary.BigEndian, &status))
	assert.Equal(t, [2]int32{0, -88}, status)
	frame, err := javarpc.ReadFrame(c)
	require.NoError(t, err)
	assert.Contains(t, string(frame), "hello")
}

func TestASecureServersRefusalIsExplained(t *testing.T) {
	ours, theirs := net.Pipe()
	defer theirs.Close()
	go func() {
		_, _ = io.CopyN(io.Discard, theirs, int64(len(preamble)))
		_, _ = javarpc.ReadFrame(theirs)
		_, _ = javarpc.ReadFrame(theirs)
		_, _ = theirs.Write(failure(1<<32-1, "org.apache.hadoop.hbase.security.AccessDeniedException"))
	}()
	peer, err := conn.Dial(actortest.NewSystem(t), "127.0.0.1:1", conn.ClientConfig{Wire: wire,
		Dialer: func(context.Context, string, string) (net.Conn, error) { return ours, nil }})
	require.NoError(t, err)
	_, err = echo.Call(t.Context(), peer, str(""))
	assertError(t, err, dispatch.Unauthenticated, dispatch.NotRun, "set Wire.Security")
}

func failure(id uint64, class string) []byte {
	return sized(javarpc.Delimit(javarpc.AppendBytes(javarpc.AppendInt(nil, 1, id), 2, javarpc.AppendBytes(nil, 1, class)), 0))
}

func TestALostAtMostOnceCallIsNotRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sys, network := actortest.NewSystem(t), conntest.NewNetwork(t)
		once := dispatch.NewMethod[text, text](plain, "Once", dispatch.AtMostOnce)
		var runs atomic.Int32
		s, err := dispatch.Pool(sys, dispatch.Spec{}, once.Handle(func(_ context.Context, s text) (text, error) {
			runs.Add(1)
			network.Cut()
			network.Heal()
			return s, nil
		}))
		require.NoError(t, err)
		srv, err := conn.Serve(sys, network.Listen("127.0.0.1:0"), conn.ServerConfig{Wires: []conn.Wire{wire}}, s)
		require.NoError(t, err)
		peer, err := conn.Dial(sys, srv.Addr().String(), conn.ClientConfig{Wire: wire, Dialer: network.Dial})
		require.NoError(t, err)
		_, err = once.Call(t.Context(), peer, str(""))
		assertError(t, err, dispatch.Unavailable, dispatch.Unknown, "was lost")
		assert.EqualValues(t, 1, runs.Load())
	})
}

func FuzzServer(f *testing.F) {
	table, err := bridge.NewTable(service(f))
	require.NoError(f, err)
	seed := bytes.Join([][]byte{preamble, header(""), request("Echo", "a"), request("Cells", "b"),
		sized([]byte("\x19\x1a\x05Cells\x20\x01\x2a\x02\x08\x01\x30\x05\x38\x09\x42\x06\x0a\x01k\x12\x01v\x00c"))}, nil)
	require.Equal(f, 3, wiretest.Server(f, wire, table, seed))
	f.Add(seed)
	f.Add(bytes.Join([][]byte{[]byte("SecuriHBas\x00\x52"), sized(nil), sized([]byte(`nonce="n",nc=00000001`))}, nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		wiretest.Server(t, wire, table, data)
		require.Zero(t, wiretest.Server(t, hbase.Wire{Security: wiretest.Tokens}, table, data))
	})
}

func FuzzClient(f *testing.F) {
	seed := append(failure(2, "java.io.IOException"), sized([]byte("\x06\x08\x03\x1a\x02\x08\x01\x00c"))...)
	require.Equal(f, 2, wiretest.Client(f, wire, seed))
	f.Add(seed)
	f.Add(bytes.Join([][]byte{sized(nil), sized([]byte(`nonce="n",qop=auth-conf,cipher=rc4`)), {0, 0, 0, 1}, sized([]byte("class")), sized(nil)}, nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		wiretest.Client(t, wire, data)
		require.Zero(t, wiretest.Client(t, hbase.Wire{Service: "S", Security: wiretest.Tokens}, data))
	})
}

func FuzzCells(f *testing.F) {
	f.Add([]byte("\x03\x0a\x01mblock"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var c cells
		if hbase.Codec.Decode(data, &c) == nil {
			require.True(t, bytes.HasSuffix(data, c.Block))
		}
	})
}
