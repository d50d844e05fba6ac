package server

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/inspect"
	"github.com/stagecoach/stagecoach/conn/internal/socket"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

// Request is what a Caller asks for.
type Request struct {
	Route      codec.Route
	HasVersion bool // else the lowest that has the method
	Key        string
	Headers    map[string]string
	Lane       *dispatch.Lane // nil asks for the method's own
}

// Exchange is one call or stream that has no socket. The goroutine that began it does
// what a reader and a responder would, and the gateway the rest.
type Exchange struct {
	// Fixed by Begin.
	gateway   gatewayRef
	name      string // the Caller's
	unwatched bool   // the Caller is Unwatched, and has set no deadline
	peer      dispatch.Peer
	request   socket.Inbound // without its body

	settled bool  // the gateway has forgotten it; its goroutine owns this
	state   visit // the gateway's, until that has ended
}

// Begin takes a request through the server's hooks, on the calling goroutine. ctx's
// deadline becomes the request's. Unless it fails, End must follow.
func (s *Server) Begin(ctx context.Context, from Caller, request Request) (*Exchange, *dispatch.Error) {
	offer, ok := s.enter(ctx)
	switch {
	case ctx.Err() != nil:
		return nil, bridge.ContextError(ctx, dispatch.NotRun)
	case !ok:
		return nil, bridge.WithOutcome(errShuttingDown(), dispatch.NotRun)
	}
	_, limited := ctx.Deadline()
	x := &Exchange{gateway: offer.gateway, name: from.Name, unwatched: from.Unwatched && !limited}
	policy := readerPolicy{handshake: &handshake{server: s, table: offer.table}}
	refusal := policy.accept(ctx, from)
	if refusal == nil {
		x.peer = policy.peer
		refusal = policy.resolveRequest(request, &x.request)
	}
	if refusal != nil {
		logged := *refusal // the caller may change its own
		x.tell(func(g *gateway) { g.onRefused(from.Addr, &logged) })
		return nil, refusal
	}
	return x, nil
}

// resolveRequest makes f the frame that a client with the server's own declaration
// would send, and has Resolve look at it.
func (p *readerPolicy) resolveRequest(request Request, f *socket.Inbound) *dispatch.Error {
	route := &request.Route
	if !request.HasVersion {
		route.Version = p.server.lowestVersion(p.table, *route)
	}
	if err := p.locate(route); err != nil {
		return err
	}
	sig := p.endpoint.Signature()
	if sig == inspect.Look.Signature() && p.peer.Identity == "" { // a proxy can make anyone look local
		return dispatch.Errorf(dispatch.Denied, dispatch.NotRun, "over HTTP the snapshot needs an identity; authenticate, or use the server's own port")
	}
	f.Frame = codec.Frame{Kind: codec.Call, ID: rand.Uint64(), Lane: uint8(sig.Lane), Route: route, Key: request.Key, Headers: request.Headers}
	if sig.Shape != dispatch.Unary {
		f.Kind = codec.Open
	}
	if request.Lane != nil {
		f.Lane = uint8(*request.Lane)
	}
	p.Resolve(f)
	return f.Refusal
}

// lowestVersion returns the first that has the method, or else the last of its protocol.
// So a caller that names none is not moved when the server gets a newer one.
func (s *Server) lowestVersion(table *bridge.Table, r codec.Route) int {
	versions := table.Versions(r.Protocol)
	if len(versions) == 0 {
		versions = s.builtin.Versions(r.Protocol)
	}
	if len(versions) == 0 {
		return 0
	}
	for _, r.Version = range versions[:len(versions)-1] {
		if _, err := s.find(table, r); err == nil {
			return r.Version
		}
	}
	return versions[len(versions)-1]
}

// Signature returns the server's declaration of the method.
func (x *Exchange) Signature() *dispatch.Signature { return x.request.Endpoint.Signature() }

// Reserve gets room in the budget for the next body, of size bytes in all, before it
// has arrived. An item of an open stream waits for room.
func (x *Exchange) Reserve(ctx context.Context, size int) *dispatch.Error {
	if err := x.await(ctx, func(v *visit, to answer) { v.reserve(size, to) }).err; err != nil {
		return bridge.WithOutcome(err, dispatch.NotRun)
	}
	return nil
}

// Call runs a method, and returns the body of its response. That counts against the
// budget until End.
func (x *Exchange) Call(ctx context.Context, body []byte) ([]byte, *dispatch.Error) {
	out := x.start(ctx, body)
	x.settled = out.settled
	return out.reply, out.err
}

// Open returns when the service has accepted a stream.
func (x *Exchange) Open(ctx context.Context, body []byte) *dispatch.Error {
	return x.start(ctx, body).err
}

func (x *Exchange) start(ctx context.Context, body []byte) output {
	if ctx.Err() != nil {
		return output{err: bridge.ContextError(ctx, dispatch.NotRun)}
	}
	deadline, _ := ctx.Deadline()
	return x.await(ctx, func(v *visit, to answer) { v.start(body, deadline, to) })
}

// Next returns a stream's waiting items, and takes the last ones for written. With the
// last of all, more is false, and err is the final error.
func (x *Exchange) Next(ctx context.Context) (items [][]byte, more bool, err *dispatch.Error) {
	out := x.await(ctx, (*visit).next)
	return out.items, !out.ended, out.err
}

// Send gives a duplex an item, and waits until it has room for another. It returns
// false if the stream is over.
func (x *Exchange) Send(ctx context.Context, body []byte) (open bool) {
	return !x.await(ctx, func(v *visit, to answer) { v.feed(body, to) }).ended
}

// CloseSend ends the caller's half of a duplex.
func (x *Exchange) CloseSend() {
	x.tell(func(g *gateway) { g.visitOf(x).deliver(codec.Frame{Kind: codec.Item, Flags: codec.End}) })
}

// StartReader runs read on an actor of its own, for a duplex. read may call Reserve, Send
// and CloseSend, and interrupt must make it return. stop waits for both.
func (x *Exchange) StartReader(read func(context.Context), interrupt func()) (stop func(), _ *dispatch.Error) {
	spec := actor.Spec{Name: "reader#", Mailbox: 1, Restart: actor.Temporary}
	reader, err := actor.Loop(x.gateway.parent, spec, func(c *actor.Context[struct{}]) (func(context.Context) error, error) {
		c.Interrupt(interrupt)
		return func(ctx context.Context) error {
			read(ctx)
			return nil
		}, nil
	})
	if err != nil {
		return nil, errShuttingDown()
	}
	return func() { _ = reader.Stop(context.Background()) }, nil // the log names one that is stuck
}

// End cancels what still runs, and frees what the exchange holds.
func (x *Exchange) End() {
	if !x.settled {
		x.tell(func(g *gateway) { g.visitOf(x).end() })
	}
}

func (x *Exchange) tell(m gatewayMessage) { socket.Tell(x.gateway.Ref, m) }

// await has the gateway run step, and waits for its answer.
func (x *Exchange) await(ctx context.Context, step func(*visit, answer)) output {
	out, err := actor.Ask(ctx, x.gateway.Ref, func(to answer) socket.Event {
		return socket.Event{Message: gatewayMessage(func(g *gateway) { step(g.visitOf(x), to) })}
	})
	if err == nil {
		return out
	}
	select {
	case <-ctx.Done():
		return output{ended: true, err: bridge.ContextError(ctx, dispatch.Unknown)}
	case <-x.gateway.Done():
		return x.state.remains()
	}
}

// Buffers is the free list that the bodies of replies and items come from.
func (s *Server) Buffers() socket.Buffers { return s.buffers }

// MaxBody is the size of the largest body that the server takes.
func (s *Server) MaxBody() int { return s.cfg.MaxFrame }

// StallLimit is how long a peer may make no progress with a large body.
func (s *Server) StallLimit() time.Duration { return 2 * s.cfg.PeerTimeout }

// Offers reports whether one of the user's services has the protocol.
func (s *Server) Offers(protocol string) bool {
	table := s.latestTable()
	return table != nil && offers(table, protocol)
}

// Methods returns those of the user's services.
func (s *Server) Methods() (all []*dispatch.Signature) {
	if table := s.latestTable(); table != nil {
		for _, e := range table.Endpoints() {
			all = append(all, e.Signature())
		}
	}
	return all
}

// Facade lets package web get from a conn.Server, which embeds it, to its Server.
type Facade struct{ server *Server }

func (f Facade) inner() *Server { return f.server }

// Facade returns that of s.
func (s *Server) Facade() Facade { return Facade{s} }

// Of returns the Server behind a conn.Server.
func Of(outer interface{ inner() *Server }) *Server { return outer.inner() }
