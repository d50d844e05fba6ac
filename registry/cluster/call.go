package cluster

import (
	"context"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
	"github.com/stagecoach/stagecoach/internal/chans"
	"github.com/stagecoach/stagecoach/internal/gate"
)

// call is a call that a key has taken. A stream, or a call to a HandleLater function,
// stays open after its turn. What any goroutine then gives it waits in its channels for
// the end of a turn, so that it follows the changes that it may reveal.
type call struct {
	held gate.Call
	attempt
	turn   turn
	stream bool
	once   bool      // its method is AtMostOnce
	room   [1]output // for those of its turn, which are mostly just its answer

	// Both nil unless the call is open.
	items  chan func()
	answer chan gate.Answer

	// Only the key's actor touches these.
	running   bool // it holds a token of the lease
	stopWait  func() bool
	stopLimit func() // nil unless the node is leaving
}

func (c *call) isOpen() bool { return c.answer != nil }

// output is one thing that waits at the gate: a stream's frame, or else a call's answer.
type output struct {
	call   *call
	emit   func()
	answer gate.Answer
}

// mayRevealState is false for the answer to a reminder or a confirmation, which nobody reads.
func (o output) mayRevealState() bool { return o.call.reminder == 0 && !o.call.confirm }

// deliver passes the output on, or ends its call for a reason.
func (o output) deliver(reason error) {
	switch {
	case reason != nil:
		o.call.held.Finish(gate.Answer{Err: reason})
	case o.emit != nil:
		o.emit()
	default:
		o.call.held.Finish(o.answer)
	}
}

func (k *key) keepOpen(ctx context.Context, c *call, stream bool) {
	if k.open == nil {
		k.open, k.wake = make(map[*call]struct{}), make(signal, 1)
		k.awaitOutput()
		k.in.Watch(signal(k.lease.node.staying), k.limitOpenCalls)
	}
	k.open[c] = struct{}{}
	c.stream, c.answer = stream, make(chan gate.Answer, 1)
	if stream {
		c.items = make(chan func(), gate.MaxHeldFrames)
	}

	answer := func(a gate.Answer) {
		if c.early {
			a.Body = nil // nobody reads it, and it would fill the receipts
		}
		chans.Offer(c.answer, a)
		chans.Offer(k.wake, struct{}{})
	}
	c.held.Divert(answer, func(emit func()) {
		if !chans.Offer(c.items, emit) { // the stream's window should leave room
			answer(gate.Answer{Err: dispatch.Errorf(dispatch.Internal, dispatch.Unknown, "too many of the stream's items wait for a commit")})
		}
		chans.Offer(k.wake, struct{}{})
	})
	c.stopWait = context.AfterFunc(ctx, func() {
		answer(gate.Answer{Err: bridge.ContextError(ctx, dispatch.Unknown)})
	})
	if k.leaving {
		k.limitOpenCall(c)
	}
}

// limitOpenCalls stands in for a drain while the node stays without an heir, so that no
// open call holds up the server's Shutdown for longer than a drain would.
func (k *key) limitOpenCalls(context.Context, actor.Ended) error {
	k.leaving = true
	for c := range k.open {
		k.limitOpenCall(c)
	}
	return nil
}

func (k *key) limitOpenCall(c *call) {
	wait := k.host.drainTimeout
	if c.stream {
		wait = 0
	}
	c.stopLimit = k.in.After(wait, func(context.Context) error {
		err := dispatch.Errorf(dispatch.Unavailable, dispatch.Unknown, "the key's node began to leave before the key had answered")
		chans.Offer(c.answer, gate.Answer{Err: err})
		return nil
	})
}

// signal is an actor.Watchable that ends one watch for each token.
type signal chan struct{}

func (s signal) Done() <-chan struct{} { return s }
func (s signal) Err() error            { return nil }

// awaitOutput gives the key a turn whenever an open call has output.
func (k *key) awaitOutput() {
	k.in.Watch(k.wake, func(context.Context, actor.Ended) error {
		k.awaitOutput()
		return nil
	})
}

func (k *key) collectOutputs(outputs []output) []output {
	for c := range k.open {
		answer, answered := chans.Poll(c.answer) // first, so that no item before it is missed
		for emit, ok := chans.Poll(c.items); ok; emit, ok = chans.Poll(c.items) {
			outputs = append(outputs, output{call: c, emit: emit})
		}
		if answered {
			outputs = append(outputs, output{call: c, answer: answer})
		}
	}
	return outputs
}

// closeCall follows the submission of a call's answer.
func (k *key) closeCall(c *call) {
	k.stopRunning(c)
	if c.isOpen() {
		c.stopWait()
		delete(k.open, c)
	}
	if c.stopLimit != nil {
		c.stopLimit()
	}
}

func (k *key) stopRunning(c *call) {
	if c.running {
		c.running = false
		k.lease.leave()
	}
}

// abandonOpenCalls runs when the actor ends. The errors follow the items that are at the gate.
func (k *key) abandonOpenCalls() {
	var outputs []output
	for c := range k.open {
		err := dispatch.Errorf(dispatch.Unavailable, dispatch.Unknown, "the key's actor ended, or moved to another node, before it had answered")
		outputs = append(outputs, output{call: c, answer: gate.Answer{Err: err}})
		k.closeCall(c)
	}
	if len(outputs) > 0 {
		k.submit(nil, outputs)
	}
}
