package server

import (
	"context"
	"net"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/flow"
	"github.com/stagecoach/stagecoach/conn/internal/socket"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

// readerPolicy is the server's part of a reader, which owns it.
type readerPolicy struct {
	*handshake
	owner   socket.Owner
	resumed bool   // the handshake is done, and an earlier reader was released
	first   []byte // what ended that idle spell

	route    *codec.Route // the last one, and where it led
	endpoint bridge.Endpoint

	stream         uint64 // the last one that was opened or had a large item
	streamEndpoint bridge.Endpoint
}

// Open implements socket.Policy.
func (p *readerPolicy) Open(ctx context.Context, _ *actor.Scope, in *socket.Input) (socket.Conn, error) {
	if p.resumed {
		in.Reset(p.conn.Stream, p.first)
		return p.conn, nil
	}
	err := p.run(ctx, in)
	return p.conn, err
}

// Resolve finds a request's endpoint and lane, or the reason to refuse it.
func (p *readerPolicy) Resolve(f *socket.Inbound) {
	switch {
	case f.Fault != nil:
		f.Refusal = bridge.WithOutcome(bridge.FromFault(f.Fault), dispatch.NotRun)
		return
	case f.Route == nil:
		f.Refusal = dispatch.Errorf(dispatch.Invalid, dispatch.NotRun, "the request names no method")
		return
	}
	if err := p.locate(f.Route); err != nil {
		f.Refusal = err
		return
	}
	f.Endpoint, f.Granted = p.endpoint, p.endpoint.Signature().Lane
	if f.Kind == codec.Open {
		p.stream, p.streamEndpoint = f.ID, f.Endpoint
	}
	if cfg := &p.server.cfg; cfg.Authorize != nil || cfg.Lane != nil {
		p.runHooks(f)
	}
	if f.Refusal == nil {
		f.Refusal = f.Endpoint.Check(f.Kind, f.Key)
	}
	if f.Refusal == nil && f.Flags&codec.Replay != 0 {
		f.Refusal = unrepeatable(f)
	}
}

// locate sets the endpoint that a route leads to now.
func (p *readerPolicy) locate(route *codec.Route) *dispatch.Error {
	if latest := p.table.Latest(); latest != p.table {
		p.table, p.route = latest, nil
	}
	if route == p.route {
		return nil
	}
	e, err := p.server.find(p.table, *route)
	if err == nil {
		p.route, p.endpoint = route, e
	}
	return err
}

func (p *readerPolicy) runHooks(f *socket.Inbound) {
	cfg := &p.server.cfg
	info := f.Endpoint.Info(&f.Frame, p.peer)
	if cfg.Authorize != nil {
		if err := cfg.Authorize(info); err != nil {
			f.Refusal = bridge.Flatten(err, dispatch.Denied, dispatch.NotRun)
			return
		}
	}
	if cfg.Lane != nil {
		f.Granted = cfg.Lane(info)
	}
}

// unrepeatable refuses a repeat that only the caller's declaration takes for safe.
func unrepeatable(f *socket.Inbound) *dispatch.Error {
	sig := f.Endpoint.Signature()
	if sig.Idempotent || sig.AtMostOnce && f.Kind == codec.Call {
		return nil
	}
	return dispatch.Errorf(dispatch.Invalid, dispatch.Unknown,
		"an earlier attempt at %v may have run, and it is neither Idempotent nor AtMostOnce here; declare it alike on both sides", sig)
}

// Lease implements socket.Policy.
func (p *readerPolicy) Lease(ctx context.Context, f *socket.Inbound, size int, wait bool) *dispatch.Error {
	if !f.IsRequest() && f.Kind != codec.Item {
		return dispatch.Errorf(dispatch.TooLarge, dispatch.NotRun, "only a request or an item has a large body")
	}
	if f.Kind == codec.Item {
		f.Endpoint = p.endpointOf(ctx, f.ID)
	}
	if f.Endpoint == nil {
		return dispatch.Errorf(dispatch.Invalid, dispatch.NotRun, "the client sent an item before its stream was accepted")
	}
	if f.Kind == codec.Item && wait {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, itemWait)
		defer cancel()
	}
	budget, use, bytes := p.server.budget, useOf(f.Endpoint.Service(), flow.Requests), cost(f, size)
	switch {
	case !wait:
		f.Leased = budget.take(p.account, use, bytes, false).bytes
	case budget.await(ctx, p.account, use, bytes) == nil:
		f.Leased = bytes
	}
	if f.Leased == 0 {
		return overBudget(bytes)
	}
	return nil
}

// endpointOf returns nil for a stream that is not open.
func (p *readerPolicy) endpointOf(ctx context.Context, stream uint64) bridge.Endpoint {
	if stream != p.stream || p.streamEndpoint == nil {
		p.stream = stream
		p.streamEndpoint, _ = actor.Ask(ctx, p.owner, func(r actor.Reply[bridge.Endpoint]) socket.Event {
			return socket.Event{Message: streamQuestion{stream, r}}
		})
	}
	return p.streamEndpoint
}

// LeaseToken implements socket.Policy. It waits, since the requests in a token cannot
// be refused before it has been read.
func (p *readerPolicy) LeaseToken(ctx context.Context, size int) (release func(), err error) {
	budget, account, use := p.server.budget, p.account, useOf(nil, flow.Requests)
	if err := budget.await(ctx, account, use, size); err != nil {
		return nil, net.ErrClosed
	}
	return func() { budget.give(account, use, size) }, nil
}

// Interrupted asks the connection whether it is still idle.
func (p *readerPolicy) Interrupted(ctx context.Context, cause error) error {
	release, err := actor.Ask(ctx, p.owner, func(r actor.Reply[bool]) socket.Event {
		return socket.Event{Message: interrupted{cause, r}}
	})
	switch {
	case err != nil:
		return net.ErrClosed
	case release:
		return socket.ErrReleased
	}
	return nil
}
