package dispatch

import (
	"context"
	"time"

	"github.com/stagecoach/stagecoach/codec"
)

// Outlet is the way out for a stream's frames. Its methods are called from any
// goroutine, and may wait only for an actor that itself never waits.
type Outlet interface {
	// Buffer returns an empty buffer for a body of about size bytes.
	Buffer(size int) []byte
	// Free takes back the body of an item that is no longer in use.
	Free(body []byte)
	// Emit sends a frame, and takes over its body.
	Emit(f codec.Frame)
	// Congested reports that the peer is not keeping up with what it is sent.
	Congested() bool
	// MaxBody is the largest body that the peer takes.
	MaxBody() int
}

// Link is a service's way back to a connection.
type Link interface {
	Outlet
	// Complete takes jobs that have ended.
	Complete(Jobs)
}

// Origin turns one connection's requests into jobs, and completed jobs into
// replies. Only that connection's actor may call its methods.
type Origin struct {
	// Refusal, if set, tells the errors by which a handler promises this peer that it
	// has done nothing. Set it before the first job. Any goroutine may call it.
	Refusal func(*codec.Fault) bool

	link   Link
	peer   Peer
	client string // one client's jobs keep their order

	latest *deadline
}

// NewOrigin returns the origin of a connection. client identifies the caller
// across its connections, and must not be empty.
func NewOrigin(link Link, peer Peer, client string) *Origin {
	return &Origin{link: link, peer: peer, client: client}
}

// Prepare makes the zero job j from a request that Table.Find has accepted.
func (o *Origin) Prepare(j *Job, e *Endpoint, f *codec.Frame, lane Lane, now time.Time) {
	j.endpoint, j.origin, j.route, j.lane, j.asked = e, o, f.Route, lane.known(), f.Lane
	j.kind, j.flags, j.id, j.attempt = f.Kind, f.Flags, f.ID, f.Attempt
	j.key, j.headers, j.body, j.timeout = f.Key, f.Headers, f.Body, f.Timeout
	if f.Kind == codec.Send {
		return
	}
	parent := context.Background()
	if f.Timeout > 0 {
		j.shared = o.deadline(now, f.Timeout)
		parent = j.shared.ctx
	}
	j.ctx, j.cancel = context.WithCancel(parent)
	if f.Kind == codec.Open {
		j.pipe = newPipe(j.ctx, e.sig.Shape == TwoWay)
		j.pipe.Attach(o.link, f.ID)
	}
}

// Finish frees a completed job, and sets f to what the peer is owed: a Reply, or
// for a send one Credit.
func (o *Origin) Finish(j *Job, f *codec.Frame) {
	if j.oneWay() {
		*f = codec.Frame{Kind: codec.Credit, ID: j.id, Route: j.route, Lane: j.asked, Count: 1}
		return
	}
	j.cancel()
	j.shared.release()
	*f = codec.Frame{Kind: codec.Reply, ID: j.id, Attempt: j.attempt, Route: j.route, Body: j.reply}
	if j.reply = nil; j.err != nil {
		f.Fault = j.err.Fault()
	}
}

// Abandon tells j that its caller's connection is gone. An at-most-once call
// carries on, since its caller may come back for the result.
func (o *Origin) Abandon(j *Job) {
	if !j.endpoint.sig.AtMostOnce || j.pipe != nil {
		j.Cancel()
	}
}

// Close frees what the origin holds beside its jobs.
func (o *Origin) Close() {
	o.latest.release()
	o.latest = nil
}

// deadline is one timer shared by calls that expire at almost the same time.
type deadline struct {
	ctx    context.Context
	cancel context.CancelFunc
	at     time.Time
	users  int
}

// deadline returns one that is never late, and early by at most a thousandth of
// the timeout.
func (o *Origin) deadline(now time.Time, timeout time.Duration) *deadline {
	at := now.Add(timeout)
	if d := o.latest; d != nil {
		if early := at.Sub(d.at); early >= 0 && early <= timeout/1000 {
			d.users++
			return d
		}
	}
	o.latest.release()
	o.latest = &deadline{at: at, users: 2} // the job, and the origin
	o.latest.ctx, o.latest.cancel = context.WithDeadline(context.Background(), at)
	return o.latest
}

func (d *deadline) release() {
	if d == nil {
		return
	}
	if d.users--; d.users == 0 {
		d.cancel()
	}
}
