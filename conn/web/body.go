package web

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/conn/internal/socket"
	"github.com/stagecoach/stagecoach/dispatch"
)

// body reads a request. A large message gets its bytes from the server's budget before
// it gets memory, and must then keep arriving.
type body struct {
	call     *call
	ctx      context.Context // that of the goroutine which reads
	limit    int             // of a message
	patience time.Duration   // for each socket.LargeFrame of a large message; 0 is without limit
	failure  *dispatch.Error

	// These describe the current message.
	prefix   [5]byte
	unread   []byte // of the prefix
	begun    bool
	sized    bool // its size was stated
	size     int  // that, or else how much is reserved
	received int
	due      int // when received reaches this, the deadline moves on; 0 if there is none
}

func (b *body) Close() error { return b.call.request.Body.Close() }

func (b *body) Read(p []byte) (n int, err error) {
	if b.failure == nil {
		n, err = b.read(p)
	}
	if err != nil && err != io.EOF { //nolint:errorlint // A reader returns it bare.
		b.failure = readFailure(err)
	}
	if b.failure != nil {
		return 0, b.call.errorFor(b.failure)
	}
	return n, err
}

func (b *body) read(p []byte) (int, error) {
	if !b.begun {
		if err := b.beginMessage(); err != nil {
			return 0, err
		}
	}
	if len(b.unread) > 0 {
		n := copy(p, b.unread)
		b.unread = b.unread[n:]
		b.begun = len(b.unread)+b.size > 0
		return n, nil
	}
	if b.call.format.enveloped {
		p = p[:min(len(p), b.size-b.received)]
	}
	b.setDeadline()
	n, err := b.call.request.Body.Read(p)
	b.received += n
	atEnd := errors.Is(err, io.EOF)
	switch {
	case b.sized && b.received < b.size && atEnd:
		return n, io.ErrUnexpectedEOF
	case b.sized && b.received == b.size, atEnd && b.received <= b.limit:
		b.endMessage()
	case b.received > b.size:
		b.size = max(b.received, min(2*b.received, b.limit))
		if refusal := b.reserve(int64(b.size)); refusal != nil {
			return 0, refusal
		}
	}
	return n, err
}

func (b *body) beginMessage() error {
	size := b.call.request.ContentLength
	if b.call.format.enveloped {
		if _, err := io.ReadFull(b.call.request.Body, b.prefix[:]); err != nil {
			return err
		}
		if b.prefix[0] > 1 { // the one flag that a request may have is for compression
			return invalid("a message does not start with a flag and a length, as this content type needs")
		}
		b.unread, size = b.prefix[:], int64(binary.BigEndian.Uint32(b.prefix[1:]))
	}
	if err := b.reserve(size); err != nil {
		return err
	}
	b.begun, b.sized, b.size, b.received = true, size >= 0, int(max(size, 0)), 0
	return nil
}

func (b *body) setDeadline() {
	if b.size > socket.LargeFrame && b.patience > 0 && b.received >= b.due {
		b.due = b.received + socket.LargeFrame
		_ = b.call.response.control.SetReadDeadline(time.Now().Add(b.patience)) // a wrapped writer may have none
	}
}

func (b *body) endMessage() {
	b.begun = !b.call.format.enveloped
	if b.due > 0 {
		b.due = 0
		_ = b.call.response.control.SetReadDeadline(time.Time{})
	}
}

// reserve makes sure of the memory for a message of size bytes.
func (b *body) reserve(size int64) *dispatch.Error {
	switch {
	case size > int64(b.limit):
		return dispatch.Errorf(dispatch.TooLarge, dispatch.NotRun,
			"a message is over the server's limit of %d bytes; use a stream, or raise MaxFrame", b.limit)
	case size > socket.LargeFrame:
		return b.call.exchange.Reserve(b.ctx, int(size))
	}
	return nil
}

// gzipMagic starts neither JSON nor a protobuf message.
var gzipMagic = []byte{0x1f, 0x8b}

// inflate undoes a message's compression, if it has any.
func (b *body) inflate(m message) ([]byte, *dispatch.Error) {
	if !bytes.HasPrefix(m, gzipMagic) {
		return m, nil
	}
	var plain []byte
	source, err := gzip.NewReader(bytes.NewReader(m))
	for err == nil && len(plain) <= b.limit {
		if len(plain) == cap(plain) {
			room := min(max(2*len(plain), 1<<10), b.limit)
			if err := b.reserve(int64(room)); err != nil {
				return nil, err
			}
			plain = slices.Grow(plain, room+1-len(plain)) // one more shows that it is over the limit
		}
		var n int
		n, err = source.Read(plain[len(plain):cap(plain)])
		plain = plain[:len(plain)+n]
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, invalid("a message is not valid gzip: %v", err)
	}
	return plain, b.reserve(int64(len(plain)))
}

func readFailure(err error) *dispatch.Error {
	if refusal, ok := errors.AsType[*dispatch.Error](err); ok {
		return refusal
	}
	if limit, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return dispatch.Errorf(dispatch.TooLarge, dispatch.NotRun, "the request is over the HTTP server's limit of %d bytes", limit.Limit)
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return dispatch.Errorf(dispatch.DeadlineExceeded, dispatch.NotRun, "the request took too long to arrive")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return invalid("the request ends inside a message")
	}
	return dispatch.Errorf(dispatch.Canceled, dispatch.NotRun, "reading the request: %v", err)
}
