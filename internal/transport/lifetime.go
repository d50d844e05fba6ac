package transport

import (
	"context"
	"time"

	"github.com/stagecoach/stagecoach/internal/chans"
)

// Lifetime is how long a caller waits for a call or a stream. Many handlers never look
// at their context, so there is none until somebody asks for it. Most calls end long
// before their deadline, so there is no timer until somebody calls WatchDeadline.
// Any goroutine may use a Lifetime, except where a method says otherwise.
type Lifetime struct {
	// Fixed once it has begun.
	Stream   *StreamEnd // the service's end, or nil for a call
	values   context.Context
	deadline time.Time
	// maker holds one token. Whoever takes it sets made, and then closes the channel.
	maker chan struct{}

	made  *cancelable // stays nil if the lifetime ends first
	timer *time.Timer // the request's owner owns it
}

// Begin starts the lifetime of a call. Its context has the values of another, but
// does not end with it. A zero deadline is none.
func (l *Lifetime) Begin(values context.Context, deadline time.Time) {
	l.values, l.deadline, l.maker = values, deadline, make(chan struct{}, 1)
	l.maker <- struct{}{}
}

// BeginWithin starts a lifetime that ends with ctx.
func (l *Lifetime) BeginWithin(ctx context.Context) {
	l.made, l.maker = new(cancelable), make(chan struct{})
	l.made.ctx, l.made.cancel = context.WithCancelCause(ctx)
	close(l.maker)
}

// Deadline returns the deadline that was given to Begin.
func (l *Lifetime) Deadline() time.Time { return l.deadline }

// Context returns the context that ends when the caller has given up, or has its answer.
func (l *Lifetime) Context() context.Context { return l.cancelable().ctx }

// Cancel ends the context with a cause, which may be nil. The request still completes.
func (l *Lifetime) Cancel(cause error) { l.cancelable().cancel(cause) }

// Expire ends the context with context.DeadlineExceeded, unless it is within another.
func (l *Lifetime) Expire() {
	if expire := l.cancelable().parent.expire; expire != nil {
		expire()
	}
}

// Expired reports whether the deadline has passed by now, and if so ends the context.
func (l *Lifetime) Expired(now time.Time) bool {
	expired := !l.deadline.IsZero() && !now.Before(l.deadline)
	if expired {
		l.Expire()
	}
	return expired
}

// WatchDeadline makes the context end on time. Only the request's owner may call it.
func (l *Lifetime) WatchDeadline() {
	if l.timer == nil && !l.deadline.IsZero() {
		l.timer = time.AfterFunc(time.Until(l.deadline), l.Expire)
	}
}

// End follows the answer. Only the request's owner may call it.
func (l *Lifetime) End() {
	if l.timer != nil {
		l.timer.Stop()
	}
	if _, unasked := chans.Poll(l.maker); unasked {
		close(l.maker)
		return
	}
	l.Cancel(nil)
}

func (l *Lifetime) cancelable() *cancelable {
	var first bool
	select {
	case _, first = <-l.maker: // this takes no lock once the channel is closed
	default:
		<-l.maker
	}
	switch {
	case first:
		l.made = l.newCancelable(l.maker)
		close(l.maker)
	case l.made == nil:
		ended := l.newCancelable(make(chan struct{}))
		ended.cancel(nil)
		return ended
	}
	return l.made
}

// cancelable is a standard context, from which it is cheap to derive others, and the
// ways to end it.
type cancelable struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	parent manualDeadline
}

// newCancelable needs a channel that is empty and stays open until it returns.
func (l *Lifetime) newCancelable(open <-chan struct{}) *cancelable {
	c := &cancelable{parent: manualDeadline{values: context.Background(), at: l.deadline, open: open}}
	c.ctx, c.cancel = context.WithCancelCause(&c.parent)
	c.parent.values = l.values // only now, so that making it runs no code of the caller's
	return c
}

// manualDeadline is the parent of one standard context, and ends it with
// context.DeadlineExceeded on demand, so that it needs no timer of its own.
//
// Package context gives a parent with an AfterFunc method the function that ends
// the child, and that function asks for Err. Nothing else sees this type.
type manualDeadline struct {
	values context.Context
	at     time.Time
	expire func()
	// open only tells package context, as it makes the child, that this parent can end.
	open <-chan struct{}
}

func (d *manualDeadline) Deadline() (time.Time, bool) { return d.at, !d.at.IsZero() }
func (d *manualDeadline) Done() <-chan struct{}       { return d.open }
func (d *manualDeadline) Err() error                  { return context.DeadlineExceeded }
func (d *manualDeadline) Value(key any) any           { return d.values.Value(key) }

func (d *manualDeadline) AfterFunc(endChild func()) (stop func() bool) {
	d.expire = endChild
	return func() bool { return true }
}
