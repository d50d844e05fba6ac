package mechanism

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/stagecoach/stagecoach/conn/sasl"
)

// GSSAPI (RFC 4752) first establishes a security context. Then the server offers
// its levels of protection, and the client picks one, each in a signed token.

type gssapiPhase uint8

const (
	establishing gssapiPhase = iota
	offering                 // the server waits for the empty token that asks for its offer
	choosing
	complete
)

type gssapi struct {
	security sasl.SecurityContext
	ours     sasl.Protection
	phase    gssapiPhase
}

type (
	gssapiClient struct{ gssapi }
	gssapiServer struct{ gssapi }
)

// GSSAPIClient returns the side that opens.
func GSSAPIClient(c sasl.SecurityContext, p sasl.Protection) Mechanism {
	return &gssapiClient{gssapi{security: c, ours: p}}
}

// GSSAPIServer returns the side that answers.
func GSSAPIServer(c sasl.SecurityContext, p sasl.Protection) Mechanism {
	return &gssapiServer{gssapi{security: c, ours: p}}
}

func (g *gssapiClient) Step(ctx context.Context, token []byte) ([]byte, *Result, error) {
	switch g.phase {
	case establishing:
		reply, established, err := g.security.Step(ctx, token)
		if established {
			g.phase = choosing
		}
		return append([]byte{}, reply...), nil, err
	case choosing:
		g.phase = complete
		return g.choose(token)
	}
	return nil, nil, errOver
}

func (g *gssapiClient) choose(token []byte) ([]byte, *Result, error) {
	offered, buffer, _, err := g.readLevels(token)
	if err != nil {
		return nil, nil, err
	}
	chosen, err := strongest(g.ours, offered)
	if err != nil {
		return nil, nil, err
	}
	r, err := g.result(chosen, buffer)
	return g.writeLevels(chosen), r, err
}

func (g *gssapiServer) Step(ctx context.Context, token []byte) ([]byte, *Result, error) {
	switch g.phase {
	case establishing:
		reply, established, err := g.security.Step(ctx, token)
		if err != nil || !established {
			return reply, nil, err
		}
		g.phase = offering
		if reply != nil {
			return reply, nil, nil
		}
		fallthrough // the client did not ask the server to prove itself
	case offering:
		g.phase = choosing
		return g.writeLevels(g.ours), nil, nil
	case choosing:
		g.phase = complete
		r, err := g.confirm(token)
		return nil, r, err
	}
	return nil, nil, errOver
}

func (g *gssapiServer) confirm(token []byte) (*Result, error) {
	chosen, buffer, actsFor, err := g.readLevels(token)
	if err != nil {
		return nil, err
	}
	if err := checkChoice(g.ours, chosen); err != nil {
		return nil, err
	}
	if actsFor != "" && actsFor != g.security.Peer() {
		return nil, fmt.Errorf("%s asked for the authorization id %.100q", g.security.Peer(), actsFor)
	}
	r, err := g.result(chosen, buffer)
	if err != nil {
		return nil, err
	}
	r.User = g.security.Peer()
	return r, nil
}

func (g *gssapi) writeLevels(p sasl.Protection) []byte {
	message := uint32(p) << 24
	if p != sasl.Authentication {
		message |= maxBuffer
	}
	return g.security.Wrap(nil, binary.BigEndian.AppendUint32(nil, message), false)
}

func (g *gssapi) readLevels(token []byte) (p sasl.Protection, buffer int, actsFor string, err error) {
	message, _, err := g.security.Unwrap(token)
	if err != nil {
		return 0, 0, "", fmt.Errorf("the token that settles the protection was refused: %w", err)
	}
	if len(message) < 4 {
		return 0, 0, "", errors.New("the token that settles the protection is cut short")
	}
	return sasl.Protection(message[0]), int(binary.BigEndian.Uint32(message) & 0xffffff), string(message[4:]), nil
}

func (g *gssapi) result(p sasl.Protection, buffer int) (*Result, error) {
	if p == sasl.Authentication {
		return &Result{Protection: p}, nil
	}
	size, err := maxPlain(buffer)
	if err != nil {
		return nil, err
	}
	return &Result{Protection: p, Layer: gssapiLayer{g.security, p == sasl.Privacy}, MaxPlain: size}, nil
}

type gssapiLayer struct {
	security sasl.SecurityContext
	seal     bool
}

func (l gssapiLayer) Wrap(dst, plain []byte) []byte { return l.security.Wrap(dst, plain, l.seal) }

func (l gssapiLayer) Unwrap(token []byte) ([]byte, error) {
	plain, sealed, err := l.security.Unwrap(token)
	if err == nil && l.seal && !sealed {
		return nil, errors.New("it is not encrypted, and the connection is at auth-conf")
	}
	return plain, err
}
