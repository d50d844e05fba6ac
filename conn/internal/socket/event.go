package socket

import (
	"context"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

// Owner is the actor that owns sockets: a server's connection, or a client's loop.
type Owner = actor.Ref[Event]

// Event is a message to an Owner. It holds one of the types below, or one of the
// owner's own. A message with an Undelivered method settles itself if it is never taken.
type Event struct{ Message any }

type (
	// Opened ends a handshake.
	Opened struct {
		Socket *Socket
		Conn
	}
	// Batch is the frames of one read.
	Batch struct {
		Socket *Socket
		Frames []Inbound
		readState
		progressed bool // a frame has ended, or the partial one has grown
	}
	// Written reports the responder's progress.
	Written struct {
		Socket *Socket
		weight weight
		asked  bool // the write batch that asked for this report is out
	}
	// Failed means that the socket is of no more use.
	Failed struct {
		Socket *Socket
		Err    error
	}
	// Emitted is a stream's frame on its way out.
	Emitted struct {
		Socket *Socket
		Frame  codec.Frame
	}
	// Cull asks a connection to close if it has been idle for that long, and if it
	// can take a token from Quota.
	Cull struct {
		Idle  time.Duration
		Quota chan struct{}
	}
)

type readState struct {
	partial bool // a frame has begun and not ended
	waiting bool // the reader waits for memory for it
}

// Inbound is a frame that has been read.
type Inbound struct {
	codec.Frame
	// Refusal is why the frame is not to be acted on. A large one then has no body.
	Refusal *dispatch.Error
	// Leased is the bytes that the reader's policy took from a budget for it.
	Leased int

	// A server's policy sets these for a request.
	Endpoint bridge.Endpoint
	Granted  dispatch.Lane
}

// IsRequest reports whether the frame is a call, a send or the opening of a stream.
func (f *Inbound) IsRequest() bool { return f.Kind <= codec.Open }

// Undelivered returns the dead letters of the message.
func (e Event) Undelivered() []any {
	if m, ok := e.Message.(interface{ Undelivered() []any }); ok {
		return m.Undelivered()
	}
	return nil
}

// Undelivered closes a connection that has found no owner.
func (o *Opened) Undelivered() []any {
	o.Raw.Close()
	return nil
}

// Undelivered makes no dead letter of a batch: its senders settle their requests.
func (*Batch) Undelivered() []any { return nil }

// Tell waits briefly at most, since the owner of a socket never waits for long.
func Tell(owner Owner, message any) bool {
	return owner.Send(context.Background(), Event{message}) == nil
}
