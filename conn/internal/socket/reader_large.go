package socket

import (
	"time"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
)

// A large body is read straight into memory of its own, which is leased first.

const (
	// progressEvery is how often a slow transfer tells its owner that it still moves.
	progressEvery = 10 * time.Millisecond
	// leastProgress is the growth that keeps a partial frame's memory leased.
	leastProgress = 1 << 10
)

// largeBodies is a reader's progress with them.
type largeBodies struct {
	chunked Inbound // the frame whose chunks are arriving
	missing int     // bytes of it

	unreported int // bytes since a frame last counted as having grown
	reportedAt time.Time
}

// readLarge reads size bytes of body, which may be one chunk of several.
func (r *reader) readLarge(f Inbound, size int) error {
	l := &r.large
	switch {
	case f.Kind == codec.Chunk && (f.ID != l.chunked.ID || size > l.missing || l.missing == 0):
		return violated(dispatch.Invalid, "a chunk belongs to no frame")
	case f.Kind == codec.Chunk:
		l.missing -= size
		if err := r.readBody(&l.chunked, size); err != nil || l.missing > 0 {
			return err
		}
		f, l.chunked = l.chunked, Inbound{}
	case f.Rest > 0 && l.missing > 0:
		return violated(dispatch.Invalid, "two frames are arriving in chunks at once")
	default:
		if err := r.allocate(&f, size+f.Rest); err != nil {
			return err
		}
		if err := r.readBody(&f, size); err != nil {
			return err
		}
		if f.Rest > 0 {
			l.chunked, l.missing = f, f.Rest
			return nil
		}
	}
	if f.Body == nil { // its refusal has gone ahead
		return nil
	}
	return r.add(f)
}

func (r *reader) add(f Inbound) error {
	if err := r.needBatch(); err != nil {
		return err
	}
	r.batch.Frames = append(r.batch.Frames, f)
	return nil
}

// allocate gives f memory for its body, or else passes it on at once with its refusal.
func (r *reader) allocate(f *Inbound, size int) error {
	r.resolve(f)
	switch limit := r.socket.maxBody; {
	case size > limit && f.IsRequest():
		f.Refusal = TooLarge("request", size, limit, dispatch.NotRun)
	case size > limit:
		f.Refusal = TooLarge("response or item", size, limit, dispatch.Failed)
	case f.Refusal == nil:
		if err := r.lease(f, size); err != nil {
			return err
		}
	}
	if f.Refusal == nil {
		f.Body = r.memory(f, size)
	} else if err := r.add(*f); err != nil {
		return err
	}
	return r.deliver(readState{partial: true})
}

// lease has a send or an item wait for room, since its sender cannot repeat it. The frame
// whose last chunks are behind it gives up its bytes first, or it could wait for those.
func (r *reader) lease(f *Inbound, size int) error {
	refusal := r.policy.Lease(r.ctx, f, size, false)
	if refusal == nil || refusal.Code != dispatch.Overloaded || f.Kind != codec.Send && f.Kind != codec.Item {
		f.Refusal = refusal
		return nil
	}
	if chunked := &r.large.chunked; chunked.Body != nil {
		chunked.Body, chunked.Refusal = nil, refusal
		if err := r.add(*chunked); err != nil {
			return err
		}
	}
	if err := r.deliver(readState{partial: true, waiting: true}); err != nil {
		return err
	}
	f.Refusal = r.policy.Lease(r.ctx, f, size, true)
	return r.ctx.Err()
}

// memory may reuse that of an item that a receiver has released.
func (r *reader) memory(f *Inbound, size int) []byte {
	if f.Kind == codec.Item && size > SmallBody {
		if buf := r.socket.buffers.Get(size); cap(buf) >= size {
			return buf
		}
	}
	return make([]byte, 0, size)
}

// readBody appends size bytes to f's body, or discards them if it has none.
func (r *reader) readBody(f *Inbound, size int) error {
	for size > 0 {
		n, err := r.readPart(f, size)
		size -= n
		if size == 0 {
			r.noteGrowth(n)
			break
		}
		if err != nil {
			return err
		}
		r.noteGrowth(n)
		if now := time.Now(); now.Sub(r.large.reportedAt) >= progressEvery {
			r.large.reportedAt = now
			if err := r.deliver(readState{partial: true}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *reader) readPart(f *Inbound, most int) (n int, err error) {
	if end := len(f.Body); f.Body != nil {
		n, err = r.in.Read(f.Body[end : end+most])
		f.Body = f.Body[:end+n]
		return n, err
	}
	if len(r.in.bytes()) == 0 {
		err = r.in.fill()
	}
	n = min(most, len(r.in.bytes()))
	r.in.skip(n)
	return n, err
}

func (r *reader) noteGrowth(n int) {
	r.large.unreported += n
	if r.large.unreported >= leastProgress {
		r.progressed, r.large.unreported = true, 0
	}
}
