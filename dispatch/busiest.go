package dispatch

import (
	"cmp"
	"slices"
)

const maxBusiestKeys = 10

// KeyStats is one key of a keyed service.
type KeyStats struct {
	Key    string
	Queued int    // calls and sends that wait
	Calls  uint64 // since its actor started
}

// busiestKeys returns those with the most jobs waiting, and then the most calls. It
// passes over the keys that hibernate, of which there may be a million.
func busiestKeys(d *dispatcher) (busiest []KeyStats) {
	consider := func(q *workQueue) {
		key := KeyStats{q.key, q.jobs, q.returned}
		place, listed := slices.BinarySearchFunc(busiest, key, func(a, b KeyStats) int {
			return cmp.Or(cmp.Compare(b.Queued, a.Queued), cmp.Compare(b.Calls, a.Calls), cmp.Compare(a.Key, b.Key))
		})
		if !listed && place < maxBusiestKeys {
			busiest = slices.Insert(busiest[:min(len(busiest), maxBusiestKeys-1)], place, key)
		}
	}
	for _, q := range d.backlog.waiting {
		if q.jobs > 0 {
			consider(q)
		}
	}
	for _, h := range d.batches.busy {
		consider(h.queue)
	}
	for e := d.handlers.idle.awake.handlers.Front(); e != nil; e = e.Next() {
		consider(e.Value.(*handler).queue)
	}
	return busiest
}
