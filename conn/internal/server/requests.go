package server

import (
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/socket"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
	"github.com/stagecoach/stagecoach/internal/transport"
)

// What a request holds beside its body, key and headers.
const (
	callCost   = 384
	streamCost = 4 << 10
	// priorityOverdraft is how far a connection's priority calls may pass the budget.
	priorityOverdraft = 64 << 10
)

func cost(f *socket.Inbound, body int) int {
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

// requests is those of one connection, from their admission to their replies.
type requests struct {
	conn    *connection
	session *transport.Session
	calls   map[uint64]*transport.Request // calls and streams, by id
	sends   int
	highest uint64 // id admitted
	blank   transport.Requests
}

func (r *requests) inFlight() int { return len(r.calls) + r.sends }

// admit takes a request or refuses it; left is how many more frames its batch has.
func (r *requests) admit(f *socket.Inbound, left int) {
	n := r.conn
	n.active = n.Now
	if err := r.rejectReason(f); err != nil {
		r.refuse(f, err)
		return
	}
	bytes := cost(f, len(f.Body))
	if charged := r.charge(f, bytes); !charged {
		r.refuse(f, overBudget(bytes))
		return
	}

	request := r.newRequest(left)
	r.session.Prepare(request, f.Endpoint, &f.Frame, uint8(f.Granted), n.Now)
	request.Cost = bytes
	r.highest = max(r.highest, f.ID)
	n.totals.Requests++
	n.outboxes.push(f.Endpoint.Service(), request)
	n.receipts.admitted(f)

	if f.Kind == codec.Send {
		r.sends++
		return
	}
	if r.calls == nil {
		r.calls = make(map[uint64]*transport.Request)
	}
	r.calls[f.ID] = request
	if f.Kind == codec.Open {
		n.streams.add(f, request)
	}
}

// rejectReason is why a request cannot be admitted, the budget aside.
func (r *requests) rejectReason(f *socket.Inbound) *dispatch.Error {
	switch n := r.conn; {
	case f.Refusal != nil:
		return f.Refusal
	case n.closer.phase >= sealed:
		return dispatch.Errorf(dispatch.Unavailable, dispatch.NotRun, "the server is closing this connection")
	case f.Kind != codec.Send && r.calls[f.ID] != nil:
		return dispatch.Errorf(dispatch.Invalid, dispatch.Unknown, "the id %d is already in flight", f.ID)
	case f.Kind == codec.Send && n.socket.Receipts() && f.ID <= n.receipts.history.LastSend():
		return dispatch.Errorf(dispatch.Invalid, dispatch.NotRun, "the id %d of a send is not above that of the one before", f.ID)
	}
	return nil
}

// charge counts a request's bytes. A send is always taken, and the reader then waits;
// so is a call behind it, or a sender could never follow up its own sends.
func (r *requests) charge(f *socket.Inbound, bytes int) bool {
	a := &r.conn.account
	h := &a.of(f.Endpoint.Service()).requests
	switch {
	case f.Leased > 0 || f.Kind == codec.Send || r.sends > 0:
		a.add(h, bytes, 0)
		return true
	case f.Granted == dispatch.Priority:
		return a.charge(h, bytes, priorityOverdraft)
	}
	return a.charge(h, bytes, 0)
}

// newRequest makes one allocation for several requests.
func (r *requests) newRequest(expected int) *transport.Request {
	if r.blank.Empty() {
		r.blank = bridge.NewRequests(expected)
	}
	return r.blank.Pop()
}

func (r *requests) refuse(f *socket.Inbound, err *dispatch.Error) {
	n := r.conn
	n.totals.refuse(err)
	if f.Kind == codec.Send && n.closer.phase >= sealed {
		return // the final GoAway tells the client to send it again
	}
	n.socket.Send(&codec.Frame{Kind: codec.Reply, ID: f.ID, Attempt: f.Attempt, Route: f.Route, Fault: bridge.ToFault(err)})
	if f.Kind == codec.Send {
		n.receipts.refused(f)
	}
}

func (r *requests) cancel(id uint64) {
	if request := r.calls[id]; request != nil {
		request.Cancel()
	}
}

// abandon tells the calls that their connection is gone. Sends go on.
func (r *requests) abandon() {
	for _, request := range r.calls {
		request.Abandon()
	}
}

// finish frees a completed request's slot and bytes, and queues its reply.
func (r *requests) finish(request *transport.Request) {
	n := r.conn
	n.active = n.Now
	held := n.account.of(bridge.ServiceOf(request))
	n.account.add(&held.requests, -request.Cost, 0)
	if request.Reserved > 0 { // the lease now covers the reply, and what is left of it goes back
		n.account.add(&held.replies, 0, request.Reserved)
		n.account.budget.finish(n.account.id, request)
	}

	var f codec.Frame
	request.Finish(&f)
	if f.Kind == codec.Credit {
		r.sends--
		n.receipts.handled(&f)
		return
	}
	delete(r.calls, f.ID)
	if request.Stream() != nil {
		n.streams.end(&f)
	}
	if limit := n.socket.Theirs.MaxBody; len(f.Body) > limit {
		f.Body, f.Fault = nil, bridge.ToFault(socket.TooLarge("response", len(f.Body), limit, dispatch.Failed))
	}
	if f.Fault != nil && dispatch.Outcome(f.Fault.Outcome) == dispatch.NotRun {
		n.receipts.history.RefuseCall(f.ID)
	}
	n.send(held, &f)
}
