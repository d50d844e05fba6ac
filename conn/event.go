package conn

import (
	"context"
	"runtime"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
)

// event is a message to the owner of a socket: a server's connection, or a client.
// It holds one of the types below, a *request, or a cancellation.
type event struct{ is any }

type (
	// greeted ends a handshake.
	greeted struct {
		link *link
		handshake
	}
	// batch is the frames of one read.
	batch struct {
		link    *link
		frames  []inbound
		partial bool // a frame has begun and not ended
		moved   bool // the frame that was partial has ended, or grown by largeFrame
	}
	// claim asks whether to read a large body. The answer goes to link.verdicts.
	claim struct {
		link  *link
		frame *inbound
		size  int
		// unfinished is the frame whose chunks this one has come between, if any. An
		// owner that gives up on it sets this to nil before it answers.
		unfinished *inbound
	}
	// written reports the responder's progress.
	written struct {
		link   *link
		weight int
		asked  bool // the shipment that asked for this report is out
	}
	// hangup means that the socket is of no more use.
	hangup struct {
		link *link
		err  error
	}
	// emitted is a stream's frame on its way out.
	emitted struct {
		link  *link
		frame codec.Frame
	}
	// completed is jobs that have ended.
	completed struct{ jobs dispatch.Jobs }
	// cull asks a connection to close if it has been idle for that long, and if it
	// can take a token from quota.
	cull struct {
		idle  time.Duration
		quota chan struct{}
	}
	// inspection asks for a connection's figures.
	inspection struct{ reply actor.Reply[ConnStats] }
)

// inbound is a frame that has been read.
type inbound struct {
	codec.Frame
	leased int // bytes that a claim was granted

	// A server's reader sets these for a request.
	endpoint *dispatch.Endpoint
	lane     dispatch.Lane
	refusal  *dispatch.Error
}

// Undelivered implements actor.Parcel.
func (e event) Undelivered() []any {
	switch m := e.is.(type) {
	case *greeted:
		m.raw.Close()
	case *request:
		return m.undelivered()
	}
	return nil
}

// tell waits briefly at most, since the owner of a socket never waits.
func tell(owner actor.Ref[event], m any) bool {
	return owner.Send(context.Background(), event{m}) == nil
}

// burst is how many events an owner takes before it acts on them.
const burst = 256

// owner is a server's connection, or a client's agent.
type owner interface {
	handle(event any)
	// expecting reports that goroutines which can run now are about to add to the
	// next write.
	expecting() bool
	// flush acts on the sum of a burst of events.
	flush() error
}

// pump is an owner's loop. Go runs the goroutine woken last first, so without the
// yield each caller would wake the owner, and the owner the responder, in turn.
func pump(c *actor.Context[event], now *time.Time, o owner) error {
	for e, ok := c.Next(); ok; e, ok = c.Next() {
		*now = time.Now()
		for n := 0; ok; n++ {
			if o.handle(e.is); n == burst {
				break
			}
			if e, ok = c.TryNext(); !ok && o.expecting() {
				runtime.Gosched()
				*now = time.Now()
				e, ok = c.TryNext()
			}
		}
		if err := o.flush(); err != nil {
			return err
		}
	}
	return nil
}

// dismiss stops an actor and does not wait.
func dismiss(h actor.Handle) {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	_ = h.Stop(ended) // it only says that the actor has yet to end
}
