// Package scenario is tests and nothing else. They run real servers and clients through
// the public API of package conn.
package scenario

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/conntest"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

// TestMain fails the run if it leaves a goroutine or a socket. A synctest bubble
// makes the same check for its own test, and kitSockets for one on real sockets.
func TestMain(m *testing.M) {
	sockets := kitOpenSockets()
	code := m.Run()
	if leak := kitLeak(sockets); code == 0 && leak != "" {
		fmt.Fprintln(os.Stderr, leak)
		code = 1
	}
	os.Exit(code)
}

func kitLeak(sockets int) (leak string) {
	for range 500 {
		leak = kitGoroutine()
		if leak == "" && kitOpenSockets() > sockets {
			leak = fmt.Sprintf("%d sockets are left open", kitOpenSockets()-sockets)
		}
		if leak == "" {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	return leak
}

func kitGoroutine() string {
	stacks := make([]byte, 1<<20)
	for stack := range strings.SplitSeq(string(stacks[:runtime.Stack(stacks, true)]), "\n\n") {
		if strings.Contains(stack, "created by github.com/stagecoach/") {
			return "a goroutine is left: " + stack
		}
	}
	return ""
}

// kitOpenSockets finds none where there is no /proc.
func kitOpenSockets() (n int) {
	paths, _ := filepath.Glob("/proc/self/fd/*")
	for _, path := range paths {
		if target, _ := os.Readlink(path); strings.HasPrefix(target, "socket:") {
			n++
		}
	}
	return n
}

var (
	kitProtocol = dispatch.Protocol{Name: "Kit", Version: 1}
	kitEcho     = dispatch.NewMethod[[]byte, []byte](kitProtocol, "echo")
	kitSleep    = dispatch.NewMethod[time.Duration, string](kitProtocol, "sleep")
	kitMake     = dispatch.NewMethod[int, []byte](kitProtocol, "make")
	kitLog      = dispatch.NewMethod[[]byte, int](dispatch.Protocol{Name: "Log", Version: 1}, "append")
)

// kit is a system with a Pool and a service actor, and a network if it is in a bubble.
type kit struct {
	*testing.T
	sys      *actor.System
	network  *conntest.Network
	services []*dispatch.Service

	runs, cancelled, dials atomic.Int64
	logPause               atomic.Int64 // how long each append takes

	mu      sync.Mutex
	entries []int
	letters int
	doubts  int // of those, the ones that may have run
	crashes []error
	output  bytes.Buffer
}

const kitAddress = "127.0.0.1:1099"

// kitBubble runs f on fake time and a network in memory.
func kitBubble(t *testing.T, f func(*kit)) {
	synctest.Test(t, func(t *testing.T) { f(kitStart(t, conntest.NewNetwork(t))) })
}

// kitSockets is for a test on real time and real sockets.
func kitSockets(t *testing.T) *kit {
	sockets := kitOpenSockets()
	t.Cleanup(func() { assert.Empty(t, kitLeak(sockets)) })
	return kitStart(t, nil)
}

func kitStart(t *testing.T, network *conntest.Network) *kit {
	k := &kit{T: t, network: network}
	log := zerolog.New(k)
	k.sys = actor.NewSystem(actor.Config{Logger: &log, Observe: k.observe})
	t.Cleanup(func() {
		assert.NoError(t, k.sys.Shutdown(context.Background()))
		k.locked(func() {
			if assert.Empty(t, k.crashes); t.Failed() {
				t.Log(k.output.String())
			}
		})
	})
	k.pool(dispatch.Spec{},
		kitEcho.Handle(func(_ context.Context, b []byte) ([]byte, error) { k.runs.Add(1); return b, nil }),
		kitMake.Handle(func(_ context.Context, size int) ([]byte, error) { return kitBytes(size), nil }),
		kitSleep.Handle(func(ctx context.Context, d time.Duration) (string, error) {
			k.runs.Add(1)
			select {
			case <-time.After(d):
				return "awake", nil
			case <-ctx.Done():
				k.cancelled.Add(1)
				return "", ctx.Err()
			}
		}))
	k.actor(dispatch.Spec{}, kitLog.Handle(func(_ context.Context, b []byte) (n int, _ error) {
		time.Sleep(time.Duration(k.logPause.Load()))
		k.locked(func() { k.entries = append(k.entries, int(binary.BigEndian.Uint32(b))); n = len(k.entries) })
		return n, nil
	}))
	return k
}

func (k *kit) locked(f func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	f()
}

func (k *kit) Write(p []byte) (n int, err error) {
	k.locked(func() { n, err = k.output.Write(p) })
	return n, err
}

func (k *kit) logged() (text string) {
	k.locked(func() { text = k.output.String() })
	return text
}

func (k *kit) observe(e actor.Event) {
	k.locked(func() {
		if _, letter := e.Message.(dispatch.Letter); letter {
			k.letters++
			if dispatch.OutcomeOf(e.Err) != dispatch.NotRun {
				k.doubts++
			}
		}
		if e.Kind == actor.Crashed || e.Kind == actor.Stuck {
			k.crashes = append(k.crashes, fmt.Errorf("%s %s: %w", e.Path, e.Kind, e.Err))
		}
	})
}

// takeCrashes is for a test that causes some. Any other crash fails its test.
func (k *kit) takeCrashes() (crashes []error) {
	synctest.Wait()
	k.locked(func() { crashes, k.crashes = k.crashes, nil })
	return crashes
}

func (k *kit) pool(spec dispatch.Spec, routes ...dispatch.Route) {
	s, err := dispatch.Pool(k.sys, spec, routes...)
	require.NoError(k, err)
	k.services = append(k.services, s)
}

func (k *kit) actor(spec dispatch.Spec, routes ...dispatch.Route) {
	s, err := dispatch.Spawn(k.sys, spec, func(*dispatch.Instance) (dispatch.Routes, error) { return routes, nil })
	require.NoError(k, err)
	k.services = append(k.services, s)
}

func (k *kit) serve(cfg conn.ServerConfig) *conn.Server {
	return k.serveOn(k.network.Listen(kitAddress), cfg)
}

func (k *kit) serveOn(l net.Listener, cfg conn.ServerConfig) *conn.Server {
	s, err := conn.Serve(k.sys, l, cfg, k.services...)
	require.NoError(k, err)
	return s
}

func (k *kit) listen(address string) *conn.Server {
	s, err := conn.Listen(k.sys, address, conn.ServerConfig{}, k.services...)
	require.NoError(k, err)
	return s
}

func (k *kit) dialer(ctx context.Context, network, address string) (net.Conn, error) {
	k.dials.Add(1)
	return k.network.Dial(ctx, network, address)
}

// wrapping returns a dialer whose connections go through wrap.
func (k *kit) wrapping(wrap func(net.Conn) net.Conn) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		c, err := k.dialer(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return wrap(c), nil
	}
}

func (k *kit) client(cfg conn.ClientConfig) *conn.Client {
	if cfg.Dialer == nil {
		cfg.Dialer = k.dialer
	}
	return k.dial(kitAddress, cfg)
}

func (k *kit) dial(address string, cfg conn.ClientConfig) *conn.Client {
	c, err := conn.Dial(k.sys, address, cfg)
	require.NoError(k, err)
	return c
}

// pair starts a server and a client on their defaults.
func (k *kit) pair() (*conn.Server, *conn.Client) {
	return k.serve(conn.ServerConfig{}), k.client(conn.ClientConfig{})
}

func (k *kit) within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(k.Context(), d)
	k.Cleanup(cancel)
	return ctx
}

// works checks an echo of size bytes. Any goroutine may call it.
func (k *kit) works(target dispatch.Target, size int) {
	k.Helper()
	sent := kitBytes(size)
	got, err := kitEcho.Call(k.Context(), target, sent)
	if assert.NoError(k, err) {
		assert.True(k, bytes.Equal(sent, got), "an echo of %d bytes came back as %d other ones", size, len(got))
	}
}

// sleeping starts a call in a bubble, and returns once it has got as far as it can.
func (k *kit) sleeping(ctx context.Context, target dispatch.Target, d time.Duration) <-chan error {
	result := make(chan error, 1)
	go func() {
		_, err := kitSleep.Call(ctx, target, d)
		result <- err
	}()
	synctest.Wait()
	return result
}

func (k *kit) failed(err error, code dispatch.Code, outcome dispatch.Outcome, text string) {
	k.Helper()
	require.ErrorIs(k, err, code)
	require.Equal(k, outcome, dispatch.OutcomeOf(err), "%v", err)
	require.ErrorContains(k, err, text)
}

func (k *kit) stats(s *conn.Server) conn.Stats {
	synctest.Wait()
	stats, err := s.Stats(k.Context())
	require.NoError(k, err)
	return stats
}

// inOrder checks that the log holds 0 to n-1, and that no send was lost.
func (k *kit) inOrder(n int) {
	k.Helper()
	k.locked(func() {
		require.Equal(k, n, len(k.entries))
		for i, entry := range k.entries {
			require.Equal(k, i, entry)
		}
		require.Zero(k, k.letters)
	})
}

func kitEntry(n, size int) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(n)), make([]byte, size)...)
}

func kitBytes(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size), byte(size >> 8)}).Read(b[:min(size, 4099)])
	for n := 4099; n < size; n *= 2 { // a prime period, so that a misplaced part shows
		copy(b[n:], b[:n])
	}
	return b
}

func kitEach(n int, f func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { f(i) })
	}
	wg.Wait()
}

// kitPeer is one end of a connection, played by the test.
type kitPeer struct {
	net.Conn
	k       *kit
	decoder codec.Decoder
}

func (k *kit) peer(c net.Conn, err error) *kitPeer {
	require.NoError(k, err)
	k.Cleanup(func() { c.Close() })
	return &kitPeer{Conn: c, k: k}
}

func (k *kit) connect() *kitPeer { return k.peer(k.network.Dial(k.Context(), "tcp", kitAddress)) }

func (p *kitPeer) greet(ours codec.Hello) *kitPeer {
	p.put(codec.AppendHello(nil, ours))
	theirs, err := codec.ReadHello(p)
	require.NoError(p.k, err)
	require.Nil(p.k, theirs.Fault)
	return p
}

func (p *kitPeer) put(data []byte) {
	_, err := p.Write(data)
	require.NoError(p.k, err)
}

func (p *kitPeer) send(frames ...codec.Frame) { p.put(kitFrames(frames...)) }

// next returns the next frame that is not a ping.
func (p *kitPeer) next() codec.Frame {
	p.k.Helper()
	require.NoError(p.k, p.SetReadDeadline(time.Now().Add(5*time.Minute)))
	for {
		var size uint32
		require.NoError(p.k, binary.Read(p, binary.BigEndian, &size))
		data := make([]byte, size)
		_, err := io.ReadFull(p, data)
		require.NoError(p.k, err)
		var f codec.Frame
		header, err := p.decoder.DecodeHeader(data, &f)
		require.NoError(p.k, err)
		f.Body = data[header:]
		if f.Kind != codec.Ping {
			return f
		}
	}
}

// rest reads to the end of the stream, and says how long that took.
func (p *kitPeer) rest() (string, time.Duration) {
	start := time.Now()
	data, err := io.ReadAll(p)
	require.NoError(p.k, err)
	return string(data), time.Since(start)
}

// pinging shows signs of life until the connection ends.
func (p *kitPeer) pinging() {
	go func() {
		for {
			select {
			case <-p.k.Context().Done():
				return
			case <-time.After(time.Second):
				_, _ = p.Write(kitFrames(codec.Frame{Kind: codec.Ping}))
			}
		}
	}()
}

func kitFrames(frames ...codec.Frame) (data []byte) {
	for _, f := range frames {
		data = append(codec.AppendHeader(data, &f), f.Body...)
	}
	return data
}

func kitRoute(d dispatch.Declaration) *codec.Route { return new(bridge.Route(d.Signature(), "")) }

func kitCall(id uint64, body string) codec.Frame {
	return codec.Frame{Kind: codec.Call, ID: id, Route: kitRoute(kitEcho), Body: []byte(body)}
}

// kitReads is a connection with its own Read.
type kitReads struct {
	net.Conn
	read func(p []byte) (int, error)
}

func (c kitReads) Read(p []byte) (int, error) { return c.read(p) }

// kitAccepts is a listener with its own Accept.
type kitAccepts struct {
	net.Listener
	accept func() (net.Conn, error)
}

func (l kitAccepts) Accept() (net.Conn, error) { return l.accept() }
