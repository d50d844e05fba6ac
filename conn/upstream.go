package conn

import (
	"time"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
)

// upstream is an open stream as a server's connection sees it.
type upstream struct {
	job     *dispatch.Job
	charged int // bytes of items that the handler has yet to take
	queue   int // and of the queue that they have waited in
	active  time.Time
	watch   bool            // it only waits for its service's end
	failure *dispatch.Error // why the connection cut it short
}

// fail cancels the stream, and makes err its final error.
func (s *upstream) fail(err *dispatch.Error) {
	if s.failure == nil {
		s.failure = err.With(dispatch.Unknown)
		s.job.Cancel()
	}
}

// feed gives a stream an item or credit from the peer. An item over the budget
// ends its stream: to stop reading would also stop the credit of all others.
func (n *connection) feed(f *inbound) {
	s := n.streams[f.ID]
	if s == nil || s.failure != nil {
		return
	}
	s.active = n.now
	if f.leased > 0 {
		n.used += len(f.Body)
	} else if len(f.Body) > 0 && !n.lease(len(f.Body)) {
		s.fail(overBudget(len(f.Body)))
		return
	}
	pipe := s.job.Pipe()
	before := pipe.Footprint()
	if s.charged += len(f.Body); !pipe.Deliver(&f.Frame) {
		s.fail(dispatch.Errorf(dispatch.Invalid, dispatch.Unknown, "the client sent an item without credit"))
	}
	if grown := pipe.Footprint() - before; grown > 0 {
		if n.lease(grown) {
			s.queue += grown
		} else {
			s.fail(overBudget(grown))
		}
	}
}

// emit sends an item or credit from a stream's handler.
func (n *connection) emit(f *codec.Frame) {
	s := n.streams[f.ID]
	if s == nil {
		return
	}
	s.job.Pipe().Emitted(f)
	taken := min(s.charged, int(f.Bytes))
	s.active, s.charged = n.now, s.charged-taken
	n.used -= taken
	n.totals.BytesOut += uint64(len(f.Body))
	n.send(f)
}

func (n *connection) endStream(reply *codec.Frame) {
	s := n.streams[reply.ID]
	delete(n.streams, reply.ID)
	if n.used -= s.charged + s.queue; s.failure != nil {
		reply.Fault = s.failure.Fault()
	}
}
