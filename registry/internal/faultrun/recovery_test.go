package faultrun

import (
	"context"
	"fmt"
	"slices"

	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
)

// checkRecovery runs once the faults and the work are over.
func (w *world) checkRecovery() {
	if w.site != nil {
		w.site.expireHalfOpen()
	}
	w.expectBound(w.nodes[0].address, w.nodes[1].address)
	if w.dice.oneIn(2) { // callers by name must then make do with the other
		w.end("a binding", w.nodes[0].binding.get(), w.dice.oneIn(2))
		w.expectBound(w.nodes[1].address)
	}
	for _, c := range w.callers {
		if c.route != noisy && !eventually(c.getsThrough) {
			w.violated("%s no longer gets through", c.name)
		}
	}
	w.end("the noisy client", w.vandal.get(), false) // it may believe in calls that it never made
	if w.site != nil {
		w.site.expectIdle()
	}
	for _, n := range w.nodes {
		var held string
		if !eventually(func() bool { held = n.holdings(); return held == "" }) {
			w.violated("an idle node still holds %s", held)
		}
	}
}

func (w *world) expectBound(addresses ...string) {
	var bound map[string][]string
	var err error
	if !eventually(func() bool {
		bound, err = registry.At(w.names.target("")).List(context.Background())
		return slices.Equal(bound[protocol.Name], addresses)
	}) {
		w.violated("the registry lists %v (%v), and not %v", bound, err, addresses)
	}
}

// holdings describes the first thing that n has not given back.
func (n *node) holdings() string {
	ctx := context.Background()
	server, err := n.server.get().(*conn.Server).Stats(ctx)
	inFlight := 0
	for _, c := range server.Connections {
		inFlight += c.InFlight
	}
	if err != nil || server.BudgetUsed+inFlight != 0 {
		return fmt.Sprintf("%+v (%v)", server, err)
	}
	for name, p := range n.services {
		s, err := p.get().(*dispatch.Service).Stats(ctx)
		if err != nil || s.Busy != 0 || s.Kept != 0 || s.Lanes != (dispatch.Stats{}).Lanes {
			return fmt.Sprintf("in %s %+v (%v)", name, s, err)
		}
	}
	return ""
}
