package conn

import (
	"context"
	"fmt"
	"io"
	"net"
	"slices"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
)

const (
	shipments = 8
	// writeSize is about the most that goes into one write of small frames.
	writeSize = 256 << 10
	// A frame waits behind one chunk, so chunks are small while other frames go by,
	// and grow while none does.
	leastChunk, greatestChunk = 64 << 10, 1 << 20
	// reportEvery keeps the owner's count of unwritten bytes close, without waking
	// it after every write.
	reportEvery = 8 << 10
)

// shipment is frames on their way from a link's owner to its responder.
type shipment struct {
	frames []codec.Frame
	report bool // say when all up to here has been taken
	last   bool // then close the sending half
}

// Undelivered implements actor.Parcel. The owner settles the calls.
func (shipment) Undelivered() []any { return nil }

// responder turns frames into as few writes as it can. Its actor owns it.
type responder struct {
	link *link
	ctx  context.Context

	buf     []byte
	cut     int         // buf up to here is in pieces
	pieces  net.Buffers // of the next write
	size    int         // of the large bodies among them
	used    [][]byte    // large bodies to free after the write
	weight  int         // of the next write
	untold  int         // weight written and not reported
	bulk    []bulk      // frames that go out a chunk at a time, in order
	alone   int         // bytes of chunks since any other frame
	report  bool
	last    bool
	failure error

	lastSend, lastWritten uint64 // the ids of the latest send taken, and given to the socket
}

// bulk is a frame with a large body, or one that must not overtake such a frame.
type bulk struct {
	frame codec.Frame
	sent  int
}

func (w *responder) run(ctx context.Context, c *actor.Context[shipment]) error {
	w.ctx = ctx
	defer func() { offer(w.link.lastWritten, w.lastWritten) }()
	for w.failure == nil {
		if len(w.bulk) == 0 {
			s, ok := c.Next()
			if !ok {
				return nil
			}
			w.take(s)
		}
		w.drain(c)
		w.chunk()
		w.write()
		if w.last && len(w.bulk) == 0 && w.failure == nil {
			w.last = false
			if closeWrite(w.link.stream) != nil {
				return io.EOF
			}
			w.tell(false)
		}
		if w.report || w.untold >= reportEvery {
			w.tell(w.report)
			w.report = false
		}
	}
	return fmt.Errorf("writing: %w", w.failure)
}

func (w *responder) drain(c *actor.Context[shipment]) {
	for range shipments {
		s, ok := c.TryNext()
		if !ok {
			break
		}
		w.take(s)
	}
}

func (w *responder) take(s shipment) {
	for i := range s.frames {
		f := &s.frames[i]
		if f.Kind == codec.Cancel {
			w.withdraw(f.ID)
		}
		if w.isBulk(f) {
			w.bulk = append(w.bulk, bulk{frame: *f})
		} else {
			w.add(f)
		}
	}
	w.report, w.last = w.report || s.report, w.last || s.last
	if clear(s.frames); cap(s.frames) > 0 && cap(s.frames) <= 1024 {
		offer(w.link.spare, s.frames[:0])
	}
}

// isBulk picks the frames that others may overtake. Sends and items keep their order.
func (w *responder) isBulk(f *codec.Frame) bool {
	switch f.Kind {
	case codec.Call, codec.Reply:
		return len(f.Body) > writeSize && w.link.has(Chunks)
	case codec.GoAway:
		return len(w.bulk) > 0 && f.Flags&codec.End == 0
	}
	return false
}

// withdraw drops a cancelled call that has not begun to go out. The server drops
// one that has, so neither can run after its caller's later requests.
func (w *responder) withdraw(id uint64) {
	w.bulk = slices.DeleteFunc(w.bulk, func(b bulk) bool {
		unsent := b.frame.Kind == codec.Call && b.frame.ID == id && b.sent == 0
		if unsent {
			w.weight += frameWeight + len(b.frame.Body)
		}
		return unsent
	})
}

func (w *responder) add(f *codec.Frame) {
	w.alone = 0
	w.weight += frameWeight
	if f.Kind == codec.Send {
		w.lastSend = f.ID
	}
	w.encode(f, 2*writeSize)
	// A client keeps a send until it is credited, and a small item is part of a block.
	if f.Kind != codec.Send && (f.Kind != codec.Item || len(f.Body) > 256) {
		w.free(f.Body)
	}
	if len(w.buf)+w.size >= writeSize {
		w.write()
	}
}

// encode writes a body of more than atOnce bytes in steps, so that progress shows.
func (w *responder) encode(f *codec.Frame, atOnce int) {
	var body []byte
	w.buf, body = w.link.session.Append(w.buf, f)
	w.weight += len(f.Body)
	if len(f.Body) <= smallBody {
		w.buf = append(w.buf, body...)
		return
	}
	for ; len(body) > atOnce; body = body[writeSize:] {
		w.refer(body[:writeSize])
		weight := w.weight - writeSize
		w.weight = writeSize
		w.write()
		w.weight = weight
	}
	w.refer(body)
}

func (w *responder) refer(body []byte) {
	if w.cut < len(w.buf) {
		w.pieces, w.cut = append(w.pieces, w.buf[w.cut:]), len(w.buf)
	}
	w.pieces = append(w.pieces, body)
	w.size += len(body)
}

func (w *responder) free(body []byte) {
	if len(body) > smallBody {
		w.used = append(w.used, body)
	} else {
		w.link.buffers.put(body)
	}
}

// chunk adds the next part of the oldest bulk frame.
func (w *responder) chunk() {
	if len(w.bulk) == 0 {
		return
	}
	b := &w.bulk[0]
	whole, part := b.frame.Body, b.frame
	if b.sent > 0 {
		part = codec.Frame{Kind: codec.Chunk, ID: b.frame.ID}
	}
	end := min(b.sent+max(w.alone/16, leastChunk), len(whole))
	w.alone = min(w.alone+end-b.sent, 16*greatestChunk)
	if part.Body = whole[b.sent:end]; b.sent == 0 {
		part.Rest = len(whole) - end
	}
	w.encode(&part, greatestChunk) // on a slow link, pings keep chunks small
	if b.sent = end; end == len(whole) {
		w.weight += frameWeight
		w.free(whole)
		w.bulk[0], w.bulk = bulk{}, w.bulk[1:]
	}
}

func (w *responder) write() {
	if w.failure == nil {
		w.lastWritten = w.lastSend
	}
	switch {
	case w.failure != nil:
	case len(w.pieces) > 0:
		if w.cut < len(w.buf) {
			w.pieces = append(w.pieces, w.buf[w.cut:])
		}
		w.failure = writePieces(w.link.stream, w.pieces)
	case len(w.buf) > 0:
		_, w.failure = w.link.stream.Write(w.buf)
	}
	for _, body := range w.used {
		w.link.buffers.put(body)
	}
	clear(w.used)
	clear(w.pieces)
	w.untold += w.weight
	w.buf, w.pieces, w.used, w.cut, w.size, w.weight = w.buf[:0], w.pieces[:0], w.used[:0], 0, 0, 0
	if w.untold >= writeSize/2 {
		w.tell(false)
	}
}

// writePieces uses one system call only on a bare socket. A wrapper that embeds one
// inherits that path too, and its own Write would be bypassed.
func writePieces(to net.Conn, pieces net.Buffers) (err error) {
	switch to.(type) {
	case *net.TCPConn, *net.UnixConn:
		_, err = pieces.WriteTo(to)
	default:
		_, err = pieces.WriteTo(struct{ io.Writer }{to})
	}
	return err
}

func (w *responder) tell(asked bool) {
	w.link.report(w.ctx, written{w.link, w.untold, asked})
	w.untold = 0
}
