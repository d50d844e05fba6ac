package scenario

import (
	"bufio"
	"encoding/binary"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

// kitClaiming returns the start of a call that claims a body of size bytes.
func kitClaiming(size int) string {
	data := kitFrames(kitCall(1, ""))
	binary.BigEndian.PutUint32(data, uint32(len(data)-4+size))
	return string(data)
}

func kitAllocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestBadInputClosesOnlyItsOwnConnection(t *testing.T) {
	hello := string(codec.AppendHello(nil, codec.Hello{}))
	chunked := kitCall(1, "a")
	chunked.Rest = 10
	for name, c := range map[string]struct {
		input, answer, log string
		wait               time.Duration
	}{
		"wrong magic":     {"hello, world", "speaks no format", "speaks no format", 0},
		"old version":     {"STGC\x00", "version 0 of Stagecoach's format met version 1", "upgrade", 0},
		"TLS":             {"\x16\x03\x01\x02\x00", "set ServerConfig.TLS", "speaks TLS", 0},
		"oversized hello": {"STGC\x01\xff\xff\xff\xff", "over the limit", "over the limit", 0},
		"oversized frame": {hello + "\xff\xff\xff\xff", "over the limit of 67108864", "4294967295 bytes", 0},
		"empty frame":     {hello + "\x00\x00\x00\x00", "malformed", "malformed", 0},
		"unknown kind":    {hello + "\x00\x00\x00\x04\x33\x00\x00\x00", "unknown kind", "unknown kind", 0},
		"cut header":      {hello + "\x00\x00\x00\x04\x01\x00\x01\x02", "ends inside its header", "malformed", 0},
		"stray chunk":     {hello + string(kitFrames(codec.Frame{Kind: codec.Chunk, ID: 1})), "belongs to no frame", "chunk", 0},
		"overlong chunk":  {hello + string(kitFrames(chunked, codec.Frame{Kind: codec.Chunk, ID: 1, Body: make([]byte, 11)})), "belongs to no frame", "chunk", 0},
		"two in chunks":   {hello + string(kitFrames(chunked, chunked)), "at once", "at once", 0},
		"says nothing":    {"", "", "no handshake within 5s", 5 * time.Second},
		"stops in hello":  {hello[:7], "", "no handshake within 5s", 5 * time.Second},
		"stops in frame":  {hello + kitClaiming(100), "", "gone silent", 5 * time.Second},
		"stops in body":   {hello + kitClaiming(100_000), "", "gone silent", 5 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			kitBubble(t, func(k *kit) {
				server, client := k.pair()
				bystander := k.sleeping(k.Context(), client, 10*time.Second)
				require.Less(k, kitAllocated(func() {
					p := k.connect()
					p.put([]byte(c.input))
					answer, took := p.rest()
					require.Contains(k, answer, c.answer)
					require.LessOrEqual(k, took, c.wait)
				}), uint64(1<<20))
				require.NoError(k, <-bystander)
				require.Contains(k, k.logged(), c.log)
				stats := k.stats(server)
				require.Len(k, stats.Connections, 1)
				require.Zero(k, stats.BudgetUsed)
			})
		})
	}
}

func TestHTTPRequestGetsAHelpfulAnswer(t *testing.T) {
	kitBubble(t, func(k *kit) {
		k.serve(conn.ServerConfig{})
		p := k.connect()
		p.put([]byte("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"))
		response, err := http.ReadResponse(bufio.NewReader(p), nil)
		require.NoError(k, err)
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		require.NoError(k, err)
		require.Equal(k, http.StatusBadRequest, response.StatusCode)
		require.Contains(k, string(text), "Stagecoach RPC port")
	})
}

func TestFrameCutByACloseIsNotRun(t *testing.T) {
	kitBubble(t, func(k *kit) {
		server := k.serve(conn.ServerConfig{})
		for _, size := range []int{100, 1 << 20} {
			p := k.connect().greet(codec.Hello{})
			p.put([]byte(kitClaiming(size) + "half"))
			require.NoError(k, p.Close())
		}
		stats := k.stats(server)
		require.Equal(k, conn.Stats{Budget: stats.Budget}, stats)
		require.Equal(k, 2, strings.Count(k.logged(), "ended inside a frame"))
	})
}

func TestClaimedLengthsGetNoMemoryBeyondTheBudget(t *testing.T) {
	kitBubble(t, func(k *kit) {
		server := k.serve(conn.ServerConfig{Budget: 4 << 20})
		require.Less(k, kitAllocated(func() {
			for range 20 {
				k.connect().greet(codec.Hello{}).put([]byte(kitClaiming(3 << 20)))
			}
			require.EqualValues(k, 19, k.stats(server).Refused)
		}), uint64(6<<20))
		k.works(k.client(conn.ClientConfig{}), 100)
	})
}

func TestBadRequestIsRefusedAndTheConnectionGoesOn(t *testing.T) {
	kitBubble(t, func(k *kit) {
		k.serve(conn.ServerConfig{MaxFrame: 1000})
		p := k.connect().greet(codec.Hello{})
		for text, f := range map[string]codec.Frame{
			"cannot decode":    {Kind: codec.Call, Route: kitRoute(kitSleep), Body: []byte{0xff}},
			"names no method":  {Kind: codec.Call},
			"declares it":      {Kind: codec.Open, Route: kitRoute(kitEcho)},
			"same types":       {Kind: codec.Call, Route: &codec.Route{Protocol: "Kit", Version: 1, Method: "echo", Codec: "json"}},
			"1001 bytes":       {Kind: codec.Call, Route: kitRoute(kitEcho), Body: make([]byte, 1001)},
			"receiver's limit": {Kind: codec.Call, Route: kitRoute(kitEcho), Body: make([]byte, 50000)},
		} {
			p.send(f)
			err := bridge.FromFault(p.next().Fault)
			require.ErrorContains(k, err, text)
			require.Equal(k, dispatch.NotRun, err.Outcome)
		}
		p.send(codec.Frame{Kind: codec.Skip + 1, Body: []byte("from the future")}, codec.Frame{Kind: codec.Cancel, ID: 9}, kitCall(9, "fine"))
		require.Equal(k, "fine", string(p.next().Body))
	})
}

func TestBadReplyFailsItsCallsAndTheClientRedials(t *testing.T) {
	for text, reply := range map[string]string{
		"over the limit":       "\xff\xff\xff\xff",
		"unknown kind":         "\x00\x00\x00\x04\x33\x00\x01\x00",
		"ended inside a frame": "\x00\x00\x00\x09\x04",
	} {
		kitBubble(t, func(k *kit) {
			listener := k.network.Listen(kitAddress)
			client := k.client(conn.ClientConfig{})
			call := k.sleeping(k.Context(), client, 0)
			p := k.peer(listener.Accept()).greet(codec.Hello{})
			p.next()
			p.put([]byte(reply))
			require.NoError(k, p.Close())
			k.failed(<-call, dispatch.Unavailable, dispatch.Unknown, text)
			k.serveOn(listener, conn.ServerConfig{})
			k.works(client, 1)
		})
	}
}

func TestLargeReplyThatNobodyAwaitsIsDropped(t *testing.T) {
	kitBubble(t, func(k *kit) {
		listener, client := k.network.Listen(kitAddress), k.client(conn.ClientConfig{})
		call := k.sleeping(k.Context(), client, 0)
		p := k.peer(listener.Accept()).greet(codec.Hello{})
		id := p.next().ID
		p.send(codec.Frame{Kind: codec.Reply, ID: id + 1, Body: make([]byte, 1<<20)}, codec.Frame{Kind: codec.Reply, ID: id, Body: []byte("awake")})
		require.NoError(k, <-call)
		require.NoError(k, client.Stop(k.Context()))
	})
}

func TestPingsDoNotKeepTheMemoryOfAnUnfinishedFrame(t *testing.T) {
	kitBubble(t, func(k *kit) {
		server := k.serve(conn.ServerConfig{})
		p, head := k.connect().greet(codec.Hello{}), kitCall(1, "a")
		head.Rest = 8 << 20
		p.send(head)
		p.pinging()
		require.Greater(k, k.stats(server).BudgetUsed, 7<<20)
		_, took := p.rest()
		require.Less(k, took, 12*time.Second)
		require.Zero(k, k.stats(server).BudgetUsed)
		require.Contains(k, k.logged(), "does not finish its frame")
	})
}

func TestServerCannotPassAStreamsWindowInBytes(t *testing.T) {
	kitBubble(t, func(k *kit) {
		listener := k.network.Listen(kitAddress)
		client := k.client(conn.ClientConfig{})
		opened := make(chan *dispatch.Receiver[[]byte], 1)
		go func() {
			in, _ := dispatch.NewStream[int, []byte](kitProtocol, "feed").Open(k.Context(), client, 0)
			opened <- in
		}()
		p := k.peer(listener.Accept()).greet(codec.Hello{})
		item := codec.Frame{Kind: codec.Item, ID: p.next().ID, Body: make([]byte, 64<<10)}
		p.send(item, item)
		require.Equal(k, codec.Cancel, p.next().Kind)
		in := <-opened
		_, err := in.Recv(k.Context())
		require.NoError(k, err)
		_, err = in.Recv(k.Context())
		require.ErrorContains(k, err, "without credit")
		require.NoError(k, p.Close())
		require.NoError(k, listener.Close())
	})
}

func TestCallCancelledBetweenItsChunksDoesNotRun(t *testing.T) {
	kitBubble(t, func(k *kit) {
		k.serve(conn.ServerConfig{})
		p, head := k.connect().greet(codec.Hello{}), kitCall(1, "a")
		head.Rest = 1
		p.send(head, codec.Frame{Kind: codec.Cancel, ID: 1}, codec.Frame{Kind: codec.Chunk, ID: 1, Body: []byte("b")})
		k.failed(bridge.FromFault(p.next().Fault), dispatch.Canceled, dispatch.NotRun, "before it had arrived")
		require.Zero(k, k.runs.Load())
	})
}
