package main

import (
	"context"

	"github.com/stagecoach/stagecoach/actor"
)

func Example() {
	play(context.Background(), actor.NewSystem(actor.Config{}))
	// Output:
	// three nodes hold 10000 cents
	// a node dies
	// a node joins
	// after 300 transfers they hold 10000 cents
}
