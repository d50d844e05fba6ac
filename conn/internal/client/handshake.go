package client

import (
	"context"
	"fmt"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/socket"
	"github.com/stagecoach/stagecoach/conn/internal/wire"
	"github.com/stagecoach/stagecoach/dispatch"
)

// readerPolicy is the client's part of a reader, which dials and makes the handshake.
type readerPolicy struct {
	client *Client
	number uint64 // of the connection
}

// Resolve, Lease, LeaseToken and Interrupted implement socket.Policy. A client takes no
// request, has no budget, and never interrupts a read to go on with it.
func (readerPolicy) Resolve(*socket.Inbound)                                           {}
func (readerPolicy) Lease(context.Context, *socket.Inbound, int, bool) *dispatch.Error { return nil }
func (readerPolicy) LeaseToken(context.Context, int) (func(), error)                   { return func() {}, nil }
func (readerPolicy) Interrupted(_ context.Context, cause error) error                  { return cause }

// Open implements socket.Policy.
func (p readerPolicy) Open(ctx context.Context, reader *actor.Scope, in *socket.Input) (c socket.Conn, err error) {
	cfg, address := &p.client.cfg, p.client.address
	ctx, cancel := context.WithTimeout(ctx, cfg.PeerTimeout)
	defer cancel()
	explain := func(err error) error { // the dial's own deadline must not pass for the caller's
		if ctx.Err() != nil {
			return fmt.Errorf("no answer within %v", cfg.PeerTimeout)
		}
		return err
	}

	hello := codec.Hello{Client: p.client.id, Connection: p.number, MaxBody: cfg.MaxFrame, Overdraft: streamOverdraft}
	if cfg.Token != nil {
		hello.Token, err = cfg.Token(ctx)
		if err != nil {
			return c, dispatch.Errorf(socket.CredentialError(err).Code, dispatch.NotRun, "getting a token: %w", explain(err))
		}
	}
	raw, err := cfg.Dialer(ctx, address.Network, address.Dial)
	if err != nil {
		return c, explain(err)
	}
	keep := context.AfterFunc(ctx, func() { raw.Close() }) // also if this fails or panics
	c.Raw, c.Stream = raw, raw
	if err := p.greet(ctx, &c, in, hello); err != nil {
		return c, explain(err)
	}
	if kept := keep(); !kept {
		return c, explain(ctx.Err())
	}
	// The loop closes the socket, but may end before it has heard of it.
	reader.Interrupt(func() { _ = raw.SetDeadline(time.Now()) })
	return c, nil
}

func (p readerPolicy) greet(ctx context.Context, c *socket.Conn, in *socket.Input, hello codec.Hello) (err error) {
	cfg, remote := &p.client.cfg, c.Raw.RemoteAddr()
	switch {
	case cfg.TLS != nil:
		c.Stream, err = startTLS(ctx, c.Raw, cfg.TLS)
		if err != nil {
			return err
		}
	case !cfg.Plaintext && !cfg.Wire.Confidential() && !socket.IsLocal(remote):
		return dispatch.Errorf(dispatch.Invalid, dispatch.NotRun, "%w", socket.PlaintextError(remote, "ClientConfig"))
	}
	opening := &wire.Handshake{Context: ctx, Host: p.client.address.Host}
	opening.ReadWriter, opening.Wrap = in.Handshake(c, cfg.MaxFrame)
	c.Session, c.Theirs, err = cfg.Wire.Connect(opening, hello)
	return alertError(err) // under TLS 1.3 a server judges the certificate after the handshake
}
