package hadoop

import "github.com/stagecoach/stagecoach/internal/chans"

const maxRefusals = 256

// attempt is one try of a call.
type attempt struct{ id, retries int32 }

// refusals remembers the latest attempts that a connection did not run. Java counts
// a retry alike whether the last attempt was refused or lost, and only after
// refusals alone may an AtMostOnce call run without a record in the retry cache.
type refusals struct {
	fresh chan attempt    // from the responder to the reader
	count map[int32]int32 // by id, how many from the first on; the reader's
}

func newRefusals() refusals { return refusals{fresh: make(chan attempt, maxRefusals)} }

// add is for the responder.
func (r *refusals) add(a attempt) {
	if added := chans.Offer(r.fresh, a); added {
		return
	}
	chans.Poll(r.fresh) // the oldest is forgotten
	r.fresh <- a        // nobody else sends, so there is room
}

// precede reports whether every attempt before a was refused. It is for the reader.
func (r *refusals) precede(a attempt) bool {
	for refused, ok := chans.Poll(r.fresh); ok; refused, ok = chans.Poll(r.fresh) {
		if r.count == nil || len(r.count) >= 4*maxRefusals {
			r.count = make(map[int32]int32)
		}
		if r.count[refused.id] == refused.retries {
			r.count[refused.id]++
		}
	}
	return r.count[a.id] == a.retries
}
