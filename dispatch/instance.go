package dispatch

import (
	"context"

	"github.com/stagecoach/stagecoach/actor"
)

// Instance is one life of a service actor: its timers, tasks, children and
// clean-up. They run on the actor's turn, between calls.
type Instance struct {
	*actor.Scope
	handler *handler
}

// Key returns the key that the actor owns in a Keyed service.
func (in *Instance) Key() string { return in.handler.queue.key }

// Context returns the context for what init does, such as loading the state. It ends
// when the actor is told to stop, or this life ends. Any goroutine may use it.
func (in *Instance) Context() context.Context { return initTurn{in.handler.life, in.handler} }

// End stops the actor normally, once the handler or timer that calls it has returned.
// That call's answer still goes out. In a Keyed service, the key's next request starts
// a new actor; otherwise the service ends. Only the actor itself may call End.
func (in *Instance) End() { in.handler.ending = true }
