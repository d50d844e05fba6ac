package socket

import (
	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/wire"
	"github.com/stagecoach/stagecoach/internal/chans"
)

// This file is the owner's side of writing: frames collect during a burst of events,
// and go to the responder together.

const (
	// frameWeight is what an unwritten frame counts for beside its body.
	frameWeight = 128
	// writeBacklog is how much of each kind of frame a responder needs in hand to keep
	// the socket busy. Requests beyond it wait where their callers can withdraw them.
	writeBacklog = 1 << 20
)

// weight is about the memory of some frames.
type weight struct {
	all     int
	chunked int // the part that is bodies which others may pass
}

// output is what a socket has still to write. The socket's owner owns it.
type output struct {
	responder actor.Ref[writeBatch]
	spare     chan []codec.Frame // responder to owner: slices to fill again; fixed
	out       []codec.Frame      // of this burst
	free      [][]codec.Frame    // to fill next
	unwritten weight             // of the frames not yet reported as written
	posted    int                // write batches that may still be in the responder's mailbox
	awaiting  bool               // a write batch has asked for a report, and none may follow yet
}

// Queued reports that there are frames to flush.
func (o *output) Queued() bool { return len(o.out) > 0 }

// Unwritten returns about the memory of the frames that are not yet written, to
// within 8 KiB.
func (o *output) Unwritten() int { return o.unwritten.all }

// Filling reports that the next write has begun to fill, and has room for more.
func (o *output) Filling() bool { return len(o.out) > 0 && o.unwritten.all < writeSize/2 }

// Behind reports that so much is unwritten that the responder will report it unasked.
func (o *output) Behind() bool { return o.unwritten.all >= reportEvery }

// Awaiting reports that the responder owes a report.
func (o *output) Awaiting() bool { return o.awaiting }

// post gives the responder a batch. The responder returns each slice as it takes its
// batch, so the mailbox never overflows: the batch that may fill it asks for a report,
// and none follows until that has come.
func (o *output) post(b writeBatch) {
	for frames, ok := chans.Poll(o.spare); ok; frames, ok = chans.Poll(o.spare) {
		o.posted--
		if cap(frames) > 0 {
			o.free = append(o.free, frames)
		}
	}
	o.posted++
	b.report = b.report || o.posted == writeBatches
	o.awaiting = b.report
	_ = o.responder.TrySend(b) // if the responder has ended, Failed follows
}

// inChunks reports whether a call or a reply of size bytes goes out a chunk at a time.
func (c *Conn) inChunks(size int) bool { return size > writeSize && c.Has(wire.Chunks) }

func (c *Conn) chunked(f *codec.Frame) bool {
	return c.inChunks(len(f.Body)) && (f.Kind == codec.Call || f.Kind == codec.Reply)
}

// Send queues a frame, and takes over its body.
func (s *Socket) Send(f *codec.Frame) {
	if s.state != open {
		return
	}
	s.out = append(s.out, *f)
	s.unwritten.all += frameWeight + len(f.Body)
	if s.chunked(f) {
		s.unwritten.chunked += len(f.Body)
	}
}

// HasRoom reports whether a request of size bytes would soon be written.
func (s *Socket) HasRoom(size int) bool {
	if s.awaiting || s.unwritten.all-s.unwritten.chunked > writeBacklog {
		return false
	}
	return s.unwritten.chunked <= writeBacklog || !s.inChunks(size)
}

// Flushed reports that the responder has said that it holds nothing.
func (s *Socket) Flushed() bool {
	return s.unwritten.all == 0 && !s.awaiting && s.state != closingWrite
}

// CloseWrite closes the sending half once all is written. Later frames are dropped.
func (s *Socket) CloseWrite() {
	if s.state == open {
		s.state = closingWrite
	}
}

// Flush hands the queued frames to the responder.
func (s *Socket) Flush() {
	last := s.state == closingWrite
	if s.awaiting || len(s.out) == 0 && !last {
		return
	}
	if last {
		s.state = writeClosed
	}
	s.keepalive.spoke = true
	s.post(writeBatch{frames: s.out, last: last, report: last})
	s.out = nil
	if last := len(s.free) - 1; last >= 0 {
		s.out, s.free = s.free[last], s.free[:last]
	}
}

// AskProgress has the responder report what it has written, however little.
func (s *Socket) AskProgress() {
	if s.unwritten.all > 0 && !s.awaiting && s.Open() {
		s.post(writeBatch{report: true})
	}
}

// OnWritten takes the responder's report.
func (s *Socket) OnWritten(w Written) {
	if s.state == closed {
		return
	}
	s.unwritten.all -= w.weight.all
	s.unwritten.chunked -= w.weight.chunked
	s.keepalive.wrote = true
	if w.asked {
		s.awaiting = false
	}
}
