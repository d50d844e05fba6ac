package receipt

import "slices"

const (
	// keptRefusals is twice the default window, all of which may be refused at once.
	keptRefusals = 16384
	// keptCalls is enough, since a call that is missing is among the latest.
	keptCalls = 256
)

// History is what a server remembers of one connection. The zero value works.
type History struct {
	lastSend uint64 // sends arrive in the order of their ids
	running  Ledger[struct{}]
	refused  recent // sends, in the order of their ids
	calls    recent // at-most-once calls that may have run
}

// LastSend returns the id of the latest send that arrived, or 0.
func (h *History) LastSend() uint64 { return h.lastSend }

// AdmitSend records a send whose id is above LastSend.
func (h *History) AdmitSend(id uint64) {
	h.lastSend = id
	h.running.Add(id)
}

// RefuseSend records a refusal, unless the id is out of order.
func (h *History) RefuseSend(id uint64) {
	if id > h.lastSend {
		h.lastSend = id
		h.refused.add(id, keptRefusals)
	}
}

// FinishSend records that a send has been handled.
func (h *History) FinishSend(id uint64) { h.running.Remove(id) }

// AdmitCall records an at-most-once call.
func (h *History) AdmitCall(id uint64) { h.calls.add(id, keptCalls) }

// RefuseCall records that an admitted call did not run after all.
func (h *History) RefuseCall(id uint64) {
	if i := slices.Index(h.calls.ids, id); i >= 0 {
		h.calls.ids = slices.Delete(h.calls.ids, i, i+1)
	}
}

// Fate says what became of a request. The connection must admit no more.
func (h *History) Fate(id uint64, subject Subject) Fate {
	if subject == Call {
		return h.callFate(id)
	}
	_, refused := slices.BinarySearch(h.refused.ids, id)
	switch {
	case id > h.lastSend:
		return Missing
	case refused:
		return Refused
	case h.running.Find(id) != nil:
		return Running
	case id <= h.refused.forgotten:
		return Forgotten
	}
	return Handled
}

func (h *History) callFate(id uint64) Fate {
	switch {
	case slices.Contains(h.calls.ids, id):
		return Handled
	case id <= h.calls.forgotten:
		return Forgotten
	}
	return Missing
}

// Trim gives back the memory that only running sends need, if there are none.
func (h *History) Trim() {
	if h.running.Len() == 0 {
		h.running = Ledger[struct{}]{}
	}
}

// Size is about how many bytes the history holds.
func (h *History) Size() int {
	return 8*cap(h.refused.ids) + 8*cap(h.calls.ids) + 16*cap(h.running.entries)
}

// recent is the latest ids of some kind.
type recent struct {
	ids       []uint64
	forgotten uint64 // the highest that no longer fits
}

func (r *recent) add(id uint64, limit int) {
	if len(r.ids) == limit {
		r.forgotten = max(r.forgotten, r.ids[0])
		r.ids = r.ids[1:]
	}
	r.ids = append(r.ids, id)
}
