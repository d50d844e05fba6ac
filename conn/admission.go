package conn

import (
	"time"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
)

// This file follows a request through a server's connection.

// What a request holds beside its body, key and headers.
const (
	callCost   = 384
	streamCost = 4 << 10
	// priorityOverdraft is how far a connection's priority calls may pass the budget.
	priorityOverdraft = 64 << 10
)

func cost(f *inbound, body int) int {
	n := callCost + body + len(f.Key)
	if len(f.Headers) > 0 {
		for name, value := range f.Headers {
			n += len(name) + len(value) + 64
		}
	}
	if f.Kind == codec.Open {
		n += streamCost
	}
	return n
}

// objection is why a request cannot be admitted, the budget aside.
func (n *connection) objection(f *inbound) *dispatch.Error {
	switch {
	case f.refusal != nil:
		return f.refusal
	case n.leaving.sealed:
		return dispatch.Errorf(dispatch.Unavailable, dispatch.NotRun, "the server is closing this connection")
	case f.Kind != codec.Send && n.calls[f.ID] != nil:
		return dispatch.Errorf(dispatch.Invalid, dispatch.Unknown, "the id %d is already in flight", f.ID)
	case f.Kind == codec.Send && n.receipts() && f.ID <= n.record.history.LastSend():
		return dispatch.Errorf(dispatch.Invalid, dispatch.NotRun, "the id %d of a send is not above that of the one before", f.ID)
	}
	return nil
}

// afford charges a request's bytes. A send is always taken, and the reader then
// waits; so is a call behind it, or a sender could never follow up its own sends.
func (n *connection) afford(f *inbound, bytes int) bool {
	if n.lease(bytes) {
		return true
	}
	if f.leased > 0 || f.Kind == codec.Send || n.sends > 0 ||
		f.lane == dispatch.Priority && n.owed(bytes)*budgetUnit <= priorityOverdraft {
		n.used += bytes
		return true
	}
	return false
}

// overBudget has a large request stay away longer, since even its refusal costs
// the whole transfer.
func overBudget(bytes int) *dispatch.Error {
	pause := min(50*time.Millisecond+time.Duration(bytes>>10)*100*time.Microsecond, time.Second)
	return &dispatch.Error{
		Code: dispatch.Overloaded, Outcome: dispatch.NotRun, RetryAfter: pause,
		Message: "the server is overloaded: its byte budget is full",
	}
}

func (n *connection) admit(f *inbound, left int) {
	n.active = n.now
	bytes := cost(f, len(f.Body))
	err := n.objection(f)
	if err == nil && !n.afford(f, bytes) {
		err = overBudget(bytes)
	}
	if err != nil {
		n.refuse(f, err)
		return
	}

	if len(n.slab) == 0 { // one allocation for several jobs
		n.slab = make([]dispatch.Job, min(left, 16))
	}
	j := &n.slab[0]
	if n.slab = n.slab[1:]; len(n.slab) == 0 {
		n.slab = nil
	}
	n.origin.Prepare(j, f.endpoint, &f.Frame, f.lane, n.now)
	j.Cost = bytes
	n.highest = max(n.highest, f.ID)
	n.totals.Requests++
	n.outboxes.push(f.endpoint.Service(), j)

	n.recordAdmission(f)

	if f.Kind == codec.Send {
		if n.sends++; f.Flags&codec.Confirm != 0 {
			n.send(&codec.Frame{Kind: codec.Reply, ID: f.ID})
		}
		return
	}
	if n.calls == nil {
		n.calls, n.streams = make(map[uint64]*dispatch.Job), make(map[uint64]*upstream)
	}
	if n.calls[f.ID] = j; f.Kind == codec.Open {
		n.streams[f.ID] = &upstream{job: j, active: n.now, watch: f.endpoint.Builtin()}
	}
}

func (n *connection) refuse(f *inbound, err *dispatch.Error) {
	if err.Code == dispatch.Denied || err.Code == dispatch.Unauthenticated {
		n.totals.Denied++
	} else {
		n.totals.Refused++
	}
	if f.Kind == codec.Send && n.leaving.sealed {
		return // the go-away has told the client to send it again
	}
	n.send(&codec.Frame{Kind: codec.Reply, ID: f.ID, Attempt: f.Attempt, Route: f.Route, Fault: err.Fault()})
	switch {
	case f.Kind != codec.Send:
	case n.receipts():
		n.record.history.RefuseSend(f.ID)
	default:
		n.credit(&codec.Frame{Kind: codec.Credit, Route: f.Route, Lane: f.Lane, Count: 1})
	}
}

func tooLarge(what string, size, limit int, outcome dispatch.Outcome) *dispatch.Error {
	return dispatch.Errorf(dispatch.TooLarge, outcome,
		"a %s of %d bytes is over the receiver's limit of %d; use a stream, or raise MaxFrame", what, size, limit)
}

// finish frees a completed job's slot and bytes, and queues its reply.
func (n *connection) finish(j *dispatch.Job) {
	var f codec.Frame
	n.origin.Finish(j, &f)
	n.used -= j.Cost
	n.active = n.now
	if f.Kind == codec.Credit {
		n.sends--
		if n.receipts() {
			n.recordHandled(f.ID)
		} else {
			f.ID = 0
			n.credit(&f)
		}
		return
	}
	delete(n.calls, f.ID)
	if f.Fault != nil && dispatch.Outcome(f.Fault.Outcome) == dispatch.NotRun {
		n.record.history.RefuseCall(f.ID)
	}
	if j.Pipe() != nil {
		n.endStream(&f)
	}
	switch {
	case len(f.Body) > n.MaxBody():
		f.Body, f.Fault = nil, tooLarge("response", len(f.Body), n.MaxBody(), dispatch.Failed).Fault()
	case len(f.Body) > smallBody && n.unwritten > max(n.server.cfg.Budget, 16<<20):
		f.Body, f.Fault = nil, dispatch.Errorf(dispatch.Overloaded, dispatch.Failed,
			"the method ran, but its response was dropped: this client is behind by more than the server's whole byte budget").Fault()
	}
	n.totals.BytesOut += uint64(len(f.Body))
	n.send(&f)
}

// credit adds to the Credit frames of this burst, one for each route and lane.
func (n *connection) credit(f *codec.Frame) {
	if last := len(n.credits) - 1; last >= 0 && n.credits[last].Route == f.Route && n.credits[last].Lane == f.Lane {
		n.credits[last].Count++
		return
	}
	n.credits = append(n.credits, *f)
}
