package dispatch

import (
	"context"
	"errors"
)

// Interruptible lets a Target end a stream that it is about to open. Any goroutine may
// call interrupt, and the receiver then gets err after the items that have arrived.
// life ends with the stream. If the stream does not open, call undo.
func (p *Pipe) Interruptible() (life context.Context, interrupt func(err *Error), undo func()) {
	before := p.life
	ctx, cancel := context.WithCancelCause(p.Context())
	p.life = streamLife{ctx, cancel}
	interrupt = func(err *Error) { cancel(interruption{err}) }
	undo = func() {
		p.life = before
		cancel(nil)
	}
	return ctx, interrupt, undo
}

// streamLife is the context of a stream that can be interrupted. It is zero for any other.
type streamLife struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
}

// interruption is the cause of an interrupted stream's context.
type interruption struct{ err *Error }

func (i interruption) Error() string { return i.err.Message }

// end frees the context, and returns the final error of a stream that has ended with err.
func (l streamLife) end(err *Error) *Error {
	if l.ctx == nil {
		return err
	}
	l.cancel(nil)
	if i, ok := errors.AsType[interruption](context.Cause(l.ctx)); ok && err != nil {
		return i.err
	}
	return err
}
