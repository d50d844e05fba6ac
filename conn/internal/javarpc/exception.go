package javarpc

import (
	"bytes"
	"strings"
	"time"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

// backOff is the pause before a refused call is repeated. Neither format states one.
const backOff = 50 * time.Millisecond

// Meaning is what an exception says about a call.
type Meaning struct {
	Code    dispatch.Code
	Outcome dispatch.Outcome
}

// Failure is the meaning of an exception that a method threw.
var Failure = Meaning{dispatch.Application, dispatch.Failed}

// NotRun is the meaning of a refusal.
func NotRun(code dispatch.Code) Meaning { return Meaning{code, dispatch.NotRun} }

// MeaningOf returns the code and the outcome of f.
func MeaningOf(f *codec.Fault) Meaning {
	return Meaning{dispatch.Code(f.Code), dispatch.Outcome(f.Outcome)}
}

// Fault returns an exception as a fault. Its class is the kind and starts the
// message, and its stack trace is left out.
func (m Meaning) Fault(class string, text []byte) *codec.Fault {
	text, _, _ = bytes.Cut(text, []byte("\n\tat "))
	e := dispatch.Error{Code: m.Code, Outcome: m.Outcome, Kind: class, Message: class}
	if rest := Text(class, strings.TrimSpace(string(text))); rest != "" {
		e.Message += ": " + rest
	}
	if m.Code == dispatch.Overloaded {
		e.RetryAfter = backOff
	}
	return bridge.ToFault(&e)
}

// Text returns a message without the class that it may start with.
func Text(class, message string) string {
	if message == class {
		return ""
	}
	return strings.TrimPrefix(message, class+": ")
}

// Class returns the class that a handler or a hook has chosen for f, or "".
//
// Some classes tell the client that the call did not run. A handler may say so
// itself, but not by passing on the refusal of a call that it made.
func Class(f *codec.Fault, meanings map[string]Meaning) string {
	if meanings[f.Kind].Outcome == dispatch.NotRun && MeaningOf(f).Outcome != dispatch.NotRun && !Refusal(f, meanings) {
		return ""
	}
	return f.Kind
}

// Refusal reports whether f is a handler's own promise that it has done nothing.
func Refusal(f *codec.Fault, meanings map[string]Meaning) bool {
	return MeaningOf(f) == Failure && !f.Relayed && meanings[f.Kind].Outcome == dispatch.NotRun
}
