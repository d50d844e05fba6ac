package inspect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
)

// prune picks the members that a query asks for, and counts the stuck among all.
// Those in trouble come first, then the first child of every parent, then the
// second, and so on, so that a crowd in one place hides no other part of the tree.
func prune(all []actor.Info, work map[string]dispatch.Work, q Query) (kept []Actor, stuck int) {
	// A candidate is its urgency, its rank and its index, packed so as to sort fast.
	const indexBits, rankBits = 32, 30
	var (
		candidates = make([]uint64, 0, len(all))
		places     = make([]place, len(all))
		line       []int // the ancestors of the member in hand, and itself
	)
	for i := range all {
		info := &all[i]
		if line = append(line[:info.Depth], i); i > 0 {
			parent := &places[line[info.Depth-1]]
			parent.children++
			places[i] = place{parent: line[info.Depth-1], rank: max(parent.rank, parent.children)}
		}
		a := figures(info, work)
		if a.Stuck() {
			stuck++
		}
		if strings.Contains(info.Path, q.Match) {
			places[i].omitted = 1
			candidates = append(candidates, (urgency(a)<<rankBits|uint64(places[i].rank))<<indexBits|uint64(i))
		}
	}

	slices.Sort(candidates)
	room := q.Limit
	for _, c := range candidates {
		if room <= 0 {
			break
		}
		for i := int(uint32(c)); !places[i].kept; i = places[i].parent {
			places[i].kept, places[i].omitted = true, 0
			room--
		}
	}
	for i := len(all) - 1; i > 0; i-- {
		if p := places[i]; !p.kept {
			places[p.parent].omitted += p.omitted
		}
	}

	for i, p := range places {
		if p.kept {
			kept = append(kept, detail(&all[i], all[p.parent].Path, work, p.omitted))
		}
	}
	return kept, stuck
}

type place struct {
	parent, children int
	rank             int // the latest place among siblings, of it and its ancestors
	omitted          int
	kept             bool
}

// figures is the part of an Actor that is cheap enough to work out for all.
func figures(info *actor.Info, work map[string]dispatch.Work) Actor {
	a := Actor{Path: info.Path, Depth: info.Depth, State: info.State, Restarts: info.Restarts, Mailbox: info.Mailbox}
	if a.Busy = max(info.Busy, work[info.Path].Age); info.Actor {
		a.Capacity = info.Spec.Mailbox
	}
	return a
}

func detail(info *actor.Info, parent string, work map[string]dispatch.Work, omitted int) Actor {
	a := figures(info, work)
	a.Name, a.Omitted = strings.TrimPrefix(info.Path[len(parent):], "/"), omitted
	if info.Depth == 0 {
		a.Name = "system"
	}
	if info.LastCrash != nil {
		a.LastCrash = fmt.Sprintf("%.500v", info.LastCrash) // fmt survives an Error that panics
	}
	if m := work[info.Path].Method; m != nil {
		a.Method = m.String()
	}
	return a
}

// urgency is 0 for the most urgent, and at most 3.
func urgency(a Actor) uint64 {
	switch {
	case a.Stuck():
		return 0
	case a.Full() || a.State == actor.Restarting:
		return 1
	case a.Restarts > 0:
		return 2
	}
	return 3
}
