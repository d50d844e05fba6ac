package server

import (
	"slices"

	"github.com/stagecoach/stagecoach/conn/internal/flow"
	"github.com/stagecoach/stagecoach/dispatch"
)

// allowance is what each connection may hold outside the budget, so that a quiet peer
// gets through when others have filled it.
const allowance = 16 << 10

// account is the bytes that one connection holds, and the leases that cover them. The
// connection owns it.
type account struct {
	budget budget
	id     *flow.Account

	byService map[*dispatch.Service]*holdings // nil stands for no service
	last      *holdings                       // spares a look-up
	changed   []*holding
	uncovered int  // the bytes of all holdings beyond their leases
	free      int  // in the whole budget, as of the last lease
	overdrawn bool // the last lease for unwritten frames was beyond its shares
	leasing   bool // it has had a lease since the last trim

	unwritten      []unwrittenPart // oldest first
	unwrittenBytes int
}

// holdings is what a connection holds for one service.
type holdings struct {
	requests, replies holding
}

// holding is the bytes that a connection uses for one service and purpose, and its lease for them.
type holding struct {
	service      *dispatch.Service
	use          flow.Use
	used, leased int
	changed      bool
}

func (h *holding) uncovered() int { return max(h.used-h.leased, 0) }

// unwrittenPart is a run of one service's frames that the socket has yet to write.
type unwrittenPart struct {
	holding *holding
	bytes   int
}

func useOf(s *dispatch.Service, purpose flow.Purpose) flow.Use {
	if s == nil {
		return flow.Use{Purpose: purpose}
	}
	return flow.Use{Service: s.Path(), Purpose: purpose}
}

func (a *account) of(s *dispatch.Service) *holdings {
	if a.last != nil && a.last.requests.service == s {
		return a.last
	}
	if a.byService[s] == nil {
		if a.byService == nil {
			a.byService = make(map[*dispatch.Service]*holdings)
		}
		a.byService[s] = &holdings{holding{service: s, use: useOf(s, flow.Requests)}, holding{service: s, use: useOf(s, flow.Replies)}}
	}
	a.last = a.byService[s]
	return a.last
}

// add changes what h uses and what it has leased, whatever the budget says.
func (a *account) add(h *holding, used, leased int) {
	a.uncovered -= h.uncovered()
	h.used += used
	h.leased += leased
	a.leasing = a.leasing || h.leased > 0
	a.uncovered += h.uncovered()
	if !h.changed {
		h.changed = true
		a.changed = append(a.changed, h)
	}
}

// charge adds n bytes to h if a lease, the allowance or the given overdraft covers them.
func (a *account) charge(h *holding, n, overdraft int) bool {
	a.add(h, n, 0)
	covered := a.cover(h, false)
	if covered || a.uncovered <= allowance+overdraft {
		return true
	}
	a.add(h, -n, 0)
	return false
}

// cover leases what h lacks, unless the allowance has room for it. It returns false if
// the budget refuses, which it never does if the lease is forced.
func (a *account) cover(h *holding, force bool) bool {
	if a.uncovered <= allowance || h.uncovered() == 0 {
		return true
	}
	granted := a.budget.take(a.id, h.use, h.uncovered(), force)
	a.add(h, 0, granted.bytes)
	a.free = granted.free
	if force {
		a.overdrawn = !granted.fits
	}
	return granted.bytes > 0
}

// queued charges a frame that has been given to the socket.
func (a *account) queued(h *holding, bytes int) {
	a.add(h, bytes, 0)
	a.unwrittenBytes += bytes
	if last := len(a.unwritten) - 1; last >= 0 && a.unwritten[last].holding == h {
		a.unwritten[last].bytes += bytes
		return
	}
	a.unwritten = append(a.unwritten, unwrittenPart{h, bytes})
}

// matchUnwritten frees the frames that have been written, taking them for the oldest,
// and charges those that belong to no service.
func (a *account) matchUnwritten(bytes int) {
	if bytes > a.unwrittenBytes {
		a.queued(&a.of(nil).replies, bytes-a.unwrittenBytes)
	}
	written := 0
	for a.unwrittenBytes > bytes {
		part := &a.unwritten[written]
		n := min(part.bytes, a.unwrittenBytes-bytes)
		a.add(part.holding, -n, 0)
		a.unwrittenBytes -= n
		part.bytes -= n
		if part.bytes == 0 {
			written++
		}
	}
	a.unwritten = slices.Delete(a.unwritten, 0, written)
	a.overdrawn = a.overdrawn && bytes > allowance
}

// settle matches the leases to what has changed. It returns a holding of requests
// that the budget has no room for, or nil.
func (a *account) settle() (short *holding) {
	for _, h := range a.changed {
		covered := a.cover(h, h.use.Purpose == flow.Replies) // replies exist already, so their lease is forced
		if !covered {
			short = h
		}
		if slack := a.budget.slack(a.free); h.leased-h.used > slack {
			a.release(h, slack/2)
		}
		h.changed = false
	}
	a.changed = a.changed[:0]
	if short != nil {
		a.add(short, 0, 0) // to look again
	}
	return short
}

func (a *account) release(h *holding, keep int) {
	if excess := h.leased - h.used - keep; excess > 0 {
		h.leased -= excess
		a.budget.give(a.id, h.use, excess)
	}
}

// trim gives back every lease beyond what is in use, and forgets empty holdings.
func (a *account) trim() {
	for s, both := range a.byService {
		requests, replies := &both.requests, &both.replies
		a.release(requests, 0)
		a.release(replies, 0)
		if small := replies.leased; small > 0 && a.uncovered+small <= allowance { // the last small writes go unreported
			replies.leased, a.uncovered = 0, a.uncovered+small
			a.budget.give(a.id, replies.use, small)
		}
		if requests.used+replies.used == 0 && !requests.changed && !replies.changed {
			delete(a.byService, s)
		}
	}
	a.last, a.leasing = nil, false
	if len(a.byService) == 0 {
		a.byService, a.changed, a.unwritten = nil, nil, nil
	}
}

// keepsUp reports whether the peer may be given more to read. How far it may fall
// behind shrinks as the budget fills, so each slow peer takes less than the one before.
func (a *account) keepsUp() bool {
	backlog := max(a.free/5, a.budget.limit/16)
	return a.unwrittenBytes <= allowance || a.unwrittenBytes <= backlog && !a.overdrawn
}
