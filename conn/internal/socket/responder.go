package socket

import (
	"context"
	"fmt"
	"io"
	"net"
	"slices"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/internal/chans"
)

const (
	writeBatches = 8
	// writeSize is about the most that goes into one write of small frames.
	writeSize = 256 << 10
	// A frame waits behind one chunk, so chunks are small while other frames go by,
	// and grow while none does.
	leastChunk, greatestChunk = 64 << 10, 1 << 20
	// reportEvery keeps the owner's count of unwritten bytes close, without waking
	// it after every write.
	reportEvery = 8 << 10
)

// writeBatch is frames on their way from a socket's owner to its responder.
type writeBatch struct {
	frames    []codec.Frame
	report    bool // say when all up to here has been taken
	last      bool // then close the sending half
	hibernate bool // give up the goroutine and the buffers until the next batch
}

// Undelivered makes no dead letter of a batch: the owner settles its requests.
func (writeBatch) Undelivered() []any { return nil }

// responder turns frames into as few writes as it can. Its actor owns it.
type responder struct {
	socket *Socket
	ctx    context.Context

	next       pendingWrite
	unreported weight         // written, and not yet reported
	chunked    []chunkedFrame // in order
	alone      int            // bytes of chunks since any other frame
	lastSend   uint64         // the id of the latest send that the socket has been given
	report     bool
	last       bool
	failure    error
}

// pendingWrite is what the next write holds.
type pendingWrite struct {
	buf      []byte      // headers and small bodies
	cut      int         // buf up to here is in pieces
	pieces   net.Buffers // parts of buf, and the large bodies between them
	large    int         // bytes of those bodies
	used     [][]byte    // large bodies to free afterwards
	weight   weight
	lastSend uint64
}

// chunkedFrame is a frame with a large body, or one that must not overtake such a frame.
type chunkedFrame struct {
	frame codec.Frame
	sent  int
}

func (w *responder) run(ctx context.Context, c *actor.Context[writeBatch]) error {
	w.ctx = ctx
	defer func() {
		if !c.Hibernating() {
			chans.Offer(w.socket.lastSend, w.lastSend)
		}
	}()
	for w.failure == nil {
		if len(w.chunked) == 0 {
			b, ok := c.Next()
			if !ok {
				return nil
			}
			c.Hibernate(b.hibernate)
			if b.hibernate {
				w.next = pendingWrite{}
			}
			w.take(b)
		}
		w.takeWaiting(c)
		w.addChunk()
		w.write()
		if w.last && len(w.chunked) == 0 && w.failure == nil {
			w.last = false
			if CloseWrite(w.socket.Stream) != nil {
				return io.EOF
			}
			w.tell(false)
		}
		if w.report || w.unreported.all >= reportEvery {
			w.tell(w.report)
			w.report = false
		}
	}
	// The peer may have answered before it hung up. The reader delivers that, and then
	// reports the end itself.
	chans.Sleep(ctx, Linger)
	return fmt.Errorf("writing: %w", w.failure)
}

func (w *responder) takeWaiting(c *actor.Context[writeBatch]) {
	for range writeBatches {
		b, ok := c.TryNext()
		if !ok {
			return
		}
		w.take(b)
	}
}

func (w *responder) take(b writeBatch) {
	for i := range b.frames {
		f := &b.frames[i]
		if f.Kind == codec.Cancel {
			w.withdraw(f.ID)
		}
		if w.socket.chunked(f) || w.followsChunks(f) {
			w.chunked = append(w.chunked, chunkedFrame{frame: *f})
		} else {
			w.add(f)
		}
	}
	w.report, w.last = w.report || b.report, w.last || b.last
	clear(b.frames)
	if cap(b.frames) > 1024 {
		b.frames = nil
	}
	w.socket.spare <- b.frames[:0] // it has room for all that the owner may post
}

// followsChunks reports that f says that no request follows, and so must not pass one.
func (w *responder) followsChunks(f *codec.Frame) bool {
	return f.Kind == codec.GoAway && f.Flags&codec.End == 0 && len(w.chunked) > 0
}

// withdraw drops a cancelled call that has not begun to go out. The server drops
// one that has, so neither can run after its caller's later requests.
func (w *responder) withdraw(id uint64) {
	w.chunked = slices.DeleteFunc(w.chunked, func(c chunkedFrame) bool {
		unsent := c.frame.Kind == codec.Call && c.frame.ID == id && c.sent == 0
		if unsent {
			w.next.weight.all += frameWeight + len(c.frame.Body)
			w.next.weight.chunked += len(c.frame.Body)
		}
		return unsent
	})
}

func (w *responder) add(f *codec.Frame) {
	w.alone = 0
	w.next.weight.all += frameWeight
	w.encode(f)
	switch {
	case f.Kind == codec.Send: // its client keeps it until it is handled
		w.next.lastSend = f.ID
	case f.Kind <= codec.Open && len(f.Body) <= SmallBody: // its request uses it again
	case f.Kind != codec.Item || len(f.Body) > 256: // a small item is part of a block
		w.free(f.Body)
	}
	if len(w.next.buf)+w.next.large >= writeSize {
		w.write()
	}
}

func (w *responder) encode(f *codec.Frame) {
	next := &w.next
	var body []byte
	next.buf, body = w.socket.Session.Append(next.buf, f)
	next.weight.all += len(f.Body)
	if len(f.Body) <= SmallBody {
		next.buf = append(next.buf, body...)
		return
	}
	next.closePiece()
	next.pieces = append(next.pieces, body)
	next.large += len(body)
}

func (p *pendingWrite) closePiece() {
	if p.cut < len(p.buf) {
		p.pieces, p.cut = append(p.pieces, p.buf[p.cut:]), len(p.buf)
	}
}

func (w *responder) free(body []byte) {
	if len(body) > SmallBody {
		w.next.used = append(w.next.used, body)
	} else {
		w.socket.buffers.Put(body)
	}
}

// addChunk adds the next part of the oldest chunked frame.
func (w *responder) addChunk() {
	if len(w.chunked) == 0 {
		return
	}
	c := &w.chunked[0]
	whole := c.frame.Body
	end := min(c.sent+max(w.alone/16, leastChunk), len(whole))
	part := codec.Frame{Kind: codec.Chunk, ID: c.frame.ID}
	if c.sent == 0 {
		part = c.frame
		part.Rest = len(whole) - end
	}
	part.Body = whole[c.sent:end]
	w.encode(&part)
	w.next.weight.chunked += len(part.Body)
	w.alone = min(w.alone+len(part.Body), 16*greatestChunk)
	c.sent = end
	if end == len(whole) {
		w.next.weight.all += frameWeight
		w.free(whole)
		w.chunked[0], w.chunked = chunkedFrame{}, w.chunked[1:]
	}
}

func (w *responder) write() {
	next := &w.next
	if size := len(next.buf) + next.large; w.failure == nil && size > 0 {
		w.lastSend = max(w.lastSend, next.lastSend)
		next.closePiece()
		w.failure = writePieces(w.ctx, w.socket.Stream, next.pieces, size, func() { w.tell(false) })
	}
	for _, body := range next.used {
		w.socket.buffers.Put(body)
	}
	clear(next.used)
	clear(next.pieces)
	w.unreported.all += next.weight.all
	w.unreported.chunked += next.weight.chunked
	*next = pendingWrite{buf: next.buf[:0], pieces: next.pieces[:0], used: next.used[:0]}
	if w.unreported.all >= writeSize/2 {
		w.tell(false)
	}
}

func (w *responder) tell(asked bool) {
	w.socket.report(w.ctx, Written{w.socket, w.unreported, asked})
	w.unreported = weight{}
}
