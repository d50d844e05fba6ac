package conn

import (
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
)

// A large body is read straight into memory of its own, which must first be claimed.

// readLarge reads size bytes of body, which may be one chunk of several.
func (r *reader) readLarge(f inbound, size int) error {
	switch {
	case f.Kind == codec.Chunk && (f.ID != r.large.ID || size > r.missing || r.missing == 0):
		return violated(dispatch.Invalid, "a chunk belongs to no frame")
	case f.Kind == codec.Chunk:
		r.missing -= size
		if err := r.readBody(&r.large, size); err != nil || r.missing > 0 {
			return err
		}
		f, r.large = r.large, inbound{}
	case f.Rest > 0 && r.missing > 0:
		return violated(dispatch.Invalid, "two frames are arriving in chunks at once")
	default:
		if err := r.claim(&f, size+f.Rest); err != nil {
			return err
		}
		if err := r.readBody(&f, size); err != nil {
			return err
		}
		if f.Rest > 0 {
			r.large, r.missing = f, f.Rest
			return nil
		}
	}
	if f.Body == nil {
		return nil
	}
	if err := r.prepare(); err != nil {
		return err
	}
	r.batch.frames = append(r.batch.frames, f)
	return nil
}

// claim gives f memory for its body if the owner agrees. If not, the owner has
// dealt with the frame, and its body is thrown away.
func (r *reader) claim(f *inbound, size int) error {
	r.check(f)
	if err := r.pass(true); err != nil {
		return err
	}
	if r.vet == nil && size <= min(writeSize, r.maxBody) { // a client has no budget to ask
		f.Body = r.memory(f, size)
		return nil
	}
	head := *f
	m := &claim{link: r.link, frame: &head, size: size}
	if r.large.Body != nil {
		m.unfinished = new(r.large)
	}
	granted, err := r.ask(m)
	if err != nil {
		return err
	}
	if m.unfinished == nil {
		r.large.Body = nil
	}
	if granted {
		f.leased, f.Body = head.leased, r.memory(f, size)
	}
	return nil
}

// memory may reuse that of an item that a receiver has released.
func (r *reader) memory(f *inbound, size int) []byte {
	if f.Kind == codec.Item && size > smallBody {
		if buf := r.link.buffers.get(size); cap(buf) >= size {
			return buf
		}
	}
	return make([]byte, 0, size)
}

// readBody appends size bytes to f's body, or discards them if it has none. Its
// progress shows the peer to be alive, unless it is a mere trickle.
func (r *reader) readBody(f *inbound, size int) error {
	for size > 0 {
		var n int
		var err error
		if end := len(f.Body); f.Body != nil {
			n, err = r.in.Read(f.Body[end : end+size])
			f.Body = f.Body[:end+n]
		} else if _, err = r.in.peek(1); err == nil {
			n = min(size, len(r.in.bytes()))
			r.in.skip(n)
		}
		if size -= n; err != nil && size > 0 {
			return err
		}
		if r.unreported += n; r.unreported < largeFrame {
			continue
		}
		if r.moved, r.unreported = true, 0; size > 0 {
			if err := r.pass(true); err != nil {
				return err
			}
		}
	}
	return nil
}
