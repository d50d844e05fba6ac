package transport

import (
	"context"
	"time"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/internal/chans"
)

// Outlet is the way out to a connection. Its methods are called from any goroutine,
// and may wait only for an actor that itself never waits.
//
// Nobody asks whether the socket is writable. The socket's owner announces
// each change: to services by Session.Notice, and to streams by StreamEnd.SetWritable.
type Outlet interface {
	// Buffer returns an empty buffer for a body of about size bytes.
	Buffer(size int) []byte
	// Free takes back the body of an item that is no longer in use.
	Free(body []byte)
	// Emit sends a stream's frame, and takes over its body.
	Emit(f codec.Frame)
	// MaxBody is the largest body that the peer takes.
	MaxBody() int
}

// Sink is a service's way back to a server's connection.
type Sink interface {
	Outlet
	// Reserve waits until the server's budget has room for a decoded request and its
	// reply, whose estimate may change meanwhile. Handlers call it through Request.Reserve.
	Reserve(ctx context.Context, r *Request, decoded, reply int) (bytes int, err error)
	// Complete takes back requests that have ended.
	Complete(Requests)
}

// Session turns one connection's frames into requests, and completed requests into
// replies. Its exported fields are fixed before the first request.
type Session struct {
	Sink Sink
	// Peer is the dispatch.Peer that handlers see.
	Peer any
	// Identity is who the peer has proved to be, or empty.
	Identity string
	// Client identifies the caller across its connections, and is not empty. One
	// client's requests keep their order.
	Client string
	// Refusal, if set, tells the errors by which a handler promises this peer that it
	// has done nothing. Any goroutine may call it.
	Refusal func(*codec.Fault) bool

	nextCancel chan struct{} // the connection owns it, and closes it when it next cancels a request
}

// NewSession returns the session of a connection.
func NewSession(sink Sink, peer any, identity, client string) *Session {
	return &Session{Sink: sink, Peer: peer, Identity: identity, Client: client, nextCancel: make(chan struct{})}
}

// Prepare fills the blank request r from a frame for e, which runs in the given lane.
func (s *Session) Prepare(r *Request, e Endpoint, f *codec.Frame, lane uint8, now time.Time) {
	r.Session, r.Endpoint, r.route, r.Lane, r.askedLane = s, e, f.Route, lane, f.Lane
	r.Kind, r.Flags, r.ID, r.Attempt = f.Kind, f.Flags, f.ID, f.Attempt
	r.Key, r.Headers, r.Body = f.Key, f.Headers, f.Body
	if f.Kind == codec.Send {
		return
	}
	var deadline time.Time
	if f.Timeout > 0 {
		deadline = now.Add(f.Timeout)
	}
	r.Life, r.nextCancel = new(Lifetime), s.nextCancel
	r.Life.Begin(context.Background(), deadline)
	if f.Kind == codec.Open {
		r.Life.WatchDeadline()
		r.Life.Stream = NewServiceEnd(r.Life.Context(), e.Duplex())
		r.Life.Stream.Attach(s.Sink, f.ID)
	}
}

// Notice returns what tells one service that the socket has become writable, or has
// ceased to be. It is submitted in its place among the requests. A service that has
// heard Unwritable must hear Writable, at the latest when the socket closes.
func (s *Session) Notice(writable bool) *Request {
	if writable {
		return &Request{Session: s, Notice: Writable}
	}
	return &Request{Session: s, Notice: Unwritable}
}

// Reserve waits until there is memory for the decoded request and its reply. The
// connection frees it when the request completes.
func (r *Request) Reserve(ctx context.Context, decoded, reply int) error {
	bytes, err := r.Session.Sink.Reserve(ctx, r, decoded, reply)
	if err == nil {
		r.Reserved = bytes
	}
	return err
}

// Finish frees a completed request, and sets f to what the peer is owed: a Reply,
// or for a send one Credit.
func (r *Request) Finish(f *codec.Frame) {
	if r.Kind == codec.Send {
		*f = codec.Frame{Kind: codec.Credit, ID: r.ID, Route: r.route, Lane: r.askedLane, Count: 1}
		return
	}
	r.Life.End()
	*f = codec.Frame{Kind: codec.Reply, ID: r.ID, Attempt: r.Attempt, Route: r.route, Body: r.Reply, Fault: r.Fault}
	r.Reply = nil
}

// Cancel is the connection's. It ends the context of a call or a stream, which still completes.
func (r *Request) Cancel() {
	r.Life.Cancel(nil)
	if s := r.Session; r.nextCancel == s.nextCancel {
		close(s.nextCancel)
		s.nextCancel = make(chan struct{})
	}
}

// Canceled reports whether Cancel has been called. It makes no context, unless the
// connection has cancelled some request since this one came.
func (r *Request) Canceled() bool {
	return chans.IsClosed(r.nextCancel) && r.Life.Context().Err() != nil
}

// Stream returns the service's end of the stream that r opens, or nil.
func (r *Request) Stream() *StreamEnd {
	if r.Life == nil {
		return nil
	}
	return r.Life.Stream
}

// Abandon tells r that its caller's connection is gone. An at-most-once call
// carries on, since its caller may come back for the result.
func (r *Request) Abandon() {
	if !r.Endpoint.AtMostOnce() || r.Stream() != nil {
		r.Cancel()
	}
}
