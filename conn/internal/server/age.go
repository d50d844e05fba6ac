package server

import (
	"context"
	"errors"
	"math/rand/v2"
)

// This file applies MaxAge. If a connection's format has GoAway frames, the client is asked
// to dial again, which fails no call. To close any other connection would leave its calls
// in doubt, so the server checks its credentials again, and keeps it while they pass.

func (c *closer) limitAge() {
	switch n, age := c.conn, c.conn.server.cfg.MaxAge; {
	case c.draining:
		c.advance(goingAway)
	case age > 0:
		n.After(age-age/10+rand.N(age/5+1), c.onAged)
	}
}

func (c *closer) onAged() {
	n := c.conn
	if c.phase != serving || n.handshake.proof == nil {
		c.advance(goingAway)
		return
	}
	var err error // a hook that panics crashes the connection instead
	n.Go(func(ctx context.Context) { err = n.handshake.recheck(ctx) }, func() {
		if err == nil {
			c.limitAge()
			return
		}
		n.totals.Denied++
		n.server.warn(n.C.Scope).Stringer("peer", n.socket.Raw.RemoteAddr()).Err(err).Msg("closing a connection whose credentials no longer pass")
		c.advance(goingAway)
	})
}

// proof is what a peer has shown in its handshake.
type proof struct {
	identity string                      // before Authenticate
	recheck  func(context.Context) error // the format's own, or nil
}

// recheck runs the user's hooks, so it is for a task.
func (h *handshake) recheck(ctx context.Context) error {
	cfg := &h.server.cfg
	ctx, cancel := context.WithTimeout(ctx, cfg.PeerTimeout)
	defer cancel()
	if h.proof.recheck != nil {
		if err := h.proof.recheck(ctx); err != nil {
			return err
		}
	}
	if cfg.Authenticate == nil {
		return nil
	}
	peer := h.peer
	peer.Identity = h.proof.identity
	identity, err := cfg.Authenticate(ctx, peer, "") // no such format carries a token
	if err == nil && identity != h.peer.Identity {
		return errors.New("the hook Authenticate now returns another identity")
	}
	return err
}
