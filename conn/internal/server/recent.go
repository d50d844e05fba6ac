package server

import (
	"time"

	"github.com/stagecoach/stagecoach/dispatch"
)

// reading is a server's totals at one time.
type reading struct {
	at time.Time
	Totals
}

// readings are the totals that recent snapshots saw, oldest first. They give a
// server's recent refusals at no cost to a call.
type readings []reading

// add notes the latest totals, and returns the reading to compare them with: the
// oldest in the recent span, or the last one if it is not long before that.
func (list *readings) add(now reading) reading {
	const longestPoll = 35 * time.Second
	kept := *list
	for len(kept) > 1 && now.at.Sub(kept[0].at) > dispatch.RecentSpan || len(kept) > 0 && now.at.Sub(kept[0].at) > longestPoll {
		kept = kept[1:]
	}
	if len(kept) == 0 || now.at.Sub(kept[len(kept)-1].at) >= time.Second {
		kept = append(kept, now)
	}
	*list = kept
	return kept[0]
}

// since allows for an earlier count that is the greater, as when two snapshots overlap.
func since(earlier, now uint64) uint64 { return now - min(earlier, now) }
