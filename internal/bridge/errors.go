package bridge

import (
	"context"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
)

// Flatten reduces the error of a hook to what can cross a wire. Its code is the
// first that err wraps, else the one given.
func Flatten(err error, code dispatch.Code, outcome dispatch.Outcome) *dispatch.Error {
	return internals.Flatten(err, code, outcome)
}

// ContextError returns the error of a call whose context has ended.
func ContextError(ctx context.Context, outcome dispatch.Outcome) *dispatch.Error {
	return internals.ContextError(ctx, outcome)
}

// FromFault returns the error that a peer sent.
func FromFault(f *codec.Fault) *dispatch.Error { return internals.FromFault(f) }

// ToFault returns e as it travels. A very long message is cut.
func ToFault(e *dispatch.Error) *codec.Fault { return internals.ToFault(e) }

// WithOutcome returns a copy of e that has another outcome.
func WithOutcome(e *dispatch.Error, outcome dispatch.Outcome) *dispatch.Error {
	changed := *e
	changed.Outcome = outcome
	return &changed
}
