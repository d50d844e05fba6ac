package socket

import (
	"context"
	"runtime"
	"time"

	"github.com/stagecoach/stagecoach/actor"
)

// burst is how many events an owner takes before it acts on them.
const burst = 256

// Handler is a server's connection, or a client's loop.
type Handler interface {
	Handle(message any)
	// Expecting reports that goroutines which can run now are about to add to the
	// next write.
	Expecting() bool
	// Flush acts on the sum of a burst of events.
	Flush() error
}

// Loop runs a Handler.
type Loop struct {
	C       *actor.Context[Event]
	Handler Handler
	Now     time.Time
}

// Run is the loop. Go runs the goroutine woken last first, so without the
// yield each caller would wake the owner, and the owner the responder, in turn.
func (l *Loop) Run() error {
	c, o := l.C, l.Handler
	for e, ok := c.Next(); ok; e, ok = c.Next() {
		l.Now = time.Now()
		for n := 0; ok; n++ {
			o.Handle(e.Message)
			if n == burst {
				break
			}
			if e, ok = c.TryNext(); !ok && o.Expecting() {
				runtime.Gosched()
				l.Now = time.Now()
				e, ok = c.TryNext()
			}
		}
		if err := o.Flush(); err != nil {
			return err
		}
	}
	return nil
}

// Turn makes f a timer's function.
func (l *Loop) Turn(f func()) func(context.Context) error {
	return func(context.Context) error {
		l.Now = time.Now()
		f()
		return l.Handler.Flush()
	}
}

// After runs f after d.
func (l *Loop) After(d time.Duration, f func()) (cancel func()) { return l.C.After(d, l.Turn(f)) }

// Once runs f after d, unless it is already set to.
func (l *Loop) Once(set *bool, d time.Duration, f func()) {
	if !*set {
		*set = true
		l.After(d, func() {
			*set = false
			f()
		})
	}
}

// Go runs work, which may wait, and afterwards then on the actor's turn.
func (l *Loop) Go(work func(context.Context), then func()) (cancel func()) {
	return actor.Go(l.C.Scope,
		func(ctx context.Context) (none struct{}, _ error) { work(ctx); return none, nil },
		func(ctx context.Context, _ struct{}, _ error) error { return l.Turn(then)(ctx) })
}
