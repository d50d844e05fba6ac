package server

import (
	"context"
	"crypto/tls"
	"net"
	"slices"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/socket"
	"github.com/stagecoach/stagecoach/conn/internal/wire"
	"github.com/stagecoach/stagecoach/dispatch"
)

// Caller is who sends a request by another way than the server's listener.
type Caller struct {
	Addr, ServerAddr net.Addr
	Name             string // Addr as text
	TLS              *tls.ConnectionState
	Token            string
	Proxied          bool // Addr is that of a proxy, so it says nothing of where the caller is
	Unwatched        bool // only a read or a write shows that it has left, as over HTTP/1.1
}

// accept does for a Caller what run does for a socket. It demands as much proof as
// the server's own port would.
func (h *handshake) accept(ctx context.Context, from Caller) *dispatch.Error {
	cfg := &h.server.cfg
	if err := checkTLS(cfg, from); err != nil {
		return err
	}
	h.peer = dispatch.Peer{Addr: from.Addr, ServerAddr: from.ServerAddr, Local: socket.IsLocal(from.Addr) && !from.Proxied, TLS: from.TLS}
	if from.TLS != nil {
		h.peer.Identity = certificateIdentity(from.TLS)
	}
	if cfg.Authenticate != nil {
		ctx, cancel := context.WithTimeout(ctx, cfg.PeerTimeout)
		defer cancel()
		if err := h.authenticate(ctx, codec.Hello{Token: from.Token}); err != nil {
			return err
		}
	}
	if h.peer.Identity == "" && !slices.ContainsFunc(cfg.Wires, wire.Wire.AdmitsAnonymous) {
		return unauthenticated("this server takes only callers who prove who they are; over HTTP that needs a client certificate, or a token that ServerConfig.Authenticate turns into an identity")
	}
	return nil
}

// checkTLS refuses a Caller whose connection is less secure than those of the server's own port.
func checkTLS(cfg *Config, from Caller) *dispatch.Error {
	presented := from.TLS != nil && len(from.TLS.PeerCertificates) > 0
	verified := from.TLS != nil && len(from.TLS.VerifiedChains) > 0
	switch own := cfg.TLS; {
	case own == nil:
	case own.ClientAuth == tls.RequireAndVerifyClientCert && !verified, own.ClientAuth == tls.RequireAnyClientCert && !presented:
		return unauthenticated("this server requires a client certificate, which its HTTP server must verify")
	case judgesByHook(own) && !presented && cfg.Authenticate == nil:
		return unauthenticated("a hook in this server's tls.Config may require a client certificate; present one, or set ServerConfig.Authenticate to decide on callers without")
	}
	if from.TLS == nil && !cfg.Plaintext && (cfg.TLS != nil || !socket.IsLocal(from.Addr)) {
		return dispatch.Errorf(dispatch.Denied, dispatch.NotRun, "this server requires TLS; serve HTTPS, or set ServerConfig.Plaintext if the network is trusted")
	}
	return nil
}

// judgesByHook reports that only a handshake can tell what config demands of a client.
func judgesByHook(config *tls.Config) bool {
	return config.GetConfigForClient != nil || config.VerifyConnection != nil || config.VerifyPeerCertificate != nil
}

func unauthenticated(why string) *dispatch.Error {
	return dispatch.Errorf(dispatch.Unauthenticated, dispatch.NotRun, "%s", why)
}
