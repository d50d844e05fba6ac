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
	"math/rand/v2"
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

	// Serve returns while its server runs. Only workloads with
	// Setup.TLS pass a configuration, and only to peers that they name.
	Serve func(Setup, *tls.Config) (harness.Endpoint, error)
	Dial  func(Setup, harness.Endpoint) (Client, error)
}

// Client makes callers. They share its connection if the library can multiplex.
type Client func() (Caller, error)

// Caller is for one goroutine, unless it is shared. A reply is valid until the next call.
type Caller func(ctx context.Context, request []byte) (reply []byte, err error)

// Shared returns a client whose callers are all c.
func (c Caller) Shared() Client { return func() (Caller, error) { return c, nil } }

var peers = []Peer{Stagecoach, grpcPeer, netRPCPeer, ttrpcPeer, drpcPeer, thriftPeer, socketPeer, pipelinePeer}

// Workload has each peer's callers call again as soon as they have their replies.
func (s Setup) Workload(name, about string, peers []Peer, targets ...harness.Target) harness.Workload {
	return harness.Workload{Name: name, About: about, Columns: harness.CallColumns, Entries: s.entries(closedLoop, peers...), Targets: targets}
}

func closedLoop(r *harness.Round, s Setup, p Peer, server *harness.Server) error {
	calls, err := s.Connect(p, server.Endpoint)
	if err != nil {
		return err
	}
	return r.Calls(calls)
}

func (s Setup) entries(run func(*harness.Round, Setup, Peer, *harness.Server) error, peers ...Peer) []harness.Entry {
	var entries []harness.Entry
	for _, p := range peers {
		entry := harness.Served(p.Name,
			func() (harness.Endpoint, error) { return s.serve(p) },
			func(r *harness.Round, server *harness.Server) error { return run(r, s, p, server) })
		entry.Floor = p.Floor
		entries = append(entries, entry)
	}
	return entries
}

func (s Setup) serve(p Peer) (harness.Endpoint, error) {
	if !s.TLS {
		return p.Serve(s, nil)
	}
	config, cert, err := harness.SelfSigned()
	if err != nil {
		return harness.Endpoint{}, err
	}
	e, err := p.Serve(s, config)
	e.Cert = cert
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

// ErrWrongReply fails a call whose reply is not its request.
var ErrWrongReply = errors.New("the reply differs from the request")

// Checked makes n callers, each with a Caller of its own.
func (c Client) Checked(n, size int) ([]harness.Call, error) {
	var calls []harness.Call
	for range n {
		caller, err := c()
		if err != nil {
			return nil, err
		}
		calls = append(calls, caller.Checked(1, size)...)
	}
	return calls, nil
}

// Checked makes n callers that share c. They send a different request each time, and compare the whole reply.
func (c Caller) Checked(n, size int) []harness.Call {
	calls := make([]harness.Call, n)
	for i := range calls {
		request := Payload(rand.Uint64(), size)
		calls[i] = func(ctx context.Context) error {
			binary.LittleEndian.PutUint64(request, binary.LittleEndian.Uint64(request)+1)
			reply, err := c(ctx, request)
			if err == nil && !bytes.Equal(reply, request) {
				return ErrWrongReply
			}
			return err
		}
	}
	return calls
}

// Payload returns size random bytes that the seed decides.
func Payload(seed uint64, size int) []byte {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], seed)
	b := make([]byte, size)
	_, _ = rand.NewChaCha8(key).Read(b) // never fails
	return b
}
