package cluster

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"maps"
	"net"
	"net/netip"

	"github.com/stagecoach/stagecoach/dispatch"
)

// This file holds how a key's owner learns who made a forwarded call. It takes that only
// from a node, and a node is whoever can read the store.

// origin is an encoded caller.
type origin []byte

// caller is the part of a dispatch.Info that forwarding would lose.
type caller struct {
	Addr, ServerAddr          *callerAddr `cbor:",omitempty"`
	Local                     bool        `cbor:",omitempty"`
	Identity, RealUser, Claim string      `cbor:",omitempty"`
	TLS                       *callerTLS  `cbor:",omitempty"`
	Client                    []byte      `cbor:",omitempty"`
	ID                        uint64      `cbor:",omitempty"`
	Attempt                   int         `cbor:",omitempty"`
}

type callerAddr struct{ Network, Address string }

type callerTLS struct {
	Version, CipherSuite uint16
	ServerName, Protocol string
	// Chains has the certificates that the peer sent, and then each verified chain.
	Chains [][]byte
}

var callers = rowsOf[caller]()

func originOf(info dispatch.Info) origin {
	p := info.Peer
	c := caller{
		Addr: callerAddrOf(p.Addr), ServerAddr: callerAddrOf(p.ServerAddr),
		Local: p.Local, Identity: p.Identity, RealUser: p.RealUser, Claim: p.Claim,
		Client: []byte(info.Client), ID: info.ID, Attempt: info.Attempt,
	}
	if s := p.TLS; s != nil {
		c.TLS = &callerTLS{s.Version, s.CipherSuite, s.ServerName, s.NegotiatedProtocol, [][]byte{rawChain(s.PeerCertificates)}}
		for _, chain := range s.VerifiedChains {
			c.TLS.Chains = append(c.TLS.Chains, rawChain(chain))
		}
	}
	return callers.encode(c)
}

func callerAddrOf(addr net.Addr) *callerAddr {
	if addr == nil {
		return nil
	}
	return &callerAddr{addr.Network(), addr.String()}
}

func rawChain(chain []*x509.Certificate) (raw []byte) {
	for _, certificate := range chain {
		raw = append(raw, certificate.Raw...)
	}
	return raw
}

// original is the service's bridge.Gate.Original. A call whose origin it cannot verify
// gets no identity, not even that of its connection, and keeps the header without its value,
// which another node might accept. Its key refuses it.
func (h *host) original(info dispatch.Info) dispatch.Info {
	sealed, forwarded := info.Headers[originHeader]
	if !forwarded {
		return info
	}
	info.Peer = dispatch.Peer{Addr: info.Peer.Addr, ServerAddr: info.Peer.ServerAddr}
	info.Headers = withHeader(info.Headers, originHeader, "")
	v, err := h.router.view(context.Background())
	if err != nil {
		return info
	}
	from, genuine := v.secret.open(info.Key, sealed)
	if !genuine {
		return info
	}
	original, err := from.restore(info)
	if err != nil {
		return info
	}
	return original
}

func (o origin) restore(info dispatch.Info) (dispatch.Info, error) {
	c, err := callers.Decode(o)
	if err != nil {
		return info, err
	}
	info.Client, info.ID, info.Attempt = string(c.Client), c.ID, c.Attempt
	info.Headers = maps.Clone(info.Headers)
	delete(info.Headers, originHeader)
	info.Peer = dispatch.Peer{Addr: c.Addr.addr(), ServerAddr: c.ServerAddr.addr(), Local: c.Local, Identity: c.Identity, RealUser: c.RealUser, Claim: c.Claim}
	if c.TLS != nil {
		info.Peer.TLS, err = c.TLS.state()
	}
	return info, err
}

func (c *callerAddr) addr() net.Addr {
	if c == nil {
		return nil
	}
	if addr, err := netip.ParseAddrPort(c.Address); err == nil {
		return net.TCPAddrFromAddrPort(addr)
	}
	return &net.UnixAddr{Net: c.Network, Name: c.Address} // it prints any other address as it came
}

func (c *callerTLS) state() (*tls.ConnectionState, error) {
	s := &tls.ConnectionState{
		HandshakeComplete: true, Version: c.Version, CipherSuite: c.CipherSuite, ServerName: c.ServerName, NegotiatedProtocol: c.Protocol,
	}
	for i, raw := range c.Chains {
		chain, err := x509.ParseCertificates(raw)
		switch {
		case err != nil:
			return nil, err
		case i == 0:
			s.PeerCertificates = chain
		default:
			s.VerifiedChains = append(s.VerifiedChains, chain)
		}
	}
	return s, nil
}

// secret is the id in a service's meta row. It never leaves a node.
type secret string

// publicID tells callers that the store was replaced, and its epochs began again.
func (s secret) publicID() string { return base64.RawURLEncoding.EncodeToString(s.sign("", nil)[:12]) }

// seal returns the header that vouches for the origin of a call to key.
func (s secret) seal(key string, o origin) string {
	return base64.RawURLEncoding.EncodeToString(append(s.sign(key, o), o...))
}

func (s secret) open(key, header string) (_ origin, genuine bool) {
	sealed, err := base64.RawURLEncoding.DecodeString(header)
	if s == "" || err != nil || len(sealed) <= sha256.Size {
		return nil, false
	}
	signature, o := sealed[:sha256.Size], sealed[sha256.Size:]
	return o, hmac.Equal(signature, s.sign(key, o))
}

func (s secret) sign(key string, o origin) []byte {
	mac := hmac.New(sha256.New, []byte(s))
	mac.Write(binary.AppendUvarint(nil, uint64(len(key))))
	mac.Write([]byte(key))
	mac.Write(o)
	return mac.Sum(nil)
}
