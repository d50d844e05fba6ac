// Package closer gives a store a place in the tree of actors.
package closer

import (
	"context"

	"github.com/stagecoach/stagecoach/actor"
)

// Spawn starts an actor that does nothing but call release when it ends.
func Spawn(parent actor.Parent, name string, release func()) (actor.Handle, error) {
	spec := actor.Spec{Name: name, Mailbox: 1, Restart: actor.Temporary}
	ref, err := actor.Spawn(parent, spec, func(c *actor.Context[struct{}]) (actor.Receive[struct{}], error) {
		c.Defer(release)
		return func(context.Context, struct{}) error { return nil }, nil
	})
	return ref.Handle, err
}
