package dispatch

import (
	"cmp"
	"context"
	"slices"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/internal/chans"
	"github.com/stagecoach/stagecoach/internal/transport"
)

// Sender is the writing side of a stream, for one goroutine at a time.
type Sender[T any] struct {
	out    transport.Outbound
	body   codec.Body[T]
	over   <-chan struct{} // closed when no further item can arrive
	close  func(error)
	closed bool
	block  []byte // room for small items, side by side
	size   int    // of the last item
}

func newSender[T any](end *transport.StreamEnd, body codec.Body[T], over <-chan struct{}, close func(error)) *Sender[T] {
	return &Sender[T]{out: transport.NewOutbound(end), body: body, over: over, close: close}
}

// Send queues an item, and waits while the receiver is behind. It fails once the
// stream has ended. On the caller's side that error is the stream's final one, which
// is io.EOF for a clean end.
func (s *Sender[T]) Send(ctx context.Context, v T) error {
	for {
		if err := s.TrySend(v); err != actor.ErrFull { //nolint:errorlint // TrySend returns it bare.
			return err
		}
		if !s.out.Wait(ctx, s.over) {
			return contextError(ctx, NotRun)
		}
	}
}

// TrySend is Send, but returns actor.ErrFull in place of waiting.
func (s *Sender[T]) TrySend(v T) error {
	outlet := s.out.End.Outlet()
	switch {
	case s.closed:
		return Errorf(Invalid, NotRun, "the stream's sender is closed")
	case chans.IsClosed(s.over):
		return s.whyOver()
	case !s.out.Ready():
		return actor.ErrFull
	case outlet == nil && s.out.End.Hold != nil:
		return s.sendCopy(v)
	case outlet == nil:
		s.out.Send(transport.Item{Value: v})
		return nil
	}
	body, err := s.encode(outlet, v)
	switch {
	case err != nil:
		return Errorf(Invalid, NotRun, "a stream's item: %w", err)
	case len(body) > outlet.MaxBody():
		return Errorf(TooLarge, NotRun, "an item of %d bytes is over the receiver's limit of %d; split it, or raise MaxFrame", len(body), outlet.MaxBody())
	}
	s.out.Send(transport.Item{Body: body, Size: len(body)})
	return nil
}

// sendCopy is for an item that waits at a gate, while the state that it may refer to goes on changing.
func (s *Sender[T]) sendCopy(v T) error {
	body, err := s.body.Append(nil, v)
	if err == nil {
		v, err = s.body.Decode(body)
	}
	if err != nil {
		return Errorf(Invalid, NotRun, "a stream's item: %w", err)
	}
	s.out.Send(transport.Item{Value: v, Size: len(body)})
	return nil
}

func (s *Sender[T]) whyOver() error {
	end := s.out.End
	if ended, _ := end.Result(); ended && s.over == end.Done() {
		return finalError(end)
	}
	return contextError(end.Context(), NotRun)
}

// encode cuts small items from a block, which is far cheaper than a free list that
// another processor is filling.
func (s *Sender[T]) encode(outlet transport.Outlet, v T) ([]byte, error) {
	const small, block = 256, 2 << 10
	buf, size := s.block, cmp.Or(s.body.Size(v), s.size)
	switch {
	case size > small:
		buf = outlet.Buffer(size)
	case size > cap(buf):
		s.block = make([]byte, 0, block)
		buf = s.block
	}
	body, err := s.body.Append(buf, v)
	s.size = len(body)
	if size <= small && s.size <= cap(buf) {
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
