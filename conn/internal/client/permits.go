package client

import (
	"slices"

	"github.com/stagecoach/stagecoach/conn/internal/flow"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/chans"
)

// The first send of a method on a connection waits for the server to admit it, so that
// a mistake reaches the sender. After that, the loop issues permits for the room in the
// method's window, and a small send that takes one waits for nobody.

const (
	// maxPermits is how many sends of one method may be queued beyond the window.
	maxPermits = 256
	// maxPermitMethods bounds the methods with permits; sends of others wait for the loop.
	maxPermitMethods = 256
)

// permitList is the methods that have permits. The loop writes each cell once and
// then closes its channel, so senders read it without asking.
type permitList struct {
	written chan struct{}
	method  *methodState
	next    *permitList
}

func newPermitList() *permitList { return &permitList{written: make(chan struct{})} }

// take returns a blank request for a send with a body of size bytes, or nil.
func (cell *permitList) take(call *dispatch.Call, size int) *request {
	if size+len(call.Key) > flow.SmallRequest || len(call.Headers) > 0 {
		return nil
	}
	for key := methodKeyOf(call); chans.IsClosed(cell.written); cell = cell.next {
		if cell.method.key == key {
			r, _ := chans.Poll(cell.method.permits)
			return r
		}
	}
	return nil
}

// sendPermits is the loop's side of the permits.
type sendPermits struct {
	methods []*methodState
	tail    *permitList // the cell to write next
	blanks  []*request  // to issue
}

// confirm lets a method's sends go on n without waiting.
func (p *sendPermits) confirm(m *methodState, n *connection) {
	m.confirmed = n
	if m.permits != nil || len(p.methods) == maxPermitMethods || n.socket.Theirs.MaxBody < flow.SmallRequest {
		return
	}
	m.permits = make(chan *request, maxPermits)
	m.window.withPermits = append(m.window.withPermits, m)
	p.methods = append(p.methods, m)

	cell := p.tail
	p.tail = newPermitList()
	cell.method, cell.next = m, p.tail
	close(cell.written)
}

func (p *sendPermits) issue(w *window, n *connection) {
	for _, m := range w.withPermits {
		for m.confirmed == n && m.issued < min(maxPermits, n.limits.Calls-w.InFlight()) {
			r := p.blank()
			r.method = m
			m.permits <- r
			m.issued++
		}
	}
}

func (p *sendPermits) blank() *request {
	last := len(p.blanks) - 1
	if last < 0 {
		return new(request)
	}
	r := p.blanks[last]
	p.blanks = p.blanks[:last]
	return r
}

// recycle takes back the request of an accepted send that has gone out.
func (p *sendPermits) recycle(r *request) {
	if len(p.blanks) < maxPermits {
		*r = request{}
		p.blanks = append(p.blanks, r)
	}
}

// withdraw makes the next send of a method wait for the server again.
func (p *sendPermits) withdraw(m *methodState) {
	m.confirmed = nil
	m.issued -= chans.Drain(m.permits)
}

func (p *sendPermits) withdrawAll() {
	for _, m := range p.methods {
		p.withdraw(m)
	}
}

// inUse reports, after withdrawAll, that sends with permits are on their way to the mailbox.
func (p *sendPermits) inUse() bool {
	return slices.ContainsFunc(p.methods, func(m *methodState) bool { return m.issued > 0 })
}
