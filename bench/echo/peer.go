// Package echo holds the rpc, wide and tls suites, and an echo service in each library.
//
// Wherever a library allows it, its adapter reuses buffers and messages.
package echo

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/bench/harness"
)

// Setup is the shape of a workload. Peers tune themselves to it.
type Setup struct {
	Clients int           // 1 if zero
	Callers int           // on each client
	Size    int           // of a request and of its reply; 8 bytes at least
	Wait    time.Duration // in the handler
	TLS     bool
	Mixed   bool // large calls share the connection
}

// work is what every handler does before it returns the request.
func (s Setup) work() {
	if s.Wait > 0 {
		time.Sleep(s.Wait)
	}
}

// Peer is an echo service and its client in one library.
type Peer struct {
	Name  string
	Floor bool

	// Serve returns the address of a running server. Only workloads with
	// Setup.TLS pass a configuration, and only to peers that they name.
	Serve func(Setup, *tls.Config) (addr string, err error)
	Dial  func(Setup, harness.Endpoint) (Client, error)
}

// Client makes callers. They share its connection if the library can multiplex.
type Client func() (Caller, error)

// Caller is for one goroutine. A reply is valid until the next call.
type Caller func(ctx context.Context, request []byte) (reply []byte, err error)

var peers = []Peer{grpcPeer, netRPCPeer, ttrpcPeer, drpcPeer, thriftPeer, socketPeer, pipelinePeer}

// Entries makes an entry for each named peer, or for every peer if none is named.
func (s Setup) Entries(run func(*harness.Round, Setup, Peer) error, names ...string) []harness.Entry {
	var entries []harness.Entry
	for _, p := range peers {
		if len(names) == 0 || slices.Contains(names, p.Name) {
			entries = append(entries, harness.Entry{
				Peer:  p.Name,
				Floor: p.Floor,
				Serve: func(string) (harness.Endpoint, error) { return s.serve(p) },
				Run:   func(r *harness.Round) error { return run(r, s, p) },
			})
		}
	}
	return entries
}

func (s Setup) serve(p Peer) (e harness.Endpoint, err error) {
	var config *tls.Config
	if s.TLS {
		if config, e.Cert, err = harness.SelfSigned(); err != nil {
			return e, err
		}
	}
	e.Addr, err = p.Serve(s, config)
	return e, err
}

// Connect dials the setup's clients and returns all their callers.
func (s Setup) Connect(p Peer, e harness.Endpoint) ([]harness.Call, error) {
	var all []harness.Call
	for range max(s.Clients, 1) {
		client, err := p.Dial(s, e)
		if err != nil {
			return nil, err
		}
		calls, err := client.Checked(s.Callers, s.Size)
		if err != nil {
			return nil, err
		}
		all = append(all, calls...)
	}
	return all, nil
}

var errWrongReply = errors.New("the reply differs from the request")

// Checked makes n callers that send a different request each time and compare the whole reply.
func (c Client) Checked(n, size int) ([]harness.Call, error) {
	calls := make([]harness.Call, n)
	for i := range calls {
		caller, err := c()
		if err != nil {
			return nil, err
		}
		request := Payload(rand.Uint64(), size)
		calls[i] = func(ctx context.Context) error {
			binary.LittleEndian.PutUint64(request, binary.LittleEndian.Uint64(request)+1)
			reply, err := caller(ctx, request)
			if err == nil && !bytes.Equal(reply, request) {
				return errWrongReply
			}
			return err
		}
	}
	return calls, nil
}

// Payload returns size random bytes that the seed decides.
func Payload(seed uint64, size int) []byte {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], seed)
	b := make([]byte, size)
	_, _ = rand.NewChaCha8(key).Read(b) // never fails
	return b
}

// Listen opens a loopback port and runs serve on it for the life of the process.
func Listen(serve func(net.Listener) error) (addr string, err error) {
	l, err := net.Listen("tcp", harness.Loopback)
	if err != nil {
		return "", err
	}
	go mustRun(func() error { return serve(l) })
	return l.Addr().String(), nil
}

func mustRun(serve func() error) {
	err := serve()
	fmt.Fprintln(os.Stderr, "bench: the server stopped:", err)
	os.Exit(1)
}

// acceptEach serves each connection on a goroutine of its own.
func acceptEach(serve func(net.Conn)) func(net.Listener) error {
	return func(l net.Listener) error {
		for {
			c, err := l.Accept()
			if err != nil {
				return err
			}
			go serve(c)
		}
	}
}
