// Package gate is the seam between a keyed service and registry/cluster, which holds
// each answer back until the changes before it are durable.
package gate

import (
	"context"

	"github.com/stagecoach/stagecoach/internal/transport"
)

// MaxHeldFrames is the most frames of one stream that can wait at a gate: its first
// window, and those that say that it is open.
const MaxHeldFrames = 1024 + 8

// Key stands between one life of a key's actor and its calls.
type Key interface {
	// Serve takes a call on the actor's turn. It either refuses the call with an error
	// and no other effect, or sees to it that Finish is called, even if Run panics.
	Serve(ctx context.Context, call Call) error
}

// Call is a call, a send or a stream that a Key has been given.
type Call interface {
	// Deferred reports whether the handler answers after it has returned.
	Deferred() bool
	// Divert, before Run, takes what a deferred call's handler gives it from any
	// goroutine: its answers, and a function for each frame of a stream that sends it.
	Divert(answer func(Answer), hold func(emit func()))
	// Run runs the interceptors and the handler. For a deferred call, an answer
	// without an error says nothing.
	Run(ctx context.Context) Answer
	// Detach takes the place of Run for a request from a connection that is to run
	// elsewhere. The request, even a send, stays in flight until Finish. stream is nil
	// unless the request opens one.
	Detach() (request []byte, stream *transport.StreamEnd)
	// Reserve, after Detach and on any goroutine, waits until the server has memory for
	// the reply. The call's Answer must name the bytes.
	Reserve(ctx context.Context) (bytes int, err error)
	// Finish gives the caller its answer, from any goroutine. Only the first counts.
	Finish(Answer)
}

// Answer is an encoded response, or a *dispatch.Error.
type Answer struct {
	Body     []byte
	Err      error
	Reserved int
}
