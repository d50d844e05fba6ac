// Package loop has the main loop of an actor that takes its messages in bursts, and
// acts once on the sum of each.
package loop

import (
	"context"
	"runtime"
	"time"

	"github.com/stagecoach/stagecoach/actor"
)

// maxBurst is how many messages an actor takes before it acts on them.
const maxBurst = 256

// Turns is what happens round each burst and each timer.
type Turns interface {
	// Begin gives the time, which is read once for many messages.
	Begin(now time.Time)
	// Flush acts on what has happened since the last Flush. An error ends the loop.
	Flush() error
}

// Actor is the state that Run drives.
type Actor[M any] interface {
	Turns
	// Handle takes one message.
	Handle(m M)
	// Expecting reports that goroutines which can run now are about to add to the burst.
	Expecting() bool
}

// Run is the loop. Go runs the goroutine woken last first, so without the yield
// each sender's message would be a burst of its own.
func Run[M any](c *actor.Context[M], a Actor[M]) error {
	var clock Clock
	for m, ok := c.Next(); ok; m, ok = c.Next() {
		a.Begin(clock.Now())
		for count := 1; ok; count++ {
			a.Handle(m)
			if count == maxBurst {
				break
			}
			m, ok = c.TryNext()
			if !ok && a.Expecting() {
				runtime.Gosched()
				a.Begin(clock.Now())
				m, ok = c.TryNext()
			}
		}
		if err := a.Flush(); err != nil {
			return err
		}
	}
	return nil
}

// Clock reads the wall clock once a second, and otherwise only the monotonic one,
// which halves the cost.
type Clock struct{ base time.Time }

// Now returns the time.
func (c *Clock) Now() time.Time {
	if elapsed := time.Since(c.base); elapsed < time.Second {
		return c.base.Add(elapsed)
	}
	c.base = time.Now()
	return c.base
}

// Turn makes f the function of a timer or a task, with a Begin before it and a Flush after.
func Turn(t Turns, f func()) func(context.Context) error {
	return func(context.Context) error {
		t.Begin(time.Now())
		f()
		return t.Flush()
	}
}

// Alarm is a timer that is set at most once at a time. Only its actor may use it.
type Alarm struct {
	scope *actor.Scope
	ring  func(context.Context) error
	set   bool
}

// NewAlarm returns an alarm that runs f as a Turn.
func NewAlarm(scope *actor.Scope, t Turns, f func()) *Alarm {
	a := &Alarm{scope: scope}
	a.ring = Turn(t, func() {
		a.set = false
		f()
	})
	return a
}

// Set makes the alarm ring after d, unless it is already set.
func (a *Alarm) Set(d time.Duration) {
	if !a.set {
		a.set = true
		a.scope.After(d, a.ring)
	}
}

// IsSet reports whether the alarm is going to ring. A nil one is not.
func (a *Alarm) IsSet() bool { return a != nil && a.set }
