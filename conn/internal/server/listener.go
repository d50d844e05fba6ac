package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/internal/chans"
)

const (
	// Near the connection limit a second without work counts as idle, and at the
	// limit a tenth of that.
	idleWhenCrowded = time.Second
	idleWhenFull    = 100 * time.Millisecond
	// patienceWhenFull is how long a new connection waits for the culler to make room.
	patienceWhenFull = time.Second
)

// listener accepts sockets and starts a connection for each. Its actor owns it.
type listener struct {
	server *Server
	scope  *actor.Scope
	full   bool // the last socket found no room, so the next does not wait
}

func (s *Server) startListener(parent actor.Parent, first net.Listener, relisten func() (net.Listener, error)) error {
	spec := actor.Spec{Name: "listener", Mailbox: 1, Significant: true}
	if relisten == nil {
		spec.Restart = actor.Temporary
	}
	_, err := actor.Loop(parent, spec, func(c *actor.Context[struct{}]) (_ func(context.Context) error, err error) {
		socket := first
		first = nil
		if socket == nil {
			socket, err = relisten()
			if err != nil {
				return nil, err
			}
		}
		c.Interrupt(func() { socket.Close() })
		l := &listener{server: s, scope: c.Scope}
		return func(ctx context.Context) error { return l.run(ctx, socket) }, nil
	})
	return err
}

func (l *listener) run(ctx context.Context, socket net.Listener) error {
	s := l.server
	for ctx.Err() == nil {
		raw, err := socket.Accept()
		switch {
		case err == nil:
			l.admit(ctx, raw)
		case errors.Is(err, net.ErrClosed) || ctx.Err() != nil:
			return fmt.Errorf("the listener was closed: %w", err)
		case !temporary(err):
			return fmt.Errorf("the listener failed: %w", err)
		default: // most likely out of descriptors
			s.warn(l.scope).Err(err).Msg("cannot accept; closing idle connections")
			s.culler.Press(idleWhenFull)
			chans.Sleep(ctx, idleWhenFull/2)
		}
	}
	return nil
}

// temporary reports whether Accept may work again after err. It is http.Serve's
// rule, and also covers a kernel that is short of memory.
func temporary(err error) bool {
	var cause interface{ Temporary() bool }
	return errors.As(err, &cause) && cause.Temporary() || errors.Is(err, syscall.ENOBUFS) || errors.Is(err, syscall.ENOMEM)
}

func (l *listener) admit(ctx context.Context, raw net.Conn) {
	s := l.server
	l.full = !l.takeSlot(ctx)
	if l.full {
		s.warn(l.scope).Stringer("peer", raw.RemoteAddr()).Int("limit", cap(s.slots)).Msg("connection refused: all are busy; raise MaxConnections")
		raw.Close()
		return
	}
	if len(s.slots)*10 >= cap(s.slots)*9 {
		s.culler.Press(idleWhenCrowded)
	}
	if err := s.startConnection(raw); err != nil { // the server is stopping
		raw.Close()
		<-s.slots
	}
}

// takeSlot waits for a connection to close, and presses the culler as more turn idle.
func (l *listener) takeSlot(ctx context.Context) bool {
	s := l.server
	if chans.Offer(s.slots, struct{}{}) {
		return true
	}
	rounds, round := int(patienceWhenFull/(idleWhenFull/2)), idleWhenFull/2
	if l.full {
		rounds, round = 1, idleWhenFull/10
	}
	for range rounds {
		s.culler.Press(idleWhenFull)
		select {
		case s.slots <- struct{}{}:
			return true
		case <-time.After(round):
		case <-ctx.Done():
			return false
		}
	}
	return false
}
