package faultrun

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/conntest"
	"github.com/stagecoach/stagecoach/dispatch"
)

// The certificate is good on fake time as on real.
var serverTLS, clientTLS = func() (server, client *tls.Config) {
	key := ed25519.NewKeyFromSeed(noise[:ed25519.SeedSize])
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().AddDate(1, 0, 0)}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	client = &tls.Config{RootCAs: x509.NewCertPool(), CurvePreferences: []tls.CurveID{tls.X25519}}
	client.RootCAs.AddCert(must(x509.ParseCertificate(der)))
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}, client
}()

// medium is what carries a run's connections.
type medium int

const (
	memory medium = iota
	tcp
	// Only here does a server open its own listener, which it can open again after a
	// restart: a TCP port might have gone to another process meanwhile.
	unix
)

func (m medium) String() string { return [...]string{"memory", "TCP", "Unix sockets"}[m] }

// network gives each server an address that outlives its listener, and puts a
// cable that can fail into each connection. Only those listeners are ever dialled.
type network struct {
	medium medium
	dice   *dice
	memory *conntest.Network
	dir    string // of the Unix sockets
	files  atomic.Int64

	mu     sync.Mutex
	actual map[string]string
	cables []*cable
}

func newNetwork(t *testing.T, over medium, d *dice) *network {
	n := &network{medium: over, dice: d, actual: map[string]string{}}
	switch over {
	case memory:
		n.memory = conntest.NewNetwork(t)
	case unix:
		n.dir = must(os.MkdirTemp("", "run")) //nolint:usetesting // TempDir's path can be too long for a socket.
	}
	return n
}

func (n *network) newFile() string { return filepath.Join(n.dir, fmt.Sprint(n.files.Add(1))) }

func (n *network) listen() net.Listener {
	switch n.medium {
	case memory:
		return n.memory.Listen("127.0.0.1:0")
	case tcp:
		return must(net.Listen("tcp", "127.0.0.1:0"))
	}
	return must(net.Listen("unix", n.newFile()))
}

func (n *network) serve(parent actor.Parent, address string, cfg conn.ServerConfig, services []*dispatch.Service) (s *conn.Server) {
	if n.medium == unix {
		s = must(conn.Listen(parent, "unix:"+n.newFile(), cfg, services...))
	} else {
		s = must(conn.Serve(parent, n.listen(), cfg, services...))
	}
	n.point(address, s.Addr().String())
	return s
}

func (n *network) dial(ctx context.Context, actual string) (net.Conn, error) {
	switch n.medium {
	case memory:
		return n.memory.Dial(ctx, "tcp", actual)
	case tcp:
		return new(net.Dialer).DialContext(ctx, "tcp", actual)
	}
	// The ledger tells connections apart by their clients' addresses.
	return (&net.Dialer{LocalAddr: &net.UnixAddr{Net: "unix", Name: n.newFile()}}).DialContext(ctx, "unix", actual)
}

func (n *network) point(address, actual string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.actual[address] = actual
}

func (n *network) dialer(noisy bool) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, _, address string) (net.Conn, error) {
		n.mu.Lock()
		actual := n.actual[address]
		n.mu.Unlock()
		if actual == "" {
			return nil, errors.New("nothing listens there")
		}
		raw, err := n.dial(ctx, actual)
		if err != nil {
			return nil, err
		}
		c := &cable{Conn: raw, dice: n.dice, noisy: noisy}
		c.life, c.end = context.WithCancel(context.Background())
		n.mu.Lock()
		defer n.mu.Unlock()
		n.cables = append(n.cables, c)
		return c, nil
	}
}

// strike applies a fault to one of the open cables.
func (n *network) strike(fault func(*cable)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	var open []*cable
	for _, c := range n.cables {
		if c.life.Err() == nil {
			open = append(open, c)
		}
	}
	if len(open) > 0 {
		fault(pick(n.dice, open...))
	}
}

func (n *network) cutFrom(client net.Addr) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, c := range n.cables {
		if c.LocalAddr().String() == client.String() {
			c.cut()
		}
	}
}

// release closes the sockets whose own close was swallowed, and returns how many
// others their clients have left open. It also removes the files of Unix sockets.
func (n *network) release() (left int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, c := range n.cables {
		if c.cut(); c.life.Err() == nil {
			left++
		}
	}
	os.RemoveAll(n.dir)
	return left
}
