package transport

import "github.com/stagecoach/stagecoach/codec"

// Request is a call, a send or the opening of a stream that a connection gives to
// a service. The service completes it exactly once.
type Request struct {
	// Fixed before the request is submitted.
	Job      any // the service's own record of it, which shares its allocation
	Session  *Session
	Endpoint Endpoint
	Life     *Lifetime // nil for a send, which outlives its sender
	Key      string
	Headers  map[string]string
	ID       uint64
	Cost     int // the bytes that the connection charged for it
	Attempt  uint32
	Kind     codec.Kind
	Flags    codec.Flags
	Lane     uint8
	// Notice, if set, makes this no request but news of its session. It is never completed.
	Notice    Notice
	askedLane uint8
	// Forwarded is set by the service, before any Reserve, if another server runs the request.
	Forwarded bool

	// The service owns these until it completes the request.
	Body     []byte
	Reserved int // by Reserve
	Reply    []byte
	Fault    *codec.Fault
	// NextReply is what the method's next call should reserve for its reply, or 0 for no news.
	NextReply int

	route      *codec.Route
	nextCancel <-chan struct{} // its session's, when it came
	next       *Request
}

// Notice tells a service whether a session's socket is writable. While it is not,
// the session's requests wait in their queues.
type Notice uint8

const (
	Unwritable Notice = iota + 1
	Writable
)

// Requests is a queue of requests, linked in a ring through the requests
// themselves. The zero value is empty.
type Requests struct {
	last *Request
}

// Empty reports whether there is no request.
func (q *Requests) Empty() bool { return q.last == nil }

// Push adds r at the back.
func (q *Requests) Push(r *Request) {
	if q.last == nil {
		r.next = r
	} else {
		r.next, q.last.next = q.last.next, r
	}
	q.last = r
}

// Pop takes the request at the front, or returns nil.
func (q *Requests) Pop() *Request {
	if q.last == nil {
		return nil
	}
	first := q.last.next
	if first == q.last {
		q.last = nil
	} else {
		q.last.next = first.next
	}
	first.next = nil
	return first
}
