package socket

import "github.com/stagecoach/stagecoach/codec"

// Outlet is a socket as handlers and streams see it. It is safe for any goroutine
// once the socket is established, except for SetWritable.
type Outlet struct {
	socket    *Socket
	congested chan struct{}
}

// NewOutlet returns the outlet of a socket.
func NewOutlet(s *Socket) *Outlet { return &Outlet{s, make(chan struct{}, 1)} }

// Buffer, Free, Emit, Congested and MaxBody implement dispatch.Outlet.
func (o *Outlet) Buffer(size int) []byte { return o.socket.buffers.Get(size) }
func (o *Outlet) Free(body []byte)       { o.socket.buffers.Put(body) }
func (o *Outlet) Emit(f codec.Frame)     { Tell(o.socket.owner, &Emitted{o.socket, f}) }
func (o *Outlet) Congested() bool        { return len(o.congested) > 0 }
func (o *Outlet) MaxBody() int           { return o.socket.Theirs.MaxBody }

// SetWritable is how the socket's owner announces whether the peer keeps up.
func (o *Outlet) SetWritable(writable bool) {
	switch {
	case writable != o.Congested():
	case writable:
		<-o.congested
	default:
		o.congested <- struct{}{}
	}
}
