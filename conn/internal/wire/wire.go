// Package wire is the contract between a connection and a format, and holds the native format.
package wire

import (
	"context"
	"io"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/wrap"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

// Wire is a format. After its handshake, each direction is a series of frames
// that each start with their length, as 4 big-endian bytes that do not count
// themselves. The handshake runs under a deadline, and inside TLS if that is on.
type Wire interface {
	// Check says what is wrong with the format's settings, or returns nil.
	Check() error
	// Confidential reports that the format encrypts every connection, or refuses it.
	Confidential() bool
	// AdmitsAnonymous reports that a server of the format takes peers who prove nothing to it.
	AdmitsAnonymous() bool
	// Matches reports whether a connection's first 4 bytes are of this format.
	Matches(first []byte) bool
	// Accept is the server's side of the handshake. It gives the client's hello to
	// admit, once, and gets the server's. If that has a Fault, Accept tells the
	// peer, and returns an error. offered is what the server serves.
	Accept(h *Handshake, offered *bridge.Table, admit func(codec.Hello) codec.Hello) (Session, error)
	// Connect is the client's side. It returns the server's hello, in which limits
	// that the format does not state stay zero. An error that is a *dispatch.Error
	// reaches the caller as it is, and is retried only if it is Unavailable.
	Connect(h *Handshake, hello codec.Hello) (Session, codec.Hello, error)
}

// Handshake is a connection as a Wire sees it while it opens.
type Handshake struct {
	io.ReadWriter
	Context context.Context // ends with the handshake
	Host    string          // at a client: the one dialled, or "localhost" for a Unix socket
	Peer    dispatch.Peer   // at a server
	// Wrap puts all later bytes of the connection through a codec. Call it at most once.
	Wrap func(wrap.Codec)
	// Recheck is for Accept to set, in a format without GoAways. It says why what the
	// peer has proved no longer holds, or returns nil.
	Recheck func(context.Context) error
}

// Session is a Wire on one connection. The reader calls Decode, the responder
// Append, and the client Check, all at once, so only channels may pass between them.
type Session interface {
	// Features says what the format has beside calls and replies.
	Features() Features
	// Decode reads a header into the zero frame f, and returns its size; the rest
	// of the frame is the body. The frame has size bytes after its length, and data
	// is the first of them, valid only during the call. If the header goes on past
	// data, Decode returns codec.ErrShort. Any other error ends the connection.
	//
	// A frame of kind codec.Skip is ignored. A request with a Fault is answered with
	// it. A GoAway with a Fault ends the connection with that cause; if that is NotRun,
	// the server has refused the connection itself, and none of its requests ran.
	Decode(data []byte, size int, f *codec.Frame) (header int, err error)
	// Append adds f's length and header to buf, and returns what follows them, which
	// is usually f.Body. For a frame that the format lacks, it adds nothing.
	Append(buf []byte, f *codec.Frame) (out, body []byte)
	// Check says why the format cannot carry a request, or returns nil.
	Check(request *codec.Frame) *dispatch.Error
}

// Refuser is a server's Session on which a handler's error can promise that the call
// has done nothing. A repeat of an AtMostOnce call then runs, and does not get that error.
type Refuser interface {
	// Refusal reports whether f is such an error. Any goroutine may call it.
	Refusal(f *codec.Fault) bool
}

// Features is a set of things that a format may lack.
type Features uint8

const (
	// Pings means that a Ping gets a Pong, so a silent peer is a dead one.
	Pings Features = 1 << iota
	// GoAways means that connections close by an exchange of GoAway frames.
	GoAways
	// Chunks means that a large body can be split, to let other frames through.
	Chunks
	// Replays means that a server can tell a repeated call from a new one, so that
	// an AtMostOnce call may be sent again on another connection.
	Replays
	// LongIDs means that ids have 64 bits. Without it a client keeps them below 1<<30.
	LongIDs
	// Answers means that a server's Decode may turn a small request into its Reply,
	// with the Body set, and that the connection sends it back. It is for what a
	// format asks about the server itself.
	Answers
)
