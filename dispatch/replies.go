package dispatch

import (
	"context"
	"runtime"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/internal/transport"
)

// runQueueLength is how many goroutines Go keeps in a processor's own queue.
const runQueueLength = 256

// replies takes completed jobs back to their callers. The dispatcher owns it.
//
// Waking connections is a large part of what a call costs a service, so it is left to
// a second actor, the router, which can run on another processor.
type replies struct {
	remote completedRequests
	router actor.Ref[completedRequests] // zero until the first remote reply
	woken  int                          // callers in this process, since the last yield
}

func (rs *replies) empty() bool { return rs.remote.Empty() }

func (rs *replies) add(j *job, r *result) {
	switch {
	case j.remote != nil && r.err != nil:
		j.remote.Fault = r.err.fault()
		rs.remote.Push(j.remote)
	case j.remote != nil:
		j.remote.Reply = r.body
		rs.remote.Push(j.remote)
	case !j.oneWay():
		j.local.call.complete(r)
		rs.woken++
	}
}

// flush passes on the remote replies. Once the dispatcher's children have ended, it
// delivers them itself.
func (rs *replies) flush(dispatcher actor.Parent) {
	if rs.empty() {
		return
	}
	if rs.router == (actor.Ref[completedRequests]{}) {
		rs.router, _ = actor.Spawn(dispatcher, actor.Spec{Name: "router"}, startRouter)
	}
	if err := rs.router.Send(context.Background(), rs.remote); err != nil {
		rs.remote.deliver()
	}
	rs.remote = completedRequests{}
}

// yieldToCallers keeps a crowd of callers fair. Those that overflow the processor's queue
// go to a shared one, at which Go seldom looks while the others keep it busy. A yield
// puts the dispatcher behind them.
func (rs *replies) yieldToCallers() {
	if rs.woken >= runQueueLength {
		rs.woken = 0
		runtime.Gosched()
	}
}

func startRouter(*actor.Context[completedRequests]) (actor.Receive[completedRequests], error) {
	return func(_ context.Context, m completedRequests) error {
		m.deliver()
		return nil
	}, nil
}

// completedRequests is requests of any connections, with their replies.
type completedRequests struct{ transport.Requests }

// deliver gives each connection all of its own at once, in order.
func (m completedRequests) deliver() {
	bySession := make(map[*transport.Session]transport.Requests)
	for r := m.Pop(); r != nil; r = m.Pop() {
		requests := bySession[r.Session]
		requests.Push(r)
		bySession[r.Session] = requests
	}
	for session, requests := range bySession {
		session.Sink.Complete(requests)
	}
}

// Undelivered delivers what a router has left in its mailbox.
func (m completedRequests) Undelivered() []any {
	m.deliver()
	return nil
}
