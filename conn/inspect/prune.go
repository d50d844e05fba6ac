package inspect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stagecoach/stagecoach/actor"
)

// prune picks the members that a query asks for. Those in trouble come first, then
// the first child of every parent, then the second, and so on, so that a crowd in
// one place hides no other part of the tree.
func (c *collector) prune(all []actor.Info, q Query) (kept []Actor) {
	// A candidate is its urgency, its rank and its index, packed so as to sort fast.
	const indexBits, rankBits = 32, 30
	var (
		matches    = matcher(q.Match)
		candidates = make([]uint64, 0, len(all))
		places     = make([]place, len(all))
		ancestry   []int // the ancestors of the member in hand, and itself
	)
	for i := range all {
		info := &all[i]
		ancestry = append(ancestry[:info.Depth], i)
		if i > 0 {
			parent := &places[ancestry[info.Depth-1]]
			parent.children++
			places[i] = place{parent: ancestry[info.Depth-1], rank: max(parent.rank, parent.children)}
		}
		if matches(info.Path) {
			places[i].omitted = 1
			candidates = append(candidates, (urgency(c.figures(info))<<rankBits|uint64(places[i].rank))<<indexBits|uint64(i))
		}
	}

	slices.Sort(candidates)
	room := q.Limit
	for _, candidate := range candidates {
		if room <= 0 {
			break
		}
		for i := int(uint32(candidate)); !places[i].kept; i = places[i].parent {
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
			a := c.detail(&all[i])
			a.Name, a.Omitted = strings.TrimPrefix(a.Path[len(all[p.parent].Path):], "/"), p.omitted
			if i == 0 {
				a.Name = "system"
			}
			kept = append(kept, a)
		}
	}
	return kept
}

type place struct {
	parent, children int
	rank             int // the latest place among siblings, of it and its ancestors
	omitted          int
	kept             bool
}

// figures is the part of an Actor that is cheap enough to work out for all.
func (c *collector) figures(info *actor.Info) Actor {
	work := c.work[info.Path]
	a := Actor{
		Path: info.Path, Depth: info.Depth, State: info.State, Restarts: info.Restarts, Mailbox: info.Mailbox,
		Busy: max(info.Busy, work.Age), Queued: work.Queued,
	}
	if info.Actor {
		a.Capacity = info.Spec.Mailbox
	}
	if len(c.crashesOf) > 0 {
		a.Crashes = c.crashesAt(info.Path).Count
	}
	return a
}

// crashesAt returns the crashes of a service's handlers, or of a key's earlier actors.
func (c *collector) crashesAt(path string) Crash {
	if crash, ok := c.crashesOf[path]; ok {
		return crash
	}
	return c.crashesOf[unnumbered(path)]
}

// detail is all of an Actor but its place in the list.
func (c *collector) detail(info *actor.Info) Actor {
	a := c.figures(info)
	a.LastCrash = fmt.Sprintf("%.500s", c.crashesAt(info.Path).Text)
	if info.LastCrash != nil {
		a.LastCrash = fmt.Sprintf("%.500s", errorText(info.LastCrash))
	}
	if work := c.work[info.Path]; work.Method != nil {
		a.Method, a.Key = work.Method.String(), work.Key
	}
	return a
}

// urgency is 0 for the most urgent, and at most 3.
func urgency(a Actor) uint64 {
	switch {
	case a.Stuck():
		return 0
	case troubleOf(a) != "" || a.Queued > 0:
		return 1
	case a.Restarts > 0 || a.Crashes > 0:
		return 2
	}
	return 3
}
