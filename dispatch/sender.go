package dispatch

import (
	"cmp"
	"context"
	"io"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
)

// Sender is the writing side of a stream, for one goroutine at a time.
type Sender[T any] struct {
	pipe   *Pipe
	body   codec.Body[T]
	over   <-chan struct{} // closed when the service has ended the stream
	close  func(error)
	room   grant
	block  []byte // room for small items, side by side
	size   int    // of the last item
	closed bool
	begun  bool
}

func newSender[T any](p *Pipe, body codec.Body[T], over <-chan struct{}, close func(error)) *Sender[T] {
	return &Sender[T]{pipe: p, body: body, over: over, close: close, room: grant{windowItems, firstWindow}}
}

// Send queues an item, and waits while the receiver is behind. It fails once the
// stream has ended. On the caller's side that error is the stream's final one, which
// is io.EOF for a clean end.
func (s *Sender[T]) Send(ctx context.Context, v T) error {
	for pause := congestionPoll; ; pause = min(2*pause, 64*congestionPoll) {
		if err := s.TrySend(v); err != actor.ErrFull { //nolint:errorlint // TrySend returns it bare.
			return err
		}
		var poll <-chan time.Time
		if s.hasRoom() {
			poll = time.After(pause)
		}
		select {
		case g := <-s.pipe.grants:
			s.take(g)
		case <-poll:
		case <-s.over:
		case <-s.pipe.ctx.Done():
		case <-ctx.Done():
			return ContextError(ctx, NotRun)
		}
	}
}

// TrySend is Send, but returns actor.ErrFull in place of waiting.
func (s *Sender[T]) TrySend(v T) error {
	p := s.pipe
	switch {
	case s.closed:
		return Errorf(Invalid, NotRun, "the stream's sender is closed")
	case isClosed(s.over) && p.err != nil:
		return p.err
	case isClosed(s.over):
		return io.EOF
	case p.ctx.Err() != nil:
		return ContextError(p.ctx, NotRun)
	case !s.hasRoom() || p.peer == nil && p.out.Congested():
		return actor.ErrFull
	}
	if p.peer != nil {
		if !s.begun {
			s.begun = true
			p.open()
		}
		s.room.items--
		p.peer.push(item{value: v}) // its slot is reserved
		return nil
	}
	body, err := s.encode(v)
	switch {
	case err != nil:
		return Errorf(Invalid, NotRun, "a stream's item: %w", err)
	case len(body) > p.out.MaxBody():
		return Errorf(TooLarge, NotRun, "an item of %d bytes is over the receiver's limit of %d; split it, or raise MaxFrame", len(body), p.out.MaxBody())
	}
	s.take(grant{-1, -len(body)})
	p.out.Emit(codec.Frame{Kind: codec.Item, ID: p.id, Body: body})
	return nil
}

// encode cuts small items from a block, which is far cheaper than a free list that
// another processor is filling.
func (s *Sender[T]) encode(v T) ([]byte, error) {
	const small, block = 256, 2 << 10
	buf, size := s.block, cmp.Or(s.body.Size(v), s.size)
	switch {
	case size > small:
		buf = s.pipe.out.Buffer(size)
	case size > cap(buf):
		s.block = make([]byte, 0, block)
		buf = s.block
	}
	body, err := s.body.Append(buf, v)
	if s.size = len(body); size <= small && s.size <= cap(buf) {
		s.block, body = body[s.size:], slices.Clip(body)
	}
	return body, err
}

// Close follows the last item. At the service it ends the stream, with err as its
// final error. At the caller, nil ends the sending half and an error cancels the
// stream. Only the first Close counts.
func (s *Sender[T]) Close(err error) {
	if !s.closed {
		s.closed = true
		s.close(err)
	}
}

// hasRoom allows an item of any size while there is room for one byte.
func (s *Sender[T]) hasRoom() bool {
	if s.room.items <= 0 || s.room.bytes <= 0 {
		select {
		case g := <-s.pipe.grants:
			s.take(g)
		default:
		}
	}
	return s.room.items > 0 && s.room.bytes > 0
}

func (s *Sender[T]) take(g grant) {
	s.room.items += g.items
	s.room.bytes += g.bytes
}

func (p *Pipe) halfClose() {
	if p.peer != nil {
		p.peer.End(nil)
		return
	}
	p.out.Emit(codec.Frame{Kind: codec.Item, Flags: codec.End, ID: p.id})
}
