package socket

import (
	"context"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/internal/loop"
)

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

// Run is the loop.
func (l *Loop) Run() error { return loop.Run(l.C, (*driven)(l)) }

// Turn makes f a timer's function.
func (l *Loop) Turn(f func()) func(context.Context) error { return loop.Turn((*driven)(l), f) }

// driven is a Loop as package loop sees it.
type driven Loop

func (d *driven) Begin(now time.Time) { d.Now = now }
func (d *driven) Handle(e Event)      { d.Handler.Handle(e.Message) }
func (d *driven) Expecting() bool     { return d.Handler.Expecting() }
func (d *driven) Flush() error        { return d.Handler.Flush() }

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
