package conn

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
)

const maxClientID = 64

// gate is the server's part of a reader: the handshake, and then a look at each
// request. The user's hooks run here, where they can hold up only one peer.
type gate struct {
	server *Server
	peer   dispatch.Peer
	record *record // of the connection

	route    *codec.Route // the last one, and where it led
	endpoint *dispatch.Endpoint
}

func (g *gate) greet(ctx context.Context, raw net.Conn, in *inbuf) (handshake, error) {
	cfg := &g.server.cfg
	ctx, cancel := context.WithTimeout(ctx, cfg.PeerTimeout)
	defer cancel()
	_ = raw.SetDeadline(time.Now().Add(cfg.PeerTimeout)) // if it fails, so will the read
	h, err := g.negotiate(ctx, raw, in)
	if errors.Is(err, os.ErrDeadlineExceeded) || err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return h, fmt.Errorf("no handshake within %v", cfg.PeerTimeout)
	}
	if err != nil {
		// Closing with unread input would discard the refusal.
		if closeWrite(raw) == nil && raw.SetDeadline(time.Now().Add(linger)) == nil {
			_, _ = io.CopyN(io.Discard, raw, 1<<20)
		}
		return h, err
	}
	return h, raw.SetDeadline(time.Time{})
}

func (g *gate) negotiate(ctx context.Context, raw net.Conn, in *inbuf) (h handshake, err error) {
	s := g.server
	h.raw, h.stream = raw, raw
	g.peer = dispatch.Peer{Addr: raw.RemoteAddr(), Local: isLocal(raw.RemoteAddr())}
	if s.cfg.TLS != nil {
		if h.stream, err = g.secure(ctx, raw); err != nil {
			return h, err
		}
	}
	in.ReadWriter = h.stream
	first, err := in.peek(4)
	if err != nil {
		return h, err
	}
	i := slices.IndexFunc(s.cfg.Wires, func(w Wire) bool { return w.Matches(first) })
	if i < 0 {
		return h, turnAway(h.stream, first, fmt.Sprintf("this server speaks no format that opens with %q", first))
	}
	h.session, err = s.cfg.Wires[i].Accept(in, s.table, func(theirs codec.Hello) codec.Hello {
		h.theirs = codec.Hello{Client: cmp.Or(theirs.Client, rand.Text()), MaxBody: theirs.MaxBody, Connection: theirs.Connection}
		if err := g.authenticate(ctx, theirs); err != nil {
			return codec.Hello{Fault: err.Fault()}
		}
		if theirs.Connection != 0 { // before the client can ask after it
			g.record.key = recordKey{h.theirs.Client, theirs.Connection}
			_ = s.archive.Send(ctx, archiveMessage{opened: g.record}) // without it, an inquiry learns nothing
		}
		return codec.Hello{MaxBody: s.cfg.MaxFrame, Calls: s.cfg.Window, Bytes: windowBytes, Connection: theirs.Connection}
	})
	h.peer = g.peer
	return h, err
}

func (g *gate) secure(ctx context.Context, raw net.Conn) (net.Conn, error) {
	stream := tls.Server(raw, g.server.cfg.TLS)
	if err := stream.HandshakeContext(ctx); err != nil {
		if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
			return nil, turnAway(raw, plain.RecordHeader[:4], "this server requires TLS; set ClientConfig.TLS")
		}
		return nil, fmt.Errorf("TLS handshake: %w", err)
	}
	state := stream.ConnectionState()
	if g.peer.TLS = &state; len(state.VerifiedChains) > 0 {
		switch leaf := state.VerifiedChains[0][0]; {
		case len(leaf.URIs) > 0:
			g.peer.Identity = leaf.URIs[0].String()
		case leaf.Subject.CommonName != "" || len(leaf.DNSNames) == 0:
			g.peer.Identity = leaf.Subject.CommonName
		default:
			g.peer.Identity = leaf.DNSNames[0]
		}
	}
	return stream, nil
}

// turnAway answers a peer of another protocol in words that it may show its user.
func turnAway(w io.Writer, first []byte, why string) error {
	switch {
	case slices.Contains([]string{"GET ", "HEAD", "POST", "PUT ", "DELE", "OPTI", "PATC", "CONN", "PRI "}, string(first)):
		const text = "This is a Stagecoach RPC port, and does not speak HTTP or gRPC. Use a Stagecoach client.\n"
		fmt.Fprintf(w, "HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s", len(text), text)
		return errors.New("the peer sent an HTTP request")
	case first[0] == 0x16 && first[1] == 3:
		why = "the peer speaks TLS and this server does not; set ServerConfig.TLS"
	}
	refuseNative(w, why)
	return errors.New(why)
}

func (g *gate) authenticate(ctx context.Context, theirs codec.Hello) *dispatch.Error {
	if len(theirs.Client) > maxClientID {
		return dispatch.Errorf(dispatch.Invalid, dispatch.NotRun, "the client's id is over %d bytes", maxClientID)
	}
	g.peer.Claim = theirs.Claim
	hook := g.server.cfg.Authenticate
	if hook == nil {
		return nil
	}
	identity, err := hook(ctx, g.peer, theirs.Token)
	if err != nil {
		refusal := credentialError(err)
		refusal.Message = "the server refused the credentials: " + redact(refusal.Message, theirs.Token)
		return refusal
	}
	g.peer.Identity = identity
	return nil
}

// credentialError is the error of a hook that gets or checks a credential. It is
// final, unless the hook ran out of time or gave a code of its own.
func credentialError(cause error) *dispatch.Error {
	err := dispatch.Flatten(cause, dispatch.Unauthenticated, dispatch.NotRun)
	if err.Code == dispatch.DeadlineExceeded || err.Code == dispatch.Canceled {
		err.Code = dispatch.Unavailable
	}
	return err
}

// redact takes a token out of a message that both sides may log, even if it is
// there only in part, as when it is cut, split or quoted.
func redact(message, token string) string {
	const longest = 1 << 10 // bounds the work
	run := min(len(token), 8)
	var out strings.Builder
	hiddenTo := -1
	for i := range min(len(message), longest) {
		if run > 0 && i+run <= len(message) && strings.Contains(token, message[i:i+run]) {
			if i > hiddenTo {
				out.WriteString("[token]")
			}
			hiddenTo = i + run
		}
		if i >= hiddenTo {
			out.WriteByte(message[i])
		}
	}
	return out.String()
}
