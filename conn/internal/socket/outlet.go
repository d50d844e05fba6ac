package socket

import (
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/internal/transport"
)

// Outlet is a socket as handlers and streams see it. It is safe for any goroutine
// once the socket is established.
type Outlet struct {
	socket *Socket
}

// NewOutlet returns the outlet of a socket.
func NewOutlet(s *Socket) *Outlet { return &Outlet{s} }

// StreamTerms returns those of an established socket's streams, whose windows grow
// from growth. They all share one overdraft.
func (s *Socket) StreamTerms(growth *transport.Pool) transport.Terms {
	if s.overdraft == nil && s.Theirs.Overdraft > 0 {
		s.overdraft = transport.NewPool(s.Theirs.Overdraft)
	}
	return transport.Terms{Growth: growth, Overdraft: s.overdraft, MaxItem: s.maxBody}
}

// Buffer, Free, Emit and MaxBody implement transport.Outlet.
func (o *Outlet) Buffer(size int) []byte { return o.socket.buffers.Get(size) }
func (o *Outlet) Free(body []byte)       { o.socket.buffers.Put(body) }
func (o *Outlet) Emit(f codec.Frame)     { Tell(o.socket.owner, &Emitted{o.socket, f}) }
func (o *Outlet) MaxBody() int           { return o.socket.Theirs.MaxBody }
