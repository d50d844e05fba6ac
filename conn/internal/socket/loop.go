package socket

import (
	"context"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/internal/loop"
)

// Loop is the part of an Owner that runs it: its actor, its clock and its timers. The
// owner embeds it. Each function that it runs is followed by the owner's Flush.
type Loop struct {
	C       *actor.Context[Event]
	Handler loop.Actor[Event]
	Now     time.Time // as of the burst of events in hand
}

// Alarm is a timer of a Loop that is set at most once at a time.
type Alarm = loop.Alarm

// Begin implements loop.Turns.
func (l *Loop) Begin(now time.Time) { l.Now = now }

// Run takes events until the actor ends or hibernates.
func (l *Loop) Run() error { return loop.Run(l.C, l.Handler) }

// Turn makes f a timer's function.
func (l *Loop) Turn(f func()) func(context.Context) error { return loop.Turn(l.Handler, f) }

// After runs f after d.
func (l *Loop) After(d time.Duration, f func()) (cancel func()) { return l.C.After(d, l.Turn(f)) }

// Set sets an alarm that runs f, and makes it on first use, since few owners need all of theirs.
func (l *Loop) Set(alarm **Alarm, d time.Duration, f func()) {
	if *alarm == nil {
		*alarm = loop.NewAlarm(l.C.Scope, l.Handler, f)
	}
	(*alarm).Set(d)
}

// Go runs work on a goroutine of its own, where it may wait. When that has returned, then
// runs on the actor's turn.
func (l *Loop) Go(work func(context.Context), then func()) {
	actor.Go(l.C.Scope,
		func(ctx context.Context) (struct{}, error) {
			work(ctx)
			return struct{}{}, nil
		},
		func(ctx context.Context, _ struct{}, _ error) error { return l.Turn(then)(ctx) })
}
