package actor

import "context"

// turnContext marks a context as that of an actor's turn, so that a wait for
// that same actor can be refused.
type turnContext struct {
	context.Context
	node *node
}

type turnKey struct{}

func (c *turnContext) Value(key any) any {
	if key == (turnKey{}) {
		return c.node
	}
	return c.Context.Value(key)
}

func turnOf(ctx context.Context) *node {
	n, _ := ctx.Value(turnKey{}).(*node)
	return n
}
