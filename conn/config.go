package conn

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stagecoach/stagecoach/conn/internal/flow"
	"github.com/stagecoach/stagecoach/conn/internal/socket"
	"github.com/stagecoach/stagecoach/dispatch"
)

const (
	greatestMaxFrame   = 1 << 30
	defaultPeerTimeout = 5 * time.Second
)

// ServerConfig describes a server. The zero value works on loopback and on Unix
// sockets; beyond those, set TLS or Plaintext.
type ServerConfig struct {
	// TLS secures every connection. If it verifies client certificates, a peer's
	// identity is by default its certificate's first URI, common name or DNS name.
	TLS *tls.Config
	// Plaintext allows connections without TLS from other machines.
	Plaintext bool
	// Authenticate runs once for each connection, before any request is read. It
	// returns the peer's identity, or an error that refuses the connection.
	Authenticate func(ctx context.Context, peer dispatch.Peer, token string) (identity string, err error)
	// Authorize runs for each request, before it is queued or decoded, and holds up
	// only that connection. An error refuses it as Denied and NotRun.
	Authorize func(dispatch.Info) error
	// Lane picks a request's lane, given in Info the one that the caller asked for.
	// By default it is the lane that the server's own declaration names.
	Lane func(dispatch.Info) dispatch.Lane
	// Inspect says which peers may use reflection and the snapshot; see package
	// inspect. The default is Peer.Trusted: local or authenticated ones.
	Inspect func(dispatch.Peer) bool

	// Wires are the formats on offer, told apart by a connection's first bytes.
	// The default is Native alone.
	Wires []Wire
	// MaxFrame is the largest body that the server takes. The default is 64 MiB,
	// or Budget if that is less.
	MaxFrame int
	// Budget is how many bytes requests, what they decode to, streams and replies may
	// hold, beyond 16 KiB for each connection. Callers and services share it. Over a
	// share, calls are refused as Overloaded and sends wait. The default is 256 MiB.
	Budget int
	// Window is how many calls and sends a client may have in flight to one lane of
	// one service; more wait at the client. The default is 8,192.
	Window int
	// MaxConnections is 16,384 by default.
	MaxConnections int
	// Idle is how long a connection stays open without work. The default is 2 min.
	Idle time.Duration
	// MaxAge is how long a connection takes new requests, give or take a tenth. The
	// client then dials again, which fails no call, checks its credential anew and
	// lets a balancer pick a new backend. The default is 30 min; negative is no limit.
	// On the Hadoop and HBase wires, the server instead checks a connection's
	// credentials again at this interval, and closes it if they fail.
	MaxAge time.Duration
	// PeerTimeout is how long a peer may take over the handshake, or stay silent
	// while it has work in flight. One that reads nothing is closed after twice as
	// long. A connection that has had no work for this long gives up its buffers and
	// most of its goroutines. The default is 5 s.
	PeerTimeout time.Duration
}

func (c ServerConfig) withDefaults() (ServerConfig, error) {
	if err := checkLimits(c.MaxFrame, min(c.Budget, c.Window, c.MaxConnections), min(c.Idle, c.PeerTimeout)); err != nil {
		return c, err
	}
	if c.TLS != nil && len(c.TLS.Certificates) == 0 && c.TLS.GetCertificate == nil && c.TLS.GetConfigForClient == nil {
		return c, errors.New("conn: ServerConfig.TLS has no certificate")
	}
	if len(c.Wires) == 0 {
		c.Wires = []Wire{Native}
	}
	for _, w := range c.Wires {
		if w == nil {
			return c, errors.New("conn: ServerConfig.Wires has a nil entry")
		}
		if err := w.Check(); err != nil {
			return c, err
		}
	}
	if c.Inspect == nil {
		c.Inspect = dispatch.Peer.Trusted
	}
	c.Budget = cmp.Or(c.Budget, 256<<20)
	c.MaxFrame = min(cmp.Or(c.MaxFrame, socket.DefaultMaxBody), c.Budget)
	c.Window = cmp.Or(min(c.Window, 1<<30), flow.DefaultLimits.Calls)
	c.MaxConnections = cmp.Or(c.MaxConnections, 16384)
	c.Idle = cmp.Or(c.Idle, 2*time.Minute)
	c.MaxAge = cmp.Or(min(c.MaxAge, 100*365*24*time.Hour), 30*time.Minute) // so that the jitter cannot overflow
	c.PeerTimeout = cmp.Or(c.PeerTimeout, defaultPeerTimeout)
	return c, nil
}

// needsPlaintext reports that some connections would go unencrypted, which has not been allowed.
func (c ServerConfig) needsPlaintext() bool {
	confidential := len(c.Wires) > 0 && !slices.ContainsFunc(c.Wires, func(w Wire) bool { return w == nil || !w.Confidential() })
	return c.TLS == nil && !c.Plaintext && !confidential
}

// ClientConfig describes a client. The zero value works on loopback and on Unix
// sockets; beyond those, set TLS or Plaintext.
type ClientConfig struct {
	// TLS secures every connection; the client never falls back to plaintext.
	// ServerName is by default the host that is dialled.
	TLS *tls.Config
	// Plaintext allows connections without TLS to other machines.
	Plaintext bool
	// Token supplies the credential for each new connection. When a server refuses a
	// request as Unauthenticated, the client connects anew and repeats it once. An
	// error is final, unless it wraps dispatch.Unavailable.
	Token func(context.Context) (string, error)
	// Dialer opens sockets. The default is a net.Dialer's DialContext.
	Dialer func(ctx context.Context, network, address string) (net.Conn, error)
	// Wire is the format; the default is Native.
	Wire Wire
	// Attempts is how often a call is tried in all, when it did not run or may be
	// repeated. The default is 5; 1 turns retries off.
	Attempts int
	// FailFast returns every failure at once, for a caller that has other servers to
	// try. Only an AtMostOnce call of unknown outcome, which cannot move, is retried.
	FailFast bool
	// Reroute is for the same caller. When a dial fails, it gets the accepted sends
	// that have not run, oldest first, before any later request hears of the failure.
	// It takes them over, or returns an error that makes them dead letters. Without
	// it they wait for the server.
	Reroute func(ctx context.Context, sends []*dispatch.Call) error
	// MaxFrame is the largest body that the client takes. The default is 64 MiB.
	MaxFrame int
	// Streams is how many streams and monitors may be open at once before more are
	// refused as Overloaded. The default is 16,384.
	Streams int
	// Idle is how long a connection stays open without work. The default is 1 min.
	Idle time.Duration
	// PeerTimeout is how long a server may take over the dial and the handshake, or
	// stay silent while it has work in flight. The default is 5 s.
	PeerTimeout time.Duration
}

func (c ClientConfig) withDefaults() (ClientConfig, error) {
	if err := checkLimits(c.MaxFrame, min(c.Attempts, c.Streams), min(c.Idle, c.PeerTimeout)); err != nil {
		return c, err
	}
	if c.Dialer == nil {
		c.Dialer = new(net.Dialer).DialContext
	}
	if c.Wire == nil {
		c.Wire = Native
	}
	if err := c.Wire.Check(); err != nil {
		return c, err
	}
	c.Streams = cmp.Or(c.Streams, 16384)
	c.Attempts = cmp.Or(c.Attempts, 5)
	c.MaxFrame = cmp.Or(c.MaxFrame, socket.DefaultMaxBody)
	c.Idle = cmp.Or(c.Idle, time.Minute)
	c.PeerTimeout = cmp.Or(c.PeerTimeout, defaultPeerTimeout)
	return c, nil
}

func checkLimits(maxFrame, leastCount int, leastTime time.Duration) error {
	switch {
	case maxFrame < 0 || leastCount < 0 || leastTime < 0:
		return errors.New("conn: a limit or a time in the configuration is negative; use 0 for the default")
	case maxFrame > greatestMaxFrame:
		return fmt.Errorf("conn: MaxFrame is %d, over the limit of 1 GiB; use a stream for more", maxFrame)
	}
	return nil
}

// parseAddress takes "host:port", or the path of a Unix socket with or without
// "unix:" before it.
func parseAddress(address string) (network, rest string, err error) {
	if trimmed := strings.TrimSpace(address); trimmed != address {
		return "", "", fmt.Errorf("conn: %q is not an address, since it has spaces around it; write %q", address, trimmed)
	}
	if path, ok := strings.CutPrefix(address, "unix:"); ok && path != "" {
		return "unix", strings.TrimPrefix(path, "//"), nil
	}
	// A colon before the first slash is a typo, such as "host:port/name", or a Windows drive.
	if i := strings.IndexAny(address, `/\@`); i >= 0 && (!strings.Contains(address[:i], ":") || filepath.IsAbs(address)) {
		return "unix", address, nil
	}
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = net.LookupPort("tcp", port)
	}
	if err != nil || port == "" {
		return "", "", fmt.Errorf(`conn: %q is not an address; write "host:port" or "unix:path"`, address)
	}
	return "tcp", address, nil
}
