package client

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"

	"github.com/stagecoach/stagecoach/conn/internal/socket"
	"github.com/stagecoach/stagecoach/dispatch"
)

// startTLS is the client's side of the handshake. Only a failure of the socket, of
// the server's own workings, or of a hook that says so, is worth another attempt.
func startTLS(ctx context.Context, raw net.Conn, cfg *tls.Config) (net.Conn, error) {
	watched := &handshakeSocket{Conn: raw}
	stream := tls.Client(watched, cfg)
	err := stream.HandshakeContext(ctx)
	watched.done = true

	_, plain := errors.AsType[tls.RecordHeaderError](err)
	_, distrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case err == nil:
		return stream, nil
	case alertOf(err) != "":
		return nil, alertError(err)
	case plain:
		return nil, dispatch.Errorf(dispatch.Invalid, dispatch.NotRun, "the server does not speak TLS: %w", err)
	case distrusted:
		return nil, dispatch.Errorf(dispatch.Unauthenticated, dispatch.NotRun, "%w", err)
	case watched.failed:
		return nil, err
	case strings.HasPrefix(err.Error(), "tls: "): // package tls has no types for these
		return nil, settingsError(err)
	}
	return nil, dispatch.Errorf(socket.CredentialError(err).Code, dispatch.NotRun, "a hook of ClientConfig.TLS: %w", err)
}

// alertError gives a code to an alert from the server, and leaves other errors alone.
func alertError(err error) error {
	const handshakeFailure, protocolVersion, insufficientSecurity, internalError, unknownName, noProtocol tls.AlertError = 40, 70, 71, 80, 112, 120
	switch alertOf(err) {
	case "", internalError.Error():
		return err
	case handshakeFailure.Error(), protocolVersion.Error(), insufficientSecurity.Error(), unknownName.Error(), noProtocol.Error():
		return settingsError(err)
	}
	return dispatch.Errorf(dispatch.Unauthenticated, dispatch.NotRun, "%w", err)
}

// alertOf returns the text of the alert in err, which is all that package tls shows of it.
func alertOf(err error) string {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		return op.Err.Error()
	}
	return ""
}

func settingsError(cause error) error {
	return dispatch.Errorf(dispatch.Invalid, dispatch.NotRun, "%w; check that the TLS settings of the client and the server agree", cause)
}

// handshakeSocket notes whether a handshake failed because its socket did.
type handshakeSocket struct {
	net.Conn
	failed bool
	done   bool // set before a second goroutine has the socket
}

func (s *handshakeSocket) Read(p []byte) (int, error)  { return s.note(s.Conn.Read(p)) }
func (s *handshakeSocket) Write(p []byte) (int, error) { return s.note(s.Conn.Write(p)) }

func (s *handshakeSocket) note(n int, err error) (int, error) {
	if err != nil && !s.done {
		s.failed = true
	}
	return n, err
}
