package socket

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/wire"
	"github.com/stagecoach/stagecoach/conn/internal/wrap"
	"github.com/stagecoach/stagecoach/dispatch"
)

const (
	// ReadBatches is how many batches a reader has. Its owner pauses it by keeping them.
	ReadBatches = 2
	// batchFrames bounds one batch.
	batchFrames = 512
	// LargeFrame is the size above which a frame needs a lease before it gets memory.
	LargeFrame = 32 << 10
)

// Policy is what differs between a server's reader and a client's. Its methods run on
// the reader's goroutine, where a wait holds up only one peer.
type Policy interface {
	// Open makes the handshake, and leaves in to read what follows it.
	Open(ctx context.Context, reader *actor.Scope, in *Input) (Conn, error)
	// Resolve sees each request once its header has arrived, and may set its Refusal.
	Resolve(f *Inbound)
	// Lease gets memory for a large body of size bytes, and sets f.Leased. If there
	// is none, it returns the refusal, or waits if wait is set.
	Lease(ctx context.Context, f *Inbound, size int, wait bool) *dispatch.Error
	// LeaseToken waits until there is memory for a large token of a wrapped stream.
	LeaseToken(ctx context.Context, size int) (release func(), err error)
	// Interrupted takes a read that has passed its deadline. It returns nil to go on
	// reading, or ErrReleased to end the reader and leave the socket open.
	Interrupted(ctx context.Context, cause error) error
}

// ErrReleased ends the reader of an idle connection.
var ErrReleased = errors.New("the idle connection has released its reader")

// Violation is a peer's breach of the format.
type Violation struct{ Cause *dispatch.Error }

func violated(code dispatch.Code, format string, args ...any) error {
	return Violation{dispatch.Errorf(code, dispatch.Unknown, format, args...)}
}

func (v Violation) Error() string { return v.Cause.Message }

// reader turns bytes into batches of frames. Its actor owns it.
type reader struct {
	socket *Socket
	policy Policy

	ctx     context.Context
	c       *actor.Context[*Batch]
	stream  io.Reader
	wrapped *wrap.Stream // what stream reads, if the handshake has wrapped the socket
	session wire.Session
	in      Input

	batch      *Batch
	made       int       // batches
	reported   readState // what the owner knows
	progressed bool      // a frame has ended or grown since the last batch

	small smallBodies
	large largeBodies
}

func (r *reader) run(ctx context.Context, c *actor.Context[*Batch]) error {
	s := r.socket
	conn, err := r.policy.Open(ctx, c.Scope, &r.in)
	if err != nil {
		return err
	}
	if !s.report(ctx, &Opened{s, conn}) {
		conn.Raw.Close()
		return net.ErrClosed
	}
	r.ctx, r.c, r.stream, r.session = ctx, c, conn.Stream, conn.Session
	r.in.source = r
	if wrapped, ok := conn.Stream.(*wrap.Stream); ok {
		wrapped.SetLease(r.leaseToken)
		r.stream, r.wrapped = wrappedInput{r}, wrapped
	}
	err = r.readFrames()
	if errors.Is(err, ErrReleased) {
		return nil
	}
	if _, bad := errors.AsType[Violation](err); bad { // the owner says why, and then closes
		s.report(ctx, Failed{s, err})
		_, _ = io.Copy(io.Discard, struct{ io.Reader }{conn.Raw}) // a promoted WriteTo would bypass a wrapper
	}
	return err
}

// Read reads the stream, and has the policy decide on each interruption.
func (r *reader) Read(p []byte) (int, error) {
	for {
		n, err := r.stream.Read(p)
		if err == nil || !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		if n > 0 {
			return n, nil
		}
		if err := r.policy.Interrupted(r.ctx, err); err != nil {
			return 0, err
		}
	}
}

func (r *reader) readFrames() error {
	for {
		took, err := r.takeFrame()
		if err != nil {
			_ = r.deliver(readState{}) // the frames before a bad one still count
			return err
		}
		r.progressed = r.progressed || took && r.large.missing == 0
		if took && len(r.batch.Frames) < batchFrames {
			continue
		}
		if err := r.deliver(readState{}); err != nil {
			return err
		}
		if took {
			continue
		}
		if !r.reported.partial && !r.in.full {
			runtime.Gosched() // the frames go first: this read would most likely find nothing
		}
		held := len(r.in.bytes())
		if err := r.in.fill(); err != nil {
			return r.explain(err)
		}
		if r.large.missing == 0 { // else these may be other frames, between its chunks
			r.noteGrowth(len(r.in.bytes()) - held)
		}
	}
}

// explain tells an end of the stream inside a frame from one between frames.
func (r *reader) explain(err error) error {
	if errors.Is(err, io.EOF) && r.reported.partial {
		return fmt.Errorf("the connection ended inside a frame: %w", io.ErrUnexpectedEOF)
	}
	return err
}

// deliver hands the batch to the owner, if there is anything to tell.
func (r *reader) deliver(state readState) error {
	state.partial = state.partial || r.large.missing > 0 || len(r.in.bytes()) > 0 || r.wrapped != nil && r.wrapped.Pending() > 0
	if !state.partial && !r.reported.partial && (r.batch == nil || len(r.batch.Frames) == 0) {
		return nil
	}
	if err := r.needBatch(); err != nil {
		return err
	}
	b := r.batch
	b.readState, b.progressed = state, r.progressed
	r.reported, r.progressed, r.batch = state, false, nil
	if !r.socket.report(r.ctx, b) {
		return net.ErrClosed
	}
	return nil
}

// needBatch makes sure of a batch to fill, and waits if the owner has them all.
func (r *reader) needBatch() error {
	if r.batch != nil {
		return nil
	}
	b, ok := r.c.TryNext()
	switch {
	case ok:
	case r.made < ReadBatches:
		r.made++
		b, ok = &Batch{Socket: r.socket}, true
	default:
		b, ok = r.c.Next()
	}
	if !ok {
		return net.ErrClosed
	}
	r.batch = b
	return nil
}

// takeFrame takes one frame, or returns false if that needs more bytes.
func (r *reader) takeFrame() (bool, error) {
	data, maxBody := r.in.bytes(), r.socket.maxBody
	if len(data) < 4 {
		return false, nil
	}
	claimed := binary.BigEndian.Uint32(data)
	if uint64(claimed) > uint64(maxBody+codec.MaxHeader) {
		return false, violated(dispatch.TooLarge, "a frame of %d bytes is over the limit of %d", claimed, maxBody)
	}
	size := int(claimed)
	data = data[4:min(len(data), 4+size)]
	if len(data) < size && size <= LargeFrame {
		return false, nil
	}
	if err := r.needBatch(); err != nil {
		return false, err
	}

	b := r.batch
	b.Frames = append(b.Frames, Inbound{})
	f := &b.Frames[len(b.Frames)-1]
	header, err := r.session.Decode(data[:min(len(data), codec.MaxHeader)], size, &f.Frame)
	if err == nil && size <= LargeFrame && f.Rest == 0 && f.Kind != codec.Chunk && size-header <= maxBody {
		r.in.skip(4 + size)
		if header < size { // else the session may have set a body: see wire.Answers
			f.Body = r.small.clone(data[header:])
		}
		r.resolve(f)
		return true, nil
	}

	large := *f
	*f, b.Frames = Inbound{}, b.Frames[:len(b.Frames)-1]
	switch {
	case errors.Is(err, codec.ErrShort) && len(data) < min(size, codec.MaxHeader):
		return false, nil
	case err != nil:
		return false, violated(dispatch.Invalid, "a frame is malformed: %w", err)
	}
	r.in.skip(4 + header)
	if err := r.readLarge(large, size-header); err != nil {
		return false, r.explain(err)
	}
	return true, r.needBatch()
}

func (r *reader) resolve(f *Inbound) {
	switch chunked := &r.large.chunked; {
	case f.IsRequest():
		r.resolveRequest(f)
	case f.Kind == codec.Cancel && r.large.missing > 0 && chunked.ID == f.ID:
		chunked.Refusal = dispatch.Errorf(dispatch.Canceled, dispatch.NotRun, "the call was cancelled before it had arrived")
	}
}

// resolveRequest refuses a request over which a hook panics, and passes it on with those
// before it. Otherwise the client would take them all for lost, and repeat them.
func (r *reader) resolveRequest(f *Inbound) {
	returned := false
	defer func() {
		if !returned {
			f.Refusal = dispatch.Errorf(dispatch.Internal, dispatch.NotRun, "a hook of the server crashed; its log has the cause")
			_ = r.deliver(readState{}) // it fails only if the connection has ended
		}
	}()
	r.policy.Resolve(f)
	returned = true
}

// smallBodies copies bodies out of the read buffer. A few small ones share an
// allocation; no more, since a handler that keeps one keeps them all.
type smallBodies struct {
	block     []byte // what is left of the allocation
	blockSize int
}

func (s *smallBodies) clone(body []byte) []byte {
	n := len(body)
	switch {
	case n > 256:
		return bytes.Clone(body)
	case n > len(s.block) || 8*n < s.blockSize:
		s.block, s.blockSize = make([]byte, 4*n), 4*n
	}
	kept := s.block[:n:n]
	s.block = s.block[copy(kept, body):]
	return kept
}
