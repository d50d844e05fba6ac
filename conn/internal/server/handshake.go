package server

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
	"github.com/stagecoach/stagecoach/conn/internal/flow"
	"github.com/stagecoach/stagecoach/conn/internal/socket"
	"github.com/stagecoach/stagecoach/conn/internal/wire"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

const maxClientID = 64

// handshake opens one connection. It runs on the reader, as the user's hooks then do,
// where they can hold up only one peer. The connection reads the result once the
// reader has reported it, or has ended.
type handshake struct {
	server *Server
	conn   socket.Conn
	peer   dispatch.Peer
	record *record
	table  *bridge.Table // as of the last request
	// account is nil until the peer is accepted.
	account *flow.Account
	proof   *proof // nil if the format has GoAways
}

func (h *handshake) run(ctx context.Context, in *socket.Input) error {
	raw, limit := h.conn.Raw, h.server.cfg.PeerTimeout
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	_ = raw.SetDeadline(time.Now().Add(limit)) // if it fails, so will the read
	err := h.negotiate(ctx, in)
	switch {
	case err == nil:
		return raw.SetDeadline(time.Time{})
	case errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Errorf("no handshake within %v", limit)
	}
	linger(raw)
	return err
}

// linger reads to the end of the stream, since closing with unread input would
// discard the refusal that has been written.
func linger(raw net.Conn) {
	if socket.CloseWrite(raw) != nil {
		return
	}
	if raw.SetDeadline(time.Now().Add(socket.Linger)) == nil {
		_, _ = io.CopyN(io.Discard, raw, 1<<20)
	}
}

func (h *handshake) negotiate(ctx context.Context, in *socket.Input) (err error) {
	s, c := h.server, &h.conn
	c.Stream = c.Raw
	h.peer = dispatch.Peer{Addr: c.Raw.RemoteAddr(), ServerAddr: c.Raw.LocalAddr(), Local: socket.IsLocal(c.Raw.RemoteAddr())}
	if s.cfg.TLS != nil {
		c.Stream, err = h.startTLS(ctx, c.Raw)
		if err != nil {
			return err
		}
	}
	opening := &wire.Handshake{Context: ctx, Peer: h.peer}
	opening.ReadWriter, opening.Wrap = in.Handshake(c, s.cfg.MaxFrame)
	first, err := in.Peek(4)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(s.cfg.Wires, func(w wire.Wire) bool { return w.Matches(first) })
	if i < 0 {
		return turnAway(c.Stream, first, fmt.Sprintf("this server speaks no format that opens with %q", first))
	}
	h.table = s.latestTable()
	if h.table == nil {
		return net.ErrClosed
	}
	proved := h.peer.Identity
	c.Session, err = s.cfg.Wires[i].Accept(opening, h.table, func(theirs codec.Hello) codec.Hello {
		proved = cmp.Or(theirs.Identity, proved)
		return h.answer(ctx, theirs)
	})
	if err == nil && c.Session.Features()&wire.GoAways == 0 {
		h.proof = &proof{proved, opening.Recheck}
	}
	return err
}

// answer returns the server's hello.
func (h *handshake) answer(ctx context.Context, theirs codec.Hello) codec.Hello {
	s, client := h.server, cmp.Or(theirs.Client, rand.Text())
	if err := h.authenticate(ctx, theirs); err != nil {
		return codec.Hello{Fault: bridge.ToFault(err)}
	}
	h.conn.Theirs = codec.Hello{Client: client, MaxBody: theirs.MaxBody, Connection: theirs.Connection, Overdraft: theirs.Overdraft}
	h.account = flow.NewAccount(callerOf(h.peer, client))
	if h.conn.Receipts() { // before the client can ask after this connection
		h.record.key = recordKey{client, theirs.Connection}
		_ = s.archive.Send(ctx, archiveMessage{opened: h.record}) // without it, an inquiry learns nothing
	}
	ours := codec.Hello{MaxBody: s.cfg.MaxFrame, Calls: s.cfg.Window, Bytes: flow.DefaultLimits.Bytes, Connection: theirs.Connection}
	if theirs.Overdraft > 0 {
		ours.Overdraft = s.budget.overdraft()
	}
	return ours
}

// callerOf names who pays: an identity, or else one client, which cannot pass for one.
func callerOf(peer dispatch.Peer, client string) string {
	if peer.Identity != "" {
		return "identity " + peer.Identity
	}
	return "client " + client
}

func (h *handshake) startTLS(ctx context.Context, raw net.Conn) (net.Conn, error) {
	stream := tls.Server(raw, h.server.cfg.TLS)
	if err := stream.HandshakeContext(ctx); err != nil {
		if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
			return nil, turnAway(raw, plain.RecordHeader[:4], "this server requires TLS; set ClientConfig.TLS")
		}
		return nil, fmt.Errorf("TLS handshake: %w", err)
	}
	state := stream.ConnectionState()
	h.peer.TLS, h.peer.Identity = &state, certificateIdentity(&state)
	return stream, nil
}

// certificateIdentity returns whom a verified client certificate names, or "".
func certificateIdentity(state *tls.ConnectionState) string {
	if len(state.VerifiedChains) == 0 {
		return ""
	}
	leaf := state.VerifiedChains[0][0]
	switch {
	case len(leaf.URIs) > 0:
		return leaf.URIs[0].String()
	case leaf.Subject.CommonName != "" || len(leaf.DNSNames) == 0:
		return leaf.Subject.CommonName
	}
	return leaf.DNSNames[0]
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
	wire.RefuseNative(w, why)
	return errors.New(why)
}

func (h *handshake) authenticate(ctx context.Context, theirs codec.Hello) *dispatch.Error {
	if len(theirs.Client) > maxClientID {
		return dispatch.Errorf(dispatch.Invalid, dispatch.NotRun, "the client's id is over %d bytes", maxClientID)
	}
	h.peer.Claim, h.peer.RealUser = theirs.Claim, theirs.RealUser
	h.peer.Identity = cmp.Or(theirs.Identity, h.peer.Identity)
	hook := h.server.cfg.Authenticate
	if hook == nil {
		return nil
	}
	identity, err := hook(ctx, h.peer, theirs.Token)
	if err != nil {
		refusal := socket.CredentialError(err)
		refusal.Message = "the server refused the credentials: " + redact(refusal.Message, theirs.Token)
		return refusal
	}
	h.peer.Identity = identity
	return nil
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
