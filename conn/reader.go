package conn

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
)

const (
	// batches is how many a reader has. Its owner pauses it by keeping them.
	batches = 2
	// batchFrames bounds one batch.
	batchFrames = 512
	// largeFrame is the size above which a frame needs a claim before it gets memory.
	largeFrame = 32 << 10
)

// Undelivered implements actor.Parcel.
func (*batch) Undelivered() []any { return nil }

// violation is a peer's breach of the format.
type violation struct{ cause *dispatch.Error }

func violated(code dispatch.Code, format string, args ...any) error {
	return violation{dispatch.Errorf(code, dispatch.Unknown, format, args...)}
}

func (v violation) Error() string { return v.cause.Message }

// reader turns bytes into batches of frames. Its actor owns it.
type reader struct {
	link    *link
	maxBody int
	vet     func(*inbound) // a server's look at each request, or nil

	ctx        context.Context
	c          *actor.Context[*batch]
	in         inbuf
	session    Session
	batch      *batch
	made       int  // batches
	told       bool // the owner knows of a partial frame
	moved      bool // it has ended or grown by largeFrame since the last batch
	unreported int  // bytes toward that

	block     []byte // what is left of the allocation for small bodies
	blockSize int

	large   inbound // the frame whose chunks are arriving
	missing int     // bytes of it
}

// startReader starts l's reader, which first runs greet to set up the socket.
func startReader(parent actor.Parent, r *reader, greet func(context.Context, *inbuf) (handshake, error)) (err error) {
	l := r.link
	l.reader, err = spawn(parent, l, actor.Spec{Name: "reader", Mailbox: batches + 1}, func(ctx context.Context, c *actor.Context[*batch]) error {
		h, err := greet(ctx, &r.in)
		if err != nil {
			return err
		}
		if r.vet == nil { // a client may end before it has the socket, which is its job to close
			c.Interrupt(func() { _ = h.raw.SetDeadline(time.Now()) })
		} else {
			r.in.ReadWriter = hushable{h.stream, r}
		}
		if !l.report(ctx, &greeted{l, h}) {
			h.raw.Close()
			return net.ErrClosed
		}
		r.ctx, r.c, r.session = ctx, c, h.session
		if err = r.run(); errors.Is(err, errDozing) {
			return nil
		}
		if _, bad := errors.AsType[violation](err); bad { // the owner says why, and then closes
			l.report(ctx, hangup{l, err})
			_, _ = io.Copy(io.Discard, struct{ io.Reader }{h.raw}) // a promoted WriteTo would bypass a wrapper
		}
		return err
	})
	return err
}

func (r *reader) run() error {
	for {
		progressed, err := r.step()
		if err != nil {
			_ = r.pass(false) // the frames before a bad one still count
			return err
		}
		r.moved = r.moved || progressed && r.missing == 0
		if progressed && len(r.batch.frames) < batchFrames {
			continue
		}
		if err := r.pass(false); err != nil {
			return err
		}
		if !progressed {
			if !r.told && !r.in.full {
				runtime.Gosched() // the frames go first: this read would most likely find nothing
			}
			if err := r.in.fill(); err != nil {
				return r.cut(err)
			}
		}
	}
}

func (r *reader) cut(err error) error {
	if errors.Is(err, io.EOF) && r.told {
		return fmt.Errorf("the connection ended inside a frame: %w", io.ErrUnexpectedEOF)
	}
	return err
}

// pass hands the batch to the owner, if there is anything to tell.
func (r *reader) pass(inBody bool) error {
	partial := inBody || r.missing > 0 || len(r.in.bytes()) > 0
	if !partial && !r.told && (r.batch == nil || len(r.batch.frames) == 0) {
		return nil
	}
	if err := r.prepare(); err != nil {
		return err
	}
	b := r.batch
	b.partial, b.moved = partial, r.moved
	r.told, r.moved, r.batch = partial, false, nil
	if !r.link.report(r.ctx, b) {
		return net.ErrClosed
	}
	return nil
}

// prepare makes sure of a batch to fill, and waits if the owner has them all.
func (r *reader) prepare() error {
	if r.batch != nil {
		return nil
	}
	b, ok := r.c.TryNext()
	if !ok && r.made < batches {
		r.made++
		b, ok = &batch{link: r.link}, true
	}
	if !ok {
		if b, ok = r.c.Next(); !ok {
			return net.ErrClosed
		}
	}
	r.batch = b
	return nil
}

// step takes one frame, or returns false if that needs more bytes.
func (r *reader) step() (bool, error) {
	data := r.in.bytes()
	if len(data) < 4 {
		return false, nil
	}
	claimed := binary.BigEndian.Uint32(data)
	if uint64(claimed) > uint64(r.maxBody+codec.MaxHeader) {
		return false, violated(dispatch.TooLarge, "a frame of %d bytes is over the limit of %d", claimed, r.maxBody)
	}
	size := int(claimed)
	if data = data[4:]; len(data) < size && size <= largeFrame {
		return false, nil
	}
	if err := r.prepare(); err != nil {
		return false, err
	}

	b := r.batch
	b.frames = append(b.frames, inbound{})
	f := &b.frames[len(b.frames)-1]
	data = data[:min(len(data), size)]
	header, err := r.session.Decode(data[:min(len(data), codec.MaxHeader)], size, &f.Frame)
	if err == nil && len(data) == size && size <= largeFrame && f.Rest == 0 && f.Kind != codec.Chunk && size-header <= r.maxBody {
		r.in.skip(4 + size)
		if header < size { // else the session may have set a body: see Answers
			f.Body = r.keep(data[header:])
		}
		r.check(f)
		return true, nil
	}

	large := *f
	*f, b.frames = inbound{}, b.frames[:len(b.frames)-1]
	switch {
	case errors.Is(err, codec.ErrShort) && len(data) < min(size, codec.MaxHeader):
		return false, nil
	case err != nil:
		return false, violated(dispatch.Invalid, "a frame is malformed: %w", err)
	}
	r.in.skip(4 + header)
	if err := r.readLarge(large, size-header); err != nil {
		return false, r.cut(err)
	}
	return true, r.prepare()
}

// keep copies a body out of the read buffer. A few small ones share an
// allocation; no more, since a handler that keeps one keeps them all.
func (r *reader) keep(body []byte) []byte {
	n := len(body)
	switch {
	case n == 0:
		return nil
	case n > 256:
		return bytes.Clone(body)
	case n > len(r.block) || 8*n < r.blockSize:
		r.block, r.blockSize = make([]byte, 4*n), 4*n
	}
	kept := r.block[:n:n]
	r.block = r.block[copy(kept, body):]
	return kept
}

func (r *reader) check(f *inbound) {
	switch {
	case r.vet == nil:
	case f.Kind <= codec.Open:
		r.vet(f)
	case f.Kind == codec.Cancel && r.missing > 0 && r.large.ID == f.ID:
		r.large.refusal = dispatch.Errorf(dispatch.Canceled, dispatch.NotRun, "the call was cancelled before it had arrived")
	}
}

// ask waits for the owner's verdict on m.
func (r *reader) ask(m any) (bool, error) {
	if r.link.report(r.ctx, m) {
		select {
		case yes := <-r.link.verdicts:
			return yes, nil
		case <-r.ctx.Done():
		}
	}
	return false, net.ErrClosed
}
