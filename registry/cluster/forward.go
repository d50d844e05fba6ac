package cluster

import (
	"bytes"
	"context"
	"errors"

	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
	"github.com/stagecoach/stagecoach/internal/chans"
	"github.com/stagecoach/stagecoach/internal/gate"
	"github.com/stagecoach/stagecoach/internal/transport"
)

// maxForwarded is how many calls a node forwards at once. An open stream no longer counts.
const maxForwarded = 16384

// forwarded is a plain caller's request that this node cannot run at once. The node's router
// takes it to the key's owner like a request of its own. Each attempt names an epoch,
// so no node forwards it again.
type forwarded struct {
	host    *host
	held    gate.Call
	call    *dispatch.Call
	origin  origin
	request []byte
	stream  *transport.StreamEnd // towards the caller, or nil

	reserved int // of the server's budget, for the reply of a call; its task owns this
}

// forward passes a request on, and does not wait for it: the key may come to this node
// meanwhile, and must then be free to run it.
func (h *host) forward(ctx context.Context, info dispatch.Info, held gate.Call) error {
	if !info.OneWay && !chans.Offer(h.forwarding, struct{}{}) {
		return dispatch.Errorf(dispatch.Overloaded, dispatch.NotRun, "%v is overloaded: this node is forwarding %d calls", info.Method, maxForwarded)
	}
	f := &forwarded{
		host: h, held: held, origin: originOf(info),
		call: &dispatch.Call{Method: info.Method, Key: info.Key, Headers: info.Headers, Lane: info.Lane},
	}
	f.request, f.stream = held.Detach()

	var err error
	if info.OneWay {
		err = h.router.enqueue(queuedSend{call: f.call, request: f.request, origin: f.origin, end: func(_ *routing, err error) { f.finish(nil, err) }})
	} else {
		err = f.start(ctx)
	}
	if err != nil {
		f.finish(nil, err)
	}
	return nil
}

func (f *forwarded) finish(response []byte, err error) {
	if e, ok := errors.AsType[*dispatch.Error](err); ok {
		f.held.Finish(gate.Answer{Err: e, Reserved: f.reserved})
		return
	}
	f.held.Finish(gate.Answer{Body: bytes.Clone(response), Reserved: f.reserved}) // the server may use its memory again
}

// start runs a call or a stream on a task, with its caller's deadline and cancellation.
func (f *forwarded) start(caller context.Context) error {
	err := f.host.router.spawn(func(ctx context.Context) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		if deadline, limited := caller.Deadline(); limited {
			ctx, cancel = context.WithDeadline(ctx, deadline)
			defer cancel()
		}
		stop := context.AfterFunc(caller, func() {
			if !errors.Is(caller.Err(), context.DeadlineExceeded) { // else ctx ends by itself, and in that way
				cancel()
			}
		})
		defer stop()

		response, err := f.run(ctx)
		if errors.Is(err, dispatch.Canceled) && ctx.Err() != nil && caller.Err() == nil {
			err = bridge.WithOutcome(f.host.router.stopped(), dispatch.OutcomeOf(err))
		}
		f.finish(response, err)
	})
	if err != nil {
		<-f.host.forwarding
	}
	return err
}

func (f *forwarded) run(ctx context.Context) ([]byte, error) {
	var owner *transport.StreamEnd
	// The target ignores its context, to which package dispatch adds a default deadline.
	target := addressedLike(f.call, func(_ context.Context, call *dispatch.Call) error {
		err := f.host.router.deliverAfterSends(ctx, call, f.origin)
		owner = bridge.Stream(call)
		return err
	})
	if f.stream == nil {
		defer func() { <-f.host.forwarding }()
		if err := f.reserve(ctx); err != nil {
			return nil, err
		}
		return encodedMethod.Call(ctx, target, f.request)
	}
	_, err := encodedStream.Open(ctx, target, f.request)
	<-f.host.forwarding
	if err != nil {
		return nil, err
	}
	return nil, f.relay(ctx, owner)
}

func (f *forwarded) reserve(ctx context.Context) error {
	size, err := f.held.Reserve(ctx)
	switch {
	case err == nil:
		f.reserved = size
		return nil
	case ctx.Err() != nil:
		return bridge.ContextError(ctx, dispatch.NotRun)
	}
	return dispatch.Errorf(dispatch.Unavailable, dispatch.NotRun, "%v got no memory from its server: %w", f.call.Method, err)
}

// relay passes a stream's items on in both directions, and returns its final error.
func (f *forwarded) relay(ctx context.Context, owner *transport.StreamEnd) error {
	f.stream.Open()
	if f.call.Method.Shape == dispatch.TwoWay {
		err := f.host.router.spawn(func(context.Context) { f.relayToOwner(ctx, owner) })
		if err != nil {
			return bridge.WithOutcome(f.host.router.stopped(), dispatch.Unknown)
		}
	}
	toCaller := transport.NewOutbound(f.stream)
	if err := copyItems(ctx, &toCaller, owner); err != nil {
		return err
	}
	return bridge.StreamError(owner)
}

func (f *forwarded) relayToOwner(ctx context.Context, owner *transport.StreamEnd) {
	toOwner := transport.NewOutbound(owner)
	err := copyItems(ctx, &toOwner, f.stream)
	halfClosed, cause := f.stream.Result()
	switch {
	case ctx.Err() != nil: // relay ends the stream
	case err != nil:
		f.finish(nil, err)
	case halfClosed && cause == nil:
		toOwner.Close()
	}
}

// copyItems returns nil when from has ended. It holds one item at a time, so a slow
// reader holds up the writer on the other connection.
func copyItems(ctx context.Context, to *transport.Outbound, from *transport.StreamEnd) error {
	in := transport.NewInbound(from)
	for {
		item, ok, done := in.Next(ctx)
		switch outlet, size := to.End.Outlet(), len(item.Body); {
		case done:
			return nil
		case !ok:
			return bridge.ContextError(ctx, dispatch.Unknown)
		case outlet != nil && size > outlet.MaxBody():
			return dispatch.Errorf(dispatch.TooLarge, dispatch.Unknown,
				"an item of %d bytes is over the receiver's limit of %d; split it, or raise MaxFrame", size, outlet.MaxBody())
		}
		for !to.Ready() || !to.Fits(len(item.Body)) {
			if live := to.Wait(ctx, nil); !live {
				return bridge.ContextError(ctx, dispatch.Unknown)
			}
		}
		to.Send(transport.Item{Body: append([]byte{}, item.Body...), Size: len(item.Body)})
	}
}
