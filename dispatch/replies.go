package dispatch

import (
	"context"
	"runtime"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/internal/transport"
)

const (
	// runQueueLength is how many goroutines Go keeps in a processor's own queue.
	runQueueLength = 256
	// manyConnections is how many one flush must wake for the router to start.
	manyConnections = 8
)

// replies takes completed jobs back to their callers. The dispatcher owns it.
//
// Waking many connections would take a third of the dispatcher's time. So once there are
// many, that is left to a second actor, the router, which can run on another processor.
type replies struct {
	remote completedRequests
	router actor.Ref[completedRequests] // zero until it is needed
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

// flush passes on the remote replies. A router takes all of them from its start, so that
// they keep their order, until the dispatcher's children have ended.
func (rs *replies) flush(dispatcher actor.Parent) {
	if rs.empty() {
		return
	}
	completed := rs.remote
	rs.remote = completedRequests{}
	if rs.router != (actor.Ref[completedRequests]{}) {
		if err := rs.router.Send(context.Background(), completed); err != nil {
			completed.deliver()
		}
		return
	}
	if connections := completed.deliver(); connections >= manyConnections {
		rs.router, _ = actor.Spawn(dispatcher, actor.Spec{Name: "router"}, startRouter) // it fails only if the service is stopping
	}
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
func (m completedRequests) deliver() (connections int) {
	bySession := make(map[*transport.Session]transport.Requests)
	for r := m.Pop(); r != nil; {
		session := r.Session
		requests := bySession[session]
		for ; r != nil && r.Session == session; r = m.Pop() {
			requests.Push(r)
		}
		bySession[session] = requests
	}
	for session, requests := range bySession {
		session.Sink.Complete(requests)
	}
	return len(bySession)
}

// Undelivered delivers what a router has left in its mailbox.
func (m completedRequests) Undelivered() []any {
	m.deliver()
	return nil
}
