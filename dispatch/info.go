package dispatch

import (
	"context"
	"crypto/tls"
	"net"
	"time"
)

// Peer is the other end of a call.
type Peer struct {
	// Addr is nil for a caller in the same process.
	Addr net.Addr
	// ServerAddr is the server's end of the same connection.
	ServerAddr net.Addr
	// Local is true in process, over loopback and over a Unix socket.
	Local bool
	// Identity is who the peer has proved to be, or empty.
	Identity string
	// RealUser is who has proved itself, if that one is allowed to act for Identity
	// and does. Otherwise it is empty.
	RealUser string
	// Claim is a user name that the peer gave without proof. Do not trust it.
	Claim string
	// TLS is nil on a plaintext connection.
	TLS *tls.ConnectionState
}

// Trusted reports whether the peer is local or authenticated.
func (p Peer) Trusted() bool { return p.Local || p.Identity != "" }

// Info describes a call to the side that runs it.
type Info struct {
	Method  *Signature
	Service string // the service's Spec.Name
	Key     string
	Headers map[string]string // read only
	Peer    Peer
	Lane    Lane
	OneWay  bool
	// Client is opaque bytes that name the calling client, alike at every server that
	// it calls. The client chooses it. It is empty in process and in a server's hooks.
	Client string
	// ID is unique among one client's calls, and stays the same in a retry.
	// Attempt counts from 0. Both are 0 in process.
	ID      uint64
	Attempt int
	// Received is when the service took the call into its queue. It is zero in a
	// server's hooks, which run before that.
	Received time.Time
}

// InfoOf describes the call that a handler's context belongs to. For any other
// context it returns the zero Info.
func InfoOf(ctx context.Context) Info {
	if j := jobOf(ctx); j != nil {
		return j.info()
	}
	return Info{}
}

// Interceptor wraps the methods of a service. It runs on the handler, before the
// body is decoded. If it returns an error without calling next, the call is
// NotRun. It must not return before next does. For HandleLater, next returns when
// the handler does, and ctx ends when the answer has been given; see Follow.
type Interceptor func(ctx context.Context, info Info, next func(context.Context) error) error
