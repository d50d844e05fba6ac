package codec

import "time"

// Kind says what a frame is for.
type Kind uint8

const (
	Call   Kind = iota + 1 // a request that gets one Reply
	Send                   // a one-way request, which gets Credit once it is handled
	Open                   // a request for a stream, which a Reply ends
	Reply                  // a result or a Fault
	Item                   // one item of a stream
	Credit                 // room for more: in the stream ID, or, with a Route, for sends
	Cancel                 // the caller has given up on ID
	Ping
	Pong
	GoAway // no further requests, please; with End, ID is the highest one admitted
	Chunk  // more of the body of ID

	hello Kind = 0x40
	// Skip and all kinds above it are ignored by a peer that does not know them.
	Skip Kind = 0x80
	// Inquiry asks what became of the requests in its body, on the lost connection ID.
	Inquiry Kind = 0x81
	// Receipt gives the fates of requests on the connection ID. It takes the place of
	// a Credit for sends where both hellos have a Connection.
	Receipt Kind = 0x82
	// Blocked says that the stream ID has no room for an item of Bytes bytes. It goes
	// only to a peer whose hello has an Overdraft.
	Blocked Kind = 0x83
)

// Flags qualify a frame.
type Flags uint8

const (
	// End on an Item closes the sender's half of the stream, and carries no item.
	// On a GoAway it makes it final. On a Receipt it marks the answer to an Inquiry.
	End Flags = 1 << iota
	// Confirm on a Send asks for a Reply as soon as it is admitted.
	Confirm
	// Replay on a Call says that an earlier attempt may have run.
	Replay
	// Tracked on a Call asks the server to remember its arrival, for an Inquiry.
	Tracked
)

// Frame is one message of a connection. Each kind uses only some of the fields.
type Frame struct {
	Kind  Kind
	Flags Flags
	Lane  uint8
	// Attempt counts from 0. A retry keeps its ID, and a Reply repeats both.
	Attempt uint32
	ID      uint64
	// Timeout is how long the caller will still wait; 0 is without limit.
	Timeout time.Duration
	// Route is where a request goes. A Reply has that of its request, for the
	// formats that need it. It is shared between frames and never changed.
	Route   *Route
	Key     string
	Headers map[string]string
	Fault   *Fault
	// Count and Bytes are the amounts of a Credit.
	Count, Bytes uint32
	// Rest is how many more bytes of the body follow in Chunk frames.
	Rest int
	Body []byte
}

// Route names a method of a service.
type Route struct {
	Service  string // the name of one instance of the protocol, or empty
	Protocol string
	Version  int
	Method   string
	// Codec names the body encodings, so that a mismatch is refused and never
	// misread. Empty means unstated.
	Codec string
}

// Fault is an error as it travels. Package dispatch gives the numbers names.
type Fault struct {
	Code       uint8
	Outcome    uint8
	Message    string
	RetryAfter time.Duration
	Kind       string // a declared kind of error
	Detail     []byte // its details, in CBOR
	// Relayed says that a handler got Kind from a call of its own. It is never sent.
	Relayed bool
}

// Hello is one side of a handshake.
type Hello struct {
	// Client identifies a client for as long as it lives, across connections.
	Client string
	// Connection counts a client's connections from 1. A server that gives receipts
	// repeats it.
	Connection uint64
	// Token is the client's credential.
	Token string
	// Claim is a user name that the client states without proof.
	Claim string
	// Identity and RealUser are for dispatch.Peer, from a wire whose own handshake
	// proves them. They are never sent.
	Identity, RealUser string
	// MaxBody is the largest body that this side takes.
	MaxBody int
	// Calls and Bytes are how much a client may have in flight to one service.
	Calls, Bytes int
	// Overdraft is how much all streams together may send this side beyond what each
	// has of its own. A server states it only if the client has. Zero is no limit.
	Overdraft int
	// Fault is the server's refusal.
	Fault *Fault
}
