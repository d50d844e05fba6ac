package transport

import (
	"context"
	"time"
)

// Lifetime is how long a caller waits for a call or a stream. Most calls end long
// before their deadline, so there is no timer until somebody calls WatchDeadline.
type Lifetime struct {
	// Context ends when the caller has given up, or has its answer.
	Context context.Context
	// Stream is the service's end, or nil for a call.
	Stream *StreamEnd

	cancel   context.CancelCauseFunc
	deadline manualDeadline
	timer    *time.Timer
}

// Begin starts the lifetime of a call. Its context has the values of another, but
// does not end with it. A zero deadline is none. Any number of lifetimes may share neverClosed.
func (l *Lifetime) Begin(values context.Context, deadline time.Time, neverClosed <-chan struct{}) {
	l.deadline = manualDeadline{values: values, at: deadline, neverClosed: neverClosed}
	l.Context, l.cancel = context.WithCancelCause(&l.deadline)
}

// BeginWithin starts a lifetime that ends with ctx.
func (l *Lifetime) BeginWithin(ctx context.Context) {
	l.Context, l.cancel = context.WithCancelCause(ctx)
}

// Deadline returns the deadline that was given to Begin.
func (l *Lifetime) Deadline() time.Time { return l.deadline.at }

// Cancel ends the context. Any goroutine may call it, and the request still completes.
func (l *Lifetime) Cancel() { l.CancelWith(nil) }

// CancelWith is Cancel with a cause.
func (l *Lifetime) CancelWith(cause error) {
	if l.cancel != nil {
		l.cancel(cause)
	}
}

// Expire ends the context with context.DeadlineExceeded. Any goroutine may call it.
func (l *Lifetime) Expire() {
	if l.deadline.pass != nil {
		l.deadline.pass()
	}
}

// Over reports whether the caller has given up, or its deadline has passed by now.
func (l *Lifetime) Over(now time.Time) bool {
	if at := l.deadline.at; !at.IsZero() && !now.Before(at) {
		l.Expire()
	}
	return l.Context.Err() != nil
}

// WatchDeadline makes the context end on time. Only the request's owner may call it.
func (l *Lifetime) WatchDeadline() {
	if at := l.deadline.at; l.timer == nil && !at.IsZero() {
		l.timer = time.AfterFunc(time.Until(at), l.deadline.pass)
	}
}

func (l *Lifetime) end() {
	l.Cancel()
	if l.timer != nil {
		l.timer.Stop()
	}
}

// manualDeadline is the parent of one standard context, and ends it with
// context.DeadlineExceeded on demand. So handlers get a standard context, from
// which it is cheap to derive others, and yet it has no timer of its own.
//
// Package context gives a parent with an AfterFunc method the function that ends
// the child, and that function asks for Err. Nothing else sees this type.
type manualDeadline struct {
	values context.Context
	at     time.Time
	pass   func()
	// neverClosed only tells package context that this parent can end.
	neverClosed <-chan struct{}
}

func (d *manualDeadline) Deadline() (time.Time, bool) { return d.at, !d.at.IsZero() }
func (d *manualDeadline) Done() <-chan struct{}       { return d.neverClosed }
func (d *manualDeadline) Err() error                  { return context.DeadlineExceeded }
func (d *manualDeadline) Value(key any) any           { return d.values.Value(key) }

func (d *manualDeadline) AfterFunc(endChild func()) (stop func() bool) {
	d.pass = endChild
	return func() bool { return true }
}
