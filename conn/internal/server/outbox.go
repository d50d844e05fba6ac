package server

import (
	"context"
	"maps"

	"github.com/stagecoach/stagecoach/conn/internal/socket"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
	"github.com/stagecoach/stagecoach/internal/chans"
	"github.com/stagecoach/stagecoach/internal/transport"
)

// outbox holds requests on their way to one service. A connection never waits for a
// dispatcher, which may be waiting for it.
type outbox struct {
	service  *dispatch.Service
	requests transport.Requests
	busy     bool               // earlier requests are being handed over, off the turn
	earlier  transport.Requests // those requests; the task's until it has ended
}

// outboxes is a connection's outbox for each service that it has called.
type outboxes struct {
	all    map[*dispatch.Service]*outbox
	last   *outbox   // spares a look-up
	filled []*outbox // those with requests that can go now
	busy   int       // how many are handing over
	kept   int       // how many were left by the last search for ended services

	unwritable bool // what the services have last been told of the socket
}

func (b *outboxes) push(s *dispatch.Service, r *transport.Request) {
	if b.last == nil || b.last.service != s {
		if b.all == nil {
			b.all = make(map[*dispatch.Service]*outbox)
		}
		if b.all[s] == nil {
			b.forgetEnded()
			b.all[s] = &outbox{service: s}
			if b.unwritable {
				b.push(s, r.Session.Notice(false))
			}
		}
		b.last = b.all[s]
	}
	if b.last.requests.Empty() && !b.last.busy {
		b.filled = append(b.filled, b.last)
	}
	b.last.requests.Push(r)
}

// forgetEnded drops the empty outboxes of services that have ended. Otherwise a busy
// connection would keep every service that it has ever called in memory. It searches
// only once their number has doubled, so that the cost for each service is constant.
func (b *outboxes) forgetEnded() {
	if len(b.all) < 2*b.kept {
		return
	}
	maps.DeleteFunc(b.all, func(s *dispatch.Service, o *outbox) bool {
		return !o.busy && o.requests.Empty() && chans.IsClosed(s.Done())
	})
	b.kept = len(b.all)
}

// announce tells each service that the socket has become writable, or has ceased to be.
func (b *outboxes) announce(session *transport.Session, writable bool) {
	b.unwritable = !writable
	for s := range b.all {
		b.push(s, session.Notice(writable))
	}
}

// submit gives each service its requests.
func (b *outboxes) submit(loop *socket.Loop) {
	for _, o := range b.filled {
		requests := o.requests
		o.requests = transport.Requests{}
		if taken := bridge.TrySubmit(o.service, requests); !taken {
			b.handOver(loop, o, requests)
		}
	}
	b.filled = b.filled[:0]
}

// empty reports that the services have every request. Until then, the client must not go
// on to another connection, whose requests could overtake these.
func (b *outboxes) empty() bool { return b.busy == 0 && len(b.filled) == 0 }

func (b *outboxes) handOver(loop *socket.Loop, o *outbox, requests transport.Requests) {
	o.busy, o.earlier = true, requests
	b.busy++
	loop.Go(func(context.Context) { o.deliver(&o.earlier) }, func() {
		o.busy = false
		b.busy--
		if !o.requests.Empty() {
			b.filled = append(b.filled, o)
		}
	})
}

// deliverAll is for a connection that has ended, with all its tasks.
func (b *outboxes) deliverAll() {
	for _, o := range b.all {
		o.deliver(&o.earlier) // an actor that has been told to stop starts no task
		o.deliver(&o.requests)
	}
}

// deliver waits for the service to take requests.
func (o *outbox) deliver(requests *transport.Requests) {
	if !requests.Empty() {
		bridge.Submit(o.service, *requests)
		*requests = transport.Requests{}
	}
}
