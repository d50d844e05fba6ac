package dispatch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"time"

	"github.com/stagecoach/stagecoach/codec"
)

// Outcome says whether a method ran.
type Outcome uint8

const (
	Unknown   Outcome = iota // it may have run, or may still
	NotRun                   // it did not start, and is safe to repeat
	Failed                   // it started, and ended with this error
	Succeeded                // there is no error
)

func (o Outcome) String() string {
	return [...]string{"outcome unknown", "not run", "failed", "succeeded"}[min(o, Succeeded)]
}

// OutcomeOf returns the outcome of the outermost call in err.
func OutcomeOf(err error) Outcome {
	if err == nil {
		return Succeeded
	}
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Outcome
	}
	return Unknown
}

// Code is the broad cause of an error. It is an error itself: test for it with
// errors.Is, and wrap it in a handler's error to set the code.
type Code uint8

const (
	Application      Code = iota + 1 // the method's own error
	Canceled                         // also matches context.Canceled
	DeadlineExceeded                 // also matches context.DeadlineExceeded
	Invalid                          // the request makes no sense to the receiver
	UnknownService
	UnknownMethod
	UnknownVersion
	TooLarge
	Overloaded  // try again after RetryAfter
	Unavailable // unreachable, stopping or standing by
	Unauthenticated
	Denied
	Internal // a crash, or a result that could not be carried

	// The rest are gRPC's other codes, for handlers to wrap. The library itself never
	// sets one, and does not retry a call that has one.

	NotFound
	AlreadyExists
	FailedPrecondition // the state does not allow it, so a repeat is of no use until that changes
	Aborted            // a conflict, such as of transactions: start again from the read
	OutOfRange
	Unimplemented
	ResourceExhausted // such as a quota; for a passing load, use Overloaded
	DataLoss
)

var codeNames = [...]string{
	"", "application error", "canceled", "deadline exceeded", "invalid", "unknown service", "unknown method",
	"unknown version", "too large", "overloaded", "unavailable", "unauthenticated", "denied", "internal error",
	"not found", "already exists", "failed precondition", "aborted", "out of range", "unimplemented",
	"resource exhausted", "data loss",
}

func (c Code) Error() string {
	if c == 0 || int(c) >= len(codeNames) {
		return fmt.Sprintf("code %d", uint8(c))
	}
	return codeNames[c]
}

// CallersFault reports whether the code is for what a caller did, and so says nothing
// against the service: a request that is wrong or not allowed, or leaving before the answer.
func (c Code) CallersFault() bool {
	switch c {
	case Canceled, Invalid, TooLarge, Unauthenticated, Denied,
		NotFound, AlreadyExists, FailedPrecondition, Aborted, OutOfRange, ResourceExhausted:
		return true
	}
	return false
}

// Declared is an error that keeps its identity, and its exported fields, on the
// way from a handler to its caller. errors.Is matches it by kind, and errors.As
// fills in the fields. Other errors keep only their text and code, in process as
// over a connection, so that callers work alike in both.
type Declared interface {
	error
	// ErrorKind returns a name that is unique to the type, such as "bank.Overdrawn".
	ErrorKind() string
}

// Kind is a Declared error with no details: const ErrClosed = Kind("bank.Closed").
type Kind string

func (k Kind) Error() string { return string(k) }

// ErrorKind implements Declared.
func (k Kind) ErrorKind() string { return string(k) }

// Error is the error of every call, send and stream. It never matches io.EOF,
// which stands for the clean end of a stream.
type Error struct {
	Code    Code
	Outcome Outcome
	Message string
	// RetryAfter is the receiver's hint of when a repeat may succeed.
	RetryAfter time.Duration
	// Kind and Detail carry a Declared error.
	Kind   string
	Detail []byte
	// Cause is the error behind a failure on the caller's own side.
	Cause error

	relayed bool // Kind is that of an inner call's error
}

// Errorf returns an Error. What the format wraps with %w is its Cause.
func Errorf(code Code, outcome Outcome, format string, args ...any) *Error {
	err := fmt.Errorf(format, args...)
	return &Error{Code: code, Outcome: outcome, Message: err.Error(), Cause: errors.Unwrap(err)}
}

// contextError returns the Error of a call whose context has ended.
func contextError(ctx context.Context, outcome Outcome) *Error {
	code := Canceled
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		code = DeadlineExceeded
	}
	return Errorf(code, outcome, "%w", context.Cause(ctx))
}

func (e *Error) Error() string {
	if e.Outcome == Failed {
		return e.Message
	}
	return fmt.Sprintf("%s (%v)", e.Message, e.Outcome)
}

// Unwrap returns e's Cause, with any io.EOF in it hidden.
func (e *Error) Unwrap() error {
	if errors.Is(e.Cause, io.EOF) {
		return withoutEOF{e.Cause}
	}
	return e.Cause
}

// withoutEOF matches all that its error does, except io.EOF.
type withoutEOF struct{ error }

func (w withoutEOF) Is(target error) bool { return target != io.EOF && errors.Is(w.error, target) }
func (w withoutEOF) As(target any) bool   { return errors.As(w.error, target) }

// Is matches e's code, the context error of that code, and its declared kind.
func (e *Error) Is(target error) bool {
	switch t := target.(type) {
	case Code:
		return e.Code == t
	case *Error:
		return false
	case Declared:
		return e.Kind != "" && e.Kind == t.ErrorKind()
	}
	return e.Code == Canceled && target == context.Canceled ||
		e.Code == DeadlineExceeded && target == context.DeadlineExceeded
}

// As fills in a Code, a Kind, or a Declared error of e's kind.
func (e *Error) As(target any) bool {
	switch t := target.(type) {
	case *Code:
		*t = e.Code
		return true
	case *Kind:
		*t = Kind(e.Kind)
		return e.Kind != ""
	}
	want := reflect.ValueOf(target).Elem()
	fresh := reflect.New(indirect(want.Type()))
	if d, ok := reflect.TypeAssert[Declared](fresh); !ok || e.Kind == "" || d.ErrorKind() != e.Kind {
		return false
	}
	if len(e.Detail) > 0 && codec.CBOR.Decode(e.Detail, fresh.Interface()) != nil {
		return false
	}
	if want.Kind() != reflect.Pointer {
		fresh = fresh.Elem()
	}
	want.Set(fresh)
	return true
}

func indirect(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// orNil returns e as an error that is nil if e is.
func (e *Error) orNil() error {
	if e == nil {
		return nil
	}
	return e
}

// These keep a fault within codec.MaxHeader.
const (
	maxMessage = 8 << 10
	maxKind    = 1 << 10
	maxDetail  = 48 << 10
)

// flatten reduces the error of a handler or a hook to what can cross a wire.
// Its code is the first that err wraps, else the one given. It outlasts a panic in
// err's methods, since it may run on a goroutine that nothing supervises.
func flatten(err error, code Code, outcome Outcome) (e *Error) {
	defer func() {
		if recover() != nil {
			e = Errorf(Internal, outcome, "a method of the error %T panicked; is it a nil pointer?", err)
		}
	}()
	e = &Error{Code: code, Outcome: outcome, Message: err.Error()}
	if inner, ok := errors.AsType[*Error](err); ok {
		e.Kind, e.Detail, e.RetryAfter = inner.Kind, inner.Detail, inner.RetryAfter
		e.relayed = inner.Kind != ""
		if error(inner) == err { //nolint:errorlint // Only a bare one has a suffix to drop.
			e.Message = inner.Message
		}
	}
	switch {
	case errors.As(err, &e.Code):
	case errors.Is(err, context.DeadlineExceeded):
		e.Code = DeadlineExceeded
	case errors.Is(err, context.Canceled):
		e.Code = Canceled
	}
	if d, ok := errors.AsType[Declared](err); ok {
		e.declare(d)
	}
	if p, ok := errors.AsType[codecPanic](err); ok {
		e.Message, e.Cause = strings.ReplaceAll(e.Message, p.Error(), "a panic, whose value is in the log"), p
	}
	return e
}

// codecPanic is the error that package codec makes of a marshal method's panic.
type codecPanic interface {
	error
	Panicked()
}

func (e *Error) declare(d Declared) {
	e.Kind, e.Detail, e.relayed = d.ErrorKind(), nil, false
	if _, bare := d.(Kind); bare {
		return
	}
	err := codec.CBOR.Check(reflect.TypeOf(d))
	if err == nil {
		e.Detail, err = codec.CBOR.Append(nil, d)
	}
	if len(e.Detail) > maxDetail {
		err = fmt.Errorf("they take %d bytes, over the limit of %d", len(e.Detail), maxDetail)
	}
	if err != nil {
		e.Code, e.Kind, e.Detail = Internal, "", nil
		e.Message = fmt.Sprintf("%s; the details of %s cannot be carried: %v", e.Message, d.ErrorKind(), err)
	}
}

// fault returns e as it travels. A very long message is cut.
func (e *Error) fault() *codec.Fault {
	return &codec.Fault{
		Code: uint8(e.Code), Outcome: uint8(e.Outcome), Message: clip(e.Message, maxMessage),
		RetryAfter: e.RetryAfter, Kind: clip(e.Kind, maxKind), Detail: e.Detail, Relayed: e.relayed,
	}
}

// fromFault returns the Error that a peer sent.
func fromFault(f *codec.Fault) *Error {
	e := &Error{Code: Code(f.Code), Message: f.Message, RetryAfter: f.RetryAfter, Kind: f.Kind, Detail: f.Detail, relayed: f.Relayed}
	if outcome := Outcome(f.Outcome); outcome < Succeeded {
		e.Outcome = outcome
	}
	return e
}

func clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit], "") + "…"
}
